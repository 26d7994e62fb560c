package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// scripts is the rollout twice, each in a cluster of its own: of opaque pods, and of pods that run a script which sleeps.
func scripts(ctx context.Context, b *bench) error {
	nodes, deployments := 1000/b.scale, 100/b.scale
	const greeting = "hello"
	var grown [2]float64
	for i, change := range []func(*corev1.Container){
		func(*corev1.Container) {},
		func(c *corev1.Container) {
			c.Image, c.Command = "busybox", []string{"sh", "-c", "while true; do echo " + greeting + "; sleep 3600; done"}
		},
	} {
		err := b.with(ctx, nodes, func(t *target) error {
			if err := t.prepare(ctx, nodes); err != nil {
				return err
			}
			before, err := t.memory("VmRSS")
			if err != nil {
				return err
			}
			wanted := deploymentsOf("app", deployments, false)
			for _, d := range wanted {
				change(&d.Spec.Template.Spec.Containers[0])
			}
			if _, err := t.rollOutThese(ctx, wanted); err != nil {
				return err
			}
			if _, _, err := t.storedEvents(ctx, deployments*replicas); err != nil {
				return err
			}
			after, err := t.memory("VmHWM")
			if err != nil {
				return err
			}
			grown[i] = after - before
			pods, err := t.checkPods(ctx, deployments*replicas, false)
			if err != nil || i == 0 {
				return err
			}
			log, err := t.client.Bytes(ctx, kube.Request{Path: kube.Pods.Path(kube.KeyOf(pods[len(pods)-1]), "log")})
			if err == nil && string(log) != greeting+"\n" {
				err = fmt.Errorf("a script has logged %q", log)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	b.record(scriptMemory, grown[1]/grown[0])
	return nil
}
