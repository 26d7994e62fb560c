package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/miniplane/miniplane/internal/manifest"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/kubeconfig"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// largest is upstream's largest supported cluster.
func largest(ctx context.Context, b *bench) error {
	nodes, deployments := 5000/b.scale, 1500/b.scale
	return b.with(ctx, nodes, func(t *target) error {
		if err := t.prepare(ctx, nodes); err != nil {
			return err
		}
		go t.profile(ctx, "largest", "profile", 60/b.scale)
		took, err := t.rollOut(ctx, "app", deployments, false)
		if err != nil {
			return err
		}
		b.record(largestRate, float64(deployments*replicas)/took.Seconds())
		_, _, err = t.storedEvents(ctx, deployments*replicas)
		if err = errors.Join(err, t.recordMemory(largestMemory, "VmHWM"), t.checkNodesStayedReady(ctx)); err != nil {
			return err
		}
		t.profile(ctx, "largest", "heap", 0)
		times, err := t.startPods(ctx, metav1.NamespaceDefault, 100)
		if err != nil {
			return err
		}
		b.record(largestPodP99, percentile(times, 99))
		if err := t.listAll(ctx); err != nil {
			return err
		}
		if err := t.restart(ctx, nodes, deployments*replicas); err != nil || t.side == released {
			return err
		}
		return t.reload(ctx, deployments*replicas, took)
	})
}

// reload dumps the cluster, starts a new one from that, and checks that it has the very same pods.
func (t *target) reload(ctx context.Context, count int, rollout time.Duration) error {
	before, err := t.checkPods(ctx, count, false)
	if err != nil {
		return err
	}
	dump, err := t.dumpAndStop(ctx)
	if err != nil {
		return err
	}
	return t.with(ctx, ownNodes, func(t *target) error {
		if err := t.skip(ctx, 0); err != nil {
			return err
		}
		took := time.Since(t.launched)
		t.record(dumpRate, float64(count)/took.Seconds())
		t.record(dumpGain, rollout.Seconds()/took.Seconds())
		return errors.Join(t.recordMemory(dumpMemory, "VmHWM"), t.checkSamePods(ctx, before))
	}, "--from-dump", dump)
}

func (t *target) dumpAndStop(ctx context.Context) (dump string, _ error) {
	defer t.stop()
	dump = filepath.Join(t.dir, "dump")
	if output, err := t.command(ctx, "dump", "--kubeconfig", filepath.Join(t.dir, kubeconfig.File), dump).CombinedOutput(); err != nil {
		return "", fmt.Errorf("taking the dump: %w\n%s", err, output)
	}
	return dump, nil
}

func (t *target) apply(ctx context.Context, objects []*unstructured.Unstructured) error {
	return manifest.Applier{Client: t.client, Settle: func(ctx context.Context) error { return t.skip(ctx, 0) }}.Apply(ctx, objects)
}

func (t *target) checkSamePods(ctx context.Context, before []*corev1.Pod) error {
	after, err := t.checkPods(ctx, len(before), false)
	if err == nil && !slices.EqualFunc(before, after, func(a, b *corev1.Pod) bool { return a.UID == b.UID && a.Spec.NodeName == b.Spec.NodeName }) {
		err = errors.New("pods were made anew")
	}
	return err
}

func (t *target) checkNodesStayedReady(ctx context.Context) error {
	events, err := kube.For(t.client, kube.Events).List(ctx, metav1.NamespaceDefault, metav1.ListOptions{FieldSelector: "reason=NodeNotReady"})
	if err == nil && len(events) > 0 {
		err = fmt.Errorf("%d nodes went NotReady", len(events))
	}
	return err
}

// listAll reads every pod as JSON in one reply, and records how the memory's peak grew.
func (t *target) listAll(ctx context.Context) error {
	before, err := t.memory("VmHWM")
	if err != nil {
		return err
	}
	response, err := t.client.Stream(ctx, kube.Request{Path: kube.Pods.Path(kube.Key{})})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	after, unread := t.memory("VmHWM")
	t.record(listGrowth, after/before)
	return errors.Join(err, unread)
}

