// Package podgc removes the pods that no kubelet will: those of a node that is gone or out of
// service, those deleted before they had a node, those whose delete was cut off, and the oldest
// when very many have ended.
//
// It acts on upstream's twenty-second tick, but only on those ticks at which there is something to do.
package podgc

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/controllers/internal/syncmap"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const (
	workers = 8
	period  = 20 * time.Second
	// quarantine gives a Node that was deleted the time to come back.
	quarantine = 40 * time.Second
)

var ended = kube.Index[*corev1.Pod]{Name: "ended", Values: func(pod *corev1.Pod) []string {
	if podstate.Terminal(pod) && !podstate.Terminating(pod) {
		return []string{""}
	}
	return nil
}}

type collector struct {
	*runner.Runner
	nodes kube.CachedClient[*corev1.Node]
	pods  kube.CachedClient[*corev1.Pod]
	// missing holds, for the name of each absent node that has pods, the time at which it was first missed.
	missing   syncmap.Map[string, time.Time]
	threshold int
}

// Register adds the collector, which keeps up to threshold pods that have ended.
func Register(r *runner.Runner, threshold int) {
	c := &collector{Runner: r, nodes: runner.CachedClient(r, kube.Nodes), pods: runner.CachedClient(r, kube.Pods), threshold: threshold}
	byNode := r.Queue(workers, c.clearNode)
	surplus := r.Task(c.trim)
	c.nodes.OnChange(func(old, node *corev1.Node) {
		if node != nil {
			c.missing.Delete(node.Name)
		}
		if node == nil || outOfService(node) {
			byNode.AddAfter(kube.KeyOf(cmp.Or(node, old)), r.UntilTick(period, 0))
		}
	})
	c.pods.OnChange(func(_, pod *corev1.Pod) {
		if pod == nil {
			return
		}
		if node, _ := c.nodes.Named(pod.Spec.NodeName); abandoned(pod, node) {
			byNode.AddAfter(kube.Key{Name: pod.Spec.NodeName}, r.UntilTick(period, 0))
		}
		if podstate.Terminal(pod) && c.pods.Count(ended, "") > threshold {
			surplus.WakeAfter(r.UntilTick(period, 0))
		}
	})
}

func outOfService(node *corev1.Node) bool {
	return !machine.Ready(node) && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService })
}

// abandoned reports whether no kubelet is going to end a pod, and it has yet to be removed.
func abandoned(pod *corev1.Pod, node *corev1.Node) bool {
	if kube.Leaving(pod) {
		return true
	}
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace == 0 && podstate.Terminal(pod) {
		return false // only its finalizers hold it
	}
	if node == nil {
		return pod.Spec.NodeName != "" || podstate.Terminating(pod)
	}
	return podstate.Terminating(pod) && outOfService(node)
}

func (c *collector) clearNode(ctx context.Context, key kube.Key) (time.Duration, error) {
	node, exists := c.nodes.Get(key)
	pods := slices.DeleteFunc(c.pods.By(kube.PodsByNode, key.Name), func(pod *corev1.Pod) bool { return !abandoned(pod, node) })
	if exists || key.Name == "" || len(pods) == 0 {
		c.missing.Delete(key.Name)
		return 0, c.remove(ctx, pods, nil)
	}
	now := c.Clock.Now()
	since := c.missing.LoadOrStore(key.Name, now)
	if left := quarantine - now.Sub(since); left > 0 {
		return left, nil
	}
	if _, err := c.nodes.API.Get(ctx, key); !apierrors.IsNotFound(err) {
		return 0, err
	}
	return 0, c.remove(ctx, pods, &corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "DeletionByPodGC", Message: "PodGC: node no longer exists",
	})
}

// trim removes ended pods down to the threshold: evicted ones first, then the oldest.
func (c *collector) trim(ctx context.Context) (time.Duration, error) {
	pods := c.pods.By(ended, "")
	rank := func(pod *corev1.Pod) int {
		if pod.Status.Reason == "Evicted" {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	return 0, c.remove(ctx, pods[:max(len(pods)-c.threshold, 0)], nil)
}

// remove fails the pods first, since a Job counts only pods that have ended.
func (c *collector) remove(ctx context.Context, pods []*corev1.Pod, why *corev1.PodCondition) error {
	return runner.Parallel(pods, func(pod *corev1.Pod) error {
		if !podstate.Terminal(pod) {
			failed := *pod
			if why != nil {
				failed = *podstate.WithCondition(pod, *why, c.Clock.Now())
			}
			failed.Status.Phase = corev1.PodFailed
			if _, err := c.pods.UpdateStatus(ctx, &failed); err != nil {
				return kube.IgnoreNotFound(err)
			}
		}
		return c.pods.Delete(ctx, pod, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})
	})
}
