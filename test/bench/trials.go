package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// trial takes some measures of a cluster of its own.
type trial struct {
	name  string
	sides []side
	run   func(context.Context, *bench) error
}

var trials = []trial{
	{name: "small", sides: []side{ours, released, upstream}, run: small},
	{name: "embedded", sides: []side{ours, upstream}, run: embedded},
	{name: "envtest", sides: []side{ours, upstream}, run: folder},
	{name: "rollout", sides: []side{ours, released, processes, upstream}, run: rollout},
	{name: "spread", sides: []side{ours}, run: spread},
	{name: "scripts", sides: []side{ours}, run: scripts},
	{name: "day", sides: []side{ours, released}, run: day},
	{name: "quiet", sides: []side{ours, released}, run: quiet},
	{name: "shop-day", sides: []side{ours, released}, run: shopDay},
	{name: "fleet", sides: []side{ours, released}, run: fleet},
	{name: "whatif", sides: []side{ours}, run: whatif},
	{name: "largest", sides: []side{ours, released}, run: largest},
	{name: "definitions", sides: []side{ours, released}, run: definitions},
	{name: "bulky", sides: []side{ours, released}, run: bulky},
	{name: "churn", sides: []side{ours}, run: churn},
}

// small is all that is measured on three nodes.
func small(ctx context.Context, b *bench) error {
	const nodes = 3
	return b.with(ctx, nodes, func(t *target) error {
		if _, err := t.startPod(ctx, metav1.NamespaceDefault, "first", true); err != nil {
			return err
		}
		b.record(launch, milliseconds(time.Since(t.launched)))

		const rest = 10 * time.Second
		if err := pause(ctx, rest/2); err != nil {
			return err
		}
		before := t.cpu()
		if err := pause(ctx, rest); err != nil {
			return err
		}
		b.record(idleCPU, 100*(t.cpu()-before).Seconds()/rest.Seconds())
		if err := errors.Join(t.recordMemory(idleMemory, "VmRSS"), t.prepare(ctx, nodes)); err != nil {
			return err
		}

		times, err := t.startPods(ctx, namespace, 200)
		if err != nil {
			return err
		}
		b.record(podMedian, percentile(times, 50))
		b.record(podP99, percentile(times, 99))
		return t.configMaps(ctx, 10_000/b.scale)
	})
}

func (t *target) recordMemory(m measure, line string) error {
	mib, err := t.memory(line)
	t.record(m, mib)
	return err
}

// configMaps has 64 clients create, get, patch and delete ConfigMaps, and checks each answer.
func (t *target) configMaps(ctx context.Context, count int) error {
	api, value := kube.For(t.client, kube.ConfigMaps), strings.Repeat("x", 1024)
	keys := make([]kube.Key, count)
	for i := range keys {
		keys[i] = kube.Key{Namespace: namespace, Name: fmt.Sprint("settings-", i)}
	}
	holds := func(key, want string) func(*corev1.ConfigMap, error) error {
		return func(got *corev1.ConfigMap, err error) error {
			if err == nil && got.Data[key] != want {
				return fmt.Errorf("ConfigMap %s came back wrong", got.Name)
			}
			return err
		}
	}
	for _, step := range []struct {
		measure
		do func(kube.Key) error
	}{
		{creates, func(key kube.Key) error {
			o := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, Data: map[string]string{"value": value}}
			return holds("value", value)(api.Create(ctx, o))
		}},
		{gets, func(key kube.Key) error { return holds("value", value)(api.Get(ctx, key)) }},
		{patches, func(key kube.Key) error {
			return holds("more", "y")(api.Patch(ctx, key, types.MergePatchType, []byte(`{"data":{"more":"y"}}`)))
		}},
		{deletes, func(key kube.Key) error { return api.Delete(ctx, key, metav1.DeleteOptions{}) }},
	} {
		began := time.Now()
		if err := asClients(64, keys, step.do); err != nil {
			return err
		}
		t.record(step.measure, float64(count)/time.Since(began).Seconds())
	}
	left, err := api.List(ctx, namespace, metav1.ListOptions{})
	if err == nil && len(left) > 1 {
		err = fmt.Errorf("%d ConfigMaps are left", len(left))
	}
	return err
}

// asClients has so many clients work through the keys, each waiting for one answer before it asks again.
func asClients(clients int, keys []kube.Key, do func(kube.Key) error) error {
	shares := make([][]kube.Key, clients)
	for i, key := range keys {
		shares[i%clients] = append(shares[i%clients], key)
	}
	errs := make([]error, clients)
	var running sync.WaitGroup
	for i, share := range shares {
		running.Go(func() {
			for j := 0; j < len(share) && errs[i] == nil; j++ {
				errs[i] = do(share[j])
			}
		})
	}
	running.Wait()
	return errors.Join(errs...)
}

func rollout(ctx context.Context, b *bench) error {
	nodes, deployments := 1000/b.scale, 100/b.scale
	return b.with(ctx, nodes, func(t *target) error {
		if err := t.prepare(ctx, nodes); err != nil {
			return err
		}
		recordCPU := func(m measure, before time.Duration) {
			b.record(m, float64((t.cpu()-before).Microseconds())/float64(deployments*replicas))
		}
		go t.profile(ctx, "rollout", "profile", 5)
		began, used := time.Now(), t.cpu()
		took, err := t.rollOut(ctx, "app", deployments, false)
		if err != nil {
			return err
		}
		b.record(rolloutTime, took.Seconds())
		b.record(podRate, float64(deployments*replicas)/took.Seconds())
		events, stored, err := t.storedEvents(ctx, deployments*replicas)
		if err = errors.Join(err, t.recordMemory(rolloutMemory, "VmHWM")); err != nil {
			return err
		}
		b.record(eventsTime, stored.Sub(began).Seconds())
		recordCPU(rolloutCPU, used)
		b.record(eventsPerPod, float64(events)/float64(deployments*replicas))
		t.profile(ctx, "rollout", "heap", 0)
		if _, err := t.checkPods(ctx, deployments*replicas, false); err != nil {
			return err
		}

		go t.profile(ctx, "deletion", "profile", 5)
		namespaces, used := kube.For(t.client, kube.Namespaces), t.cpu()
		took, err = until(ctx, namespaces, "", metav1.ListOptions{FieldSelector: "metadata.name=" + namespace},
			func() error { return namespaces.Delete(ctx, kube.Key{Name: namespace}, metav1.DeleteOptions{}) },
			func(eventType watch.EventType, _ *corev1.Namespace) bool { return eventType == watch.Deleted })
		if err != nil {
			return err
		}
		b.record(deletionTime, took.Seconds())
		recordCPU(deletionCPU, used)
		_, err = t.checkPods(ctx, 0, false)
		return err
	})
}

// spread is the rollout with each Deployment's pods on nodes of their own, and even over the zones.
func spread(ctx context.Context, b *bench) error {
	nodes, deployments := max(1000/b.scale, 2*replicas), 100/b.scale
	return b.with(ctx, nodes, func(t *target) error {
		if err := t.prepare(ctx, nodes); err != nil {
			return err
		}
		took, err := t.rollOut(ctx, "app", deployments, true)
		if err != nil {
			return err
		}
		b.record(spreadRate, float64(deployments*replicas)/took.Seconds())
		_, err = t.checkPods(ctx, deployments*replicas, true)
		return err
	})
}
