package loop

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/scheduler/internal/planner"
)

const writers = 128

// The writer carries out the latest decision about each pod.
type writer struct {
	r          *runner.Runner
	queue      *runner.Queue
	objects    placement.Objects
	pods       kube.CachedClient[*corev1.Pod]
	claims     kube.CachedClient[*corev1.PersistentVolumeClaim]
	volumes    kube.CachedClient[*corev1.PersistentVolume]
	devices    *claimWriter
	bindFailed func(*placement.Pod, error)

	mu      sync.Mutex
	pending map[kube.Key]*pendingWrite
}

// A pendingWrite is a decision that has not been carried out in full.
type pendingWrite struct {
	planner.Decision
	// volumesSince is set once the writes for its volumes have begun.
	volumesSince time.Time
}

var unboundByClaim = kube.Index[*corev1.Pod]{Name: "claim of unbound", Values: func(pod *corev1.Pod) []string {
	if pod.Spec.NodeName != "" {
		return nil
	}
	claims := placement.Claims(pod)
	for i := range claims {
		claims[i] = pod.Namespace + "/" + claims[i]
	}
	return claims
}}

func newWriter(r *runner.Runner, objects placement.Objects, bindFailed func(*placement.Pod, error)) *writer {
	w := &writer{
		r: r, objects: objects, bindFailed: bindFailed, pending: map[kube.Key]*pendingWrite{}, pods: runner.CachedClient(r, kube.Pods),
		claims: runner.CachedClient(r, kube.PersistentVolumeClaims), volumes: runner.CachedClient(r, kube.PersistentVolumes),
		devices: &claimWriter{objects: objects, claims: runner.CachedClient(r, kube.ResourceClaims)},
	}
	w.queue = r.Queue(writers, w.write)
	w.claims.OnEach(func(claim *corev1.PersistentVolumeClaim) {
		for _, pod := range w.pods.By(unboundByClaim, kube.KeyOf(claim).String()) {
			w.queue.AddObject(pod)
		}
	})
	return w
}

func (w *writer) submit(decision planner.Decision) {
	w.mu.Lock()
	w.pending[kube.KeyOf(decision.Pod)] = &pendingWrite{Decision: decision}
	w.mu.Unlock()
	w.queue.AddObject(decision.Pod)
}

func (w *writer) write(ctx context.Context, key kube.Key) (again time.Duration, err error) {
	w.mu.Lock()
	pending := w.pending[key]
	w.mu.Unlock()
	if pending == nil {
		return 0, nil
	}
	switch pod, ok := w.pods.Get(key); {
	case !ok || pod.UID != pending.Pod.UID || pod.Spec.NodeName != "":
	case pending.Node == "":
		err = w.reportFailure(ctx, pod, &pending.Decision)
	default:
		var failure error
		again, failure = w.bind(ctx, pod, pending)
		if failure != nil && ctx.Err() == nil {
			w.bindFailed(pending.Pod, failure)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if again == 0 && err == nil && w.pending[key] == pending {
		delete(w.pending, key)
	}
	return again, err
}
