package clusterautoscaler

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// A wave is pods that a drain evicts together. There are several only under --drain-priority-config.
type wave struct {
	// grace is the most seconds that they get, and 0 for as many as they ask.
	grace int64
	// The node waits for the awaited pods. The others are asked once to go.
	awaited, others []*corev1.Pod
	// began is the time of the first eviction, and evicted that of the last.
	began, evicted time.Time
}

// waves plans the drain of a node. Mirror pods and expendable ones just end with it.
func (s *snapshot) waves(n *placement.Node, drain bool) []*wave {
	all := make([]*wave, len(s.graces))
	for i, g := range s.graces {
		all[i] = &wave{grace: g.seconds}
	}
	daemonsGo := s.DaemonSetEvictionForEmptyNodes
	if drain {
		daemonsGo = *s.DaemonSetEvictionForOccupiedNodes
	}
	for _, p := range n.Pods {
		at := 0
		for at+1 < len(all) && s.graces[at+1].priority <= int64(p.Priority) {
			at++
		}
		wish, stated := p.Annotations[annotationPrefix+"enable-ds-eviction"]
		switch daemon := isDaemon(p.Pod); {
		case podstate.Mirror(p.Pod) || p.Spec.NodeName == "" || s.lingers(p.Pod):
		case daemon && wish != "true" && (stated || !daemonsGo):
		case daemon && (!drain || s.DrainPriorityConfig == ""):
			all[at].others = append(all[at].others, p.Pod)
		default:
			all[at].awaited = append(all[at].awaited, p.Pod)
		}
	}
	return slices.DeleteFunc(all, func(w *wave) bool { return len(w.awaited)+len(w.others) == 0 })
}

// advanceWave evicts a wave's pods, and reports whether they are gone.
func (a *autoscaler) advanceWave(ctx context.Context, now time.Time, node *corev1.Node, w *wave) (done bool, err error) {
	if w.began.IsZero() {
		w.began, w.evicted = now, now
		for _, pod := range w.others {
			_ = a.evict(ctx, pod, w.grace) // they end with the node in any case
		}
	}
	var left []*corev1.Pod
	refused := false
	for _, planned := range w.awaited {
		pod, exists := a.pods.Get(kube.KeyOf(planned))
		// On a node that is not ready no kubelet will ever confirm a deletion.
		if !exists || pod.UID != planned.UID || pod.DeletionTimestamp != nil && !machine.Ready(node) {
			continue
		}
		left = append(left, pod)
		if pod.DeletionTimestamp != nil {
			continue
		}
		w.evicted = now
		err := a.evict(ctx, pod, w.grace)
		if err != nil && now.Sub(w.began) >= a.MaxPodEvictionTime {
			return false, fmt.Errorf("evicting pod %s: %w", kube.KeyOf(pod), err)
		}
		refused = refused || err != nil
	}
	if len(left) > 0 && !refused && now.Sub(w.evicted) >= time.Duration(w.grace)*time.Second+stopMargin {
		return false, fmt.Errorf("pod %s has not stopped", kube.KeyOf(left[0]))
	}
	return len(left) == 0, nil
}

func (a *autoscaler) evict(ctx context.Context, pod *corev1.Pod, grace int64) error {
	var options metav1.DeleteOptions
	if grace > 0 && graceOf(pod) > grace {
		options.GracePeriodSeconds = &grace
	}
	err := kube.Evict(ctx, a.pods, pod, options)
	if err == nil {
		a.r.Normal(runner.Reference(kube.Pods, pod), "ScaleDown", "deleting pod for node scale down")
	}
	return err
}
