// Package disruption works out how many pods each PodDisruptionBudget lets go. The apiserver spends
// that allowance when it evicts.
package disruption

import (
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/controllers/internal/inventory"
	"github.com/miniplane/miniplane/controllers/internal/scale"
	"github.com/miniplane/miniplane/controllers/internal/selecting"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const (
	workers = 8
	// evictionTimeout is how long a pod counts as disrupted if its eviction never deletes it.
	evictionTimeout = 2 * time.Minute
)

type controller struct {
	*runner.Runner
	budgets kube.CachedClient[*policyv1.PodDisruptionBudget]
	pods    kube.CachedClient[*corev1.Pod]
	scales  scale.Client
	readers readers
}

// Register adds the controller.
func Register(r *runner.Runner, kinds *inventory.Inventory) {
	c := &controller{Runner: r, budgets: runner.CachedClient(r, kube.PodDisruptionBudgets), pods: runner.CachedClient(r, kube.Pods), scales: scale.NewClient(r, kinds)}
	c.readers.budgets = map[types.UID]sets.Set[kube.Key]{}
	queue := r.Queue(workers, c.reconcile)
	runner.Follow(queue, c.budgets)
	finder := selecting.NewFinder(c.budgets.Cache, func(b *policyv1.PodDisruptionBudget) *metav1.LabelSelector { return b.Spec.Selector })
	c.pods.OnChange(func(old, current *corev1.Pod) {
		if c.budgets.Len() == 0 || old != nil && current != nil && !podstate.Changed(old, current) &&
			maps.Equal(old.Labels, current.Labels) && len(old.OwnerReferences) == len(current.OwnerReferences) {
			return
		}
		for _, pod := range [...]*corev1.Pod{old, current} {
			if pod != nil {
				for _, budget := range finder.Selecting(pod) {
					queue.AddObject(budget)
				}
			}
		}
	})
	kinds.OnChange(func(_ *inventory.Kind, old, current metav1.Object) {
		switch {
		case current == nil:
			c.readers.take(old.GetUID())
		case old == nil || old.GetGeneration() != current.GetGeneration():
			budgets := c.readers.take(current.GetUID())
			for key := range budgets {
				queue.Add(key)
			}
		}
	})
	kinds.OnRefresh(func() {
		for _, budget := range c.budgets.List() {
			queue.AddObject(budget)
		}
	})
}

func (c *controller) reconcile(ctx context.Context, key kube.Key) (time.Duration, error) {
	budget, ok := c.budgets.Get(key)
	if !ok || !c.scales.Kinds.Discovered() {
		return 0, nil
	}
	about := runner.Reference(kube.PodDisruptionBudgets, budget)
	now := c.Clock.Now()
	pods := c.pods.Select(key.Namespace, selecting.Selector(budget.Spec.Selector))
	changed := budget.DeepCopy()
	condition := metav1.Condition{Type: policyv1.DisruptionAllowedCondition, Status: metav1.ConditionFalse, LastTransitionTime: metav1.NewTime(now)}

	var again time.Duration
	expected, err := c.expected(ctx, budget, pods)
	if err != nil {
		c.Warning(about, "CalculateExpectedPodCountFailed", fmt.Sprintf("Failed to calculate the number of expected pods: %v", err))
		changed.Status.DisruptionsAllowed = 0
		condition.Reason = policyv1.SyncFailedReason
		condition.Message = err.Error()
	} else {
		again = count(changed, pods, expected, now)
		condition.Reason = policyv1.InsufficientPodsReason
		if changed.Status.DisruptionsAllowed > 0 {
			condition.Status, condition.Reason = metav1.ConditionTrue, policyv1.SufficientPodsReason
		}
	}
	condition.ObservedGeneration = changed.Status.ObservedGeneration
	meta.SetStatusCondition(&changed.Status.Conditions, condition)
	if !equality.Semantic.DeepEqual(changed.Status, budget.Status) {
		if len(pods) == 0 {
			c.Normal(about, "NoPods", "No matching pods found")
		}
		// This fails if an eviction has spent some of the allowance meanwhile.
		if _, err := c.budgets.UpdateStatus(ctx, changed); err != nil {
			return 0, err
		}
	}
	return again, err
}

// expected returns the number of pods that there should be.
func (c *controller) expected(ctx context.Context, budget *policyv1.PodDisruptionBudget, pods []*corev1.Pod) (total int32, _ error) {
	if least := budget.Spec.MinAvailable; budget.Spec.MaxUnavailable == nil && least == nil {
		return 0, nil
	} else if least != nil && least.Type == intstr.Int {
		return int32(len(pods)), nil
	}
	seen := map[types.UID]bool{}
	for _, pod := range pods {
		if owner := c.scales.Owner(pod); owner != nil && !seen[owner.UID] {
			seen[owner.UID] = true
			c.readers.add(owner.UID, kube.KeyOf(budget))
			replicas, err := c.scales.Replicas(ctx, pod.Namespace, owner)
			if err != nil {
				if apierrors.IsNotFound(err) {
					c.readers.take(owner.UID) // no event will come to do so
				}
				return 0, err
			}
			total += replicas
		}
	}
	return total, nil
}

// count fills in a budget's status, and returns when an eviction in it times out.
func count(budget *policyv1.PodDisruptionBudget, pods []*corev1.Pod, expected int32, now time.Time) (again time.Duration) {
	status, evicted := &budget.Status, budget.Status.DisruptedPods
	*status = policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: budget.Generation, ExpectedPods: expected, DisruptedPods: map[string]metav1.Time{}, Conditions: status.Conditions,
	}
	for _, pod := range pods {
		switch left := evicted[pod.Name].Add(evictionTimeout).Sub(now); {
		case podstate.Terminating(pod):
		case left > 0 && !pod.CreationTimestamp.After(evicted[pod.Name].Time):
			status.DisruptedPods[pod.Name] = evicted[pod.Name]
			again = clock.Sooner(again, left)
		case podstate.Ready(pod):
			status.CurrentHealthy++
		}
	}
	status.DesiredHealthy = podstate.DesiredHealthy(budget, expected)
	if expected > 0 {
		status.DisruptionsAllowed = max(status.CurrentHealthy-status.DesiredHealthy, 0)
	}
	return again
}