// restart starts the cluster again on its folder, and checks that it has the very same pods.
func (t *target) restart(ctx context.Context, nodes, count int) error {
	before, err := t.checkPods(ctx, count, false)
	if err != nil {
		return err
	}
	t.stop()
	if err := t.start(ctx, nodes); err != nil {
		return err
	}
	if err := t.skip(ctx, 0); err != nil {
		return err
	}
	t.record(restartTime, time.Since(t.launched).Seconds())
	return t.checkSamePods(ctx, before)
}

func (t *target) skip(ctx context.Context, d time.Duration) error {
	progress, err := t.client.Bytes(ctx, kube.Request{Method: http.MethodPost, Path: controlapi.PathSkip, Query: url.Values{"duration": {d.String()}}})
	if err == nil && !bytes.Contains(progress, []byte(`"done":true`)) {
		err = fmt.Errorf("the skip did not finish: %s", progress)
	}
	return err
}

//go:embed day.yaml
var dayManifest []byte

// day skips 24 hours of a shop under all three autoscalers.
func day(ctx context.Context, b *bench) error {
	return b.with(ctx, 10, func(t *target) error {
		objects, err := manifest.Parse(dayManifest)
		if err != nil {
			return err
		}
		if err := t.apply(ctx, objects); err != nil {
			return err
		}
		go t.profile(ctx, "day", "profile", 5)
		var took time.Duration
		mostPods, mostNodes := int32(0), int32(0)
		for range 2 {
			began := time.Now()
			if err := t.skip(ctx, 12*time.Hour); err != nil {
				return err
			}
			took += time.Since(began)
			shop, errShop := kube.For(t.client, kube.Deployments).Get(ctx, kube.Key{Namespace: metav1.NamespaceDefault, Name: "shop"})
			extra, errExtra := kube.For(t.client, kube.NodeGroups).Get(ctx, kube.Key{Name: "extra"})
			if err := errors.Join(errShop, errExtra); err != nil {
				return err
			}
			mostPods, mostNodes = max(mostPods, shop.Status.ReadyReplicas), max(mostNodes, extra.Status.Replicas)
		}
		vpa, err := kube.For(t.client, kube.VerticalPodAutoscalers).Get(ctx, kube.Key{Namespace: metav1.NamespaceDefault, Name: "worker"})
		if err == nil && (mostPods < 40 || mostNodes == 0 || vpa.Status.Recommendation == nil) {
			err = fmt.Errorf("the autoscalers did not all act: %d pods and %d more nodes at noon, recommendation %v", mostPods, mostNodes, vpa.Status.Recommendation)
		}
		b.record(daySpeed, (24*time.Hour).Seconds()/took.Seconds())
		return err
	}, "--ephemeral")
}

// churn replaces 100 of 1,000 pods each second, and compares the last third of the time with the
// middle one. Events are kept for a minute, so that they too reach their level within the first.
func churn(ctx context.Context, b *bench) error {
	const nodes, live = 100, 10
	return b.with(ctx, nodes, func(t *target) error {
		if err := t.prepare(ctx, nodes); err != nil {
			return err
		}
		var memory, folder [3]float64
		tick := time.NewTicker(time.Second)
		defer tick.Stop()
		for round, began := 0, time.Now(); ; round++ {
			third := int(3 * time.Since(began) / b.churn)
			if third >= 3 {
				break
			}
			_, err := t.rollOut(ctx, fmt.Sprint("round", round), 1, false)
			if err == nil && round >= live {
				err = kube.For(t.client, kube.Deployments).Delete(ctx, kube.Key{Namespace: namespace, Name: fmt.Sprint("round", round-live, "-0")}, metav1.DeleteOptions{})
			}
			resident, unread := t.memory("VmRSS")
			if err := errors.Join(err, unread); err != nil {
				return err
			}
			memory[third], folder[third] = max(memory[third], resident), max(folder[third], folderSize(t.dir))
			<-tick.C
		}
		b.record(churnMemory, memory[2]/memory[1])
		b.record(churnFolder, folder[2]/folder[1])
		return nil
	}, "--event-ttl=1m")
}

func folderSize(dir string) (size float64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error { // files come and go
		if err == nil {
			if info, err := entry.Info(); err == nil {
				size += float64(info.Size())
			}
		}
		return nil
	})
	return size
}
