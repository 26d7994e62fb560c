package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/manifest"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

var (
	quietSmall  = measure{name: "a quiet skip of 6h, 10 nodes and 100 pods", unit: "ms"}
	quietMedium = measure{name: "the same, 100 nodes and 1,000 pods", unit: "ms"}
	quietLarge  = measure{name: "the same, 1,000 nodes and 10,000 pods", unit: "ms"}
	quietRead   = measure{name: "that skip, and then a list of all Leases and Nodes", unit: "ms"}
	shopDayTime = measure{name: "the last release's scenario shop-day", unit: "s"}
	fleetTime   = measure{name: "a day of 200 HPAs and the cluster autoscaler", unit: "s"}
	fleetNodes  = measure{name: "nodes in that day, on average"}
)

// quiet skips time in which nothing happens, on clusters of three sizes.
func quiet(ctx context.Context, b *bench) error {
	for i, m := range []measure{quietSmall, quietMedium, quietLarge} {
		nodes := max([]int{10, 100, 1000}[i]/b.scale, 10)
		err := b.with(ctx, nodes, func(t *target) error {
			if err := t.prepare(ctx, nodes); err != nil {
				return err
			}
			_, err := t.rollOut(ctx, "app", nodes/10, false)
			if err = errors.Join(err, t.skip(ctx, 65*time.Minute)); err != nil { // the rollout's Events expire
				return err
			}
			began := time.Now()
			if err := t.skip(ctx, 6*time.Hour); err != nil {
				return err
			}
			t.record(m, milliseconds(time.Since(began)))
			err = t.checkHeartbeats(ctx, nodes)
			if m == quietLarge {
				t.record(quietRead, milliseconds(time.Since(began)))
			}
			_, unready := t.checkPods(ctx, nodes/10*replicas, false)
			return errors.Join(err, unready)
		}, "--ephemeral")
		if err != nil {
			return err
		}
	}
	return nil
}

// checkHeartbeats makes sure that each node is Ready, and that its Lease and its status are as fresh as waiting leaves them.
func (t *target) checkHeartbeats(ctx context.Context, count int) error {
	clock, errClock := kube.JSON[controlapi.Clock](ctx, t.client, kube.Request{Path: controlapi.PathClock})
	leases, errLeases := kube.For(t.client, kube.Leases).List(ctx, corev1.NamespaceNodeLease, metav1.ListOptions{})
	nodes, errNodes := kube.For(t.client, kube.Nodes).List(ctx, "", metav1.ListOptions{})
	fresh := 0
	for _, lease := range leases {
		if clock.Now.Sub(lease.Spec.RenewTime.Time) <= 11*time.Second {
			fresh++
		}
	}
	for _, node := range nodes {
		if machine.Ready(node) && clock.Now.Sub(node.Status.Conditions[0].LastHeartbeatTime.Time) <= 311*time.Second {
			fresh++
		}
	}
	if err := errors.Join(errClock, errLeases, errNodes); err != nil || fresh == 2*(count+1) { // with the control node
		return err
	}
	return fmt.Errorf("of %d nodes' Leases and statuses, only %d are fresh", count, fresh)
}

// shopDay runs a scenario, which fails unless its expectations are met.
func shopDay(ctx context.Context, b *bench) error {
	began := time.Now()
	if output, err := b.command(ctx, "sim", filepath.Join(b.before, ".source", "examples", "scenarios", "shop-day.yaml")).CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	b.record(shopDayTime, time.Since(began).Seconds())
	return nil
}

const fleetGroup = `
apiVersion: miniplane.dev/v1
kind: NodeGroup
metadata: {name: fleet}
spec: {replicas: %d, autoscaling: {min: 1, max: 1000}, provisioningTime: 90s}
`

const fleetService = `---
{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: %[1]s, name: %[2]s}
spec:
  replicas: 12
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec:
      containers: [{name: app, image: "app:1", resources: {requests: {cpu: "1", memory: 1Gi}}}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {namespace: %[1]s, name: %[2]s}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: %[2]s}
  minReplicas: 2
  maxReplicas: 60
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}]
---
apiVersion: miniplane.dev/v1
kind: Load
metadata: {namespace: %[1]s, name: %[2]s}
spec:
  selector: {matchLabels: {app: %[2]s}}
  repeatEvery: 24h
  points: [{at: 0s, cpu: "7"}, {at: %[3]dm, cpu: "%[4]d"}, {at: 24h, cpu: "7"}]
`

// fleet skips a day of services whose loads never stand still, and peak between 10:00 and 14:00.
func fleet(ctx context.Context, b *bench) error {
	services := 200 / b.scale
	var text strings.Builder
	fmt.Fprintf(&text, fleetGroup, services*7/4)
	for i := range services {
		fmt.Fprintf(&text, fleetService, fmt.Sprint("team-", i/10), fmt.Sprint("app-", i), 600+i*37%240, 13+i%5)
	}
	objects, err := manifest.Parse([]byte(text.String()))
	if err != nil {
		return err
	}
	return b.with(ctx, 0, func(t *target) error {
		if err := errors.Join(t.apply(ctx, objects), t.skip(ctx, 0)); err != nil {
			return err
		}
		go t.profile(ctx, "fleet", "profile", 30/b.scale)
		const parts = 4
		var took time.Duration
		var nodes [parts]int
		for i := range parts {
			began := time.Now()
			err := t.skip(ctx, 24*time.Hour/parts)
			took += time.Since(began)
			group, unread := kube.For(t.client, kube.NodeGroups).Get(ctx, kube.Key{Name: "fleet"})
			if err := errors.Join(err, unread); err != nil {
				return err
			}
			nodes[i] = int(group.Status.Replicas)
		}
		t.record(fleetTime, took.Seconds())
		t.record(fleetNodes, float64(nodes[0]+nodes[1]+nodes[2]+nodes[3])/parts)
		if noon, midnight := nodes[1], nodes[3]; noon < services*5/2 || midnight >= noon {
			return fmt.Errorf("the autoscalers did not follow the load: %v nodes after each quarter of the day", nodes)
		}
		return nil
	}, "--ephemeral")
}
