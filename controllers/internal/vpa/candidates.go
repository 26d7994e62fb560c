package vpa

import (
	"cmp"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/miniplane/miniplane/internal/model/advice"
	"github.com/miniplane/miniplane/internal/model/podstate"
)

const (
	// How long a resize may be deferred, or be under way, before the pod is evicted instead.
	deferredTimeout = 5 * time.Minute
	resizeTimeout   = time.Hour
)

// candidate is a pod, and how far it is from its recommendation.
type candidate struct {
	pod    *corev1.Pod
	advice []advice.Advice
	// distance sums, over the resources, the change of the pod's request as a share of that request.
	distance float64
	grows    bool
}

func measure(pod *corev1.Pod, all []advice.Advice) candidate {
	all = slices.DeleteFunc(all, func(a advice.Advice) bool { return !advice.Observed(pod, pod.Spec.Containers[a.Container].Name) })
	c := candidate{pod: pod, advice: all}
	for _, name := range [...]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		var request, target float64
		for _, a := range all {
			if a.Resource == name {
				request += float64(a.Request)
				target += float64(a.Target)
				c.grows = c.grows || a.Target > a.Request
			}
		}
		c.distance += math.Abs(request-target) / max(request, 1)
	}
	return c
}

// qualifies reports whether a pod is far enough off to be worth disrupting.
func (c candidate) qualifies(policy vpav1.PodUpdatePolicy, settings Settings, now time.Time) bool {
	quick := settings.EvictAfterOOMThreshold
	if policy.EvictAfterOOMSeconds != nil {
		quick = time.Duration(*policy.EvictAfterOOMSeconds) * time.Second
	}
	quickOOM := slices.ContainsFunc(c.advice, func(a advice.Advice) bool {
		exit := lastKill(statusOf(c.pod, c.pod.Spec.Containers[a.Container].Name))
		return exit != nil && exit.FinishedAt.Sub(exit.StartedAt.Time) < quick
	})
	outside := slices.ContainsFunc(c.advice, func(a advice.Advice) bool { return a.Request == 0 || a.Request < a.Lower || a.Request > a.Upper })
	stale := c.pod.Status.StartTime != nil && now.Sub(c.pod.Status.StartTime.Time) >= settings.InRecommendationBoundsEvictionLifetimeThreshold && c.distance >= settings.PodUpdateThreshold
	return c.distance > 0 && (outside || stale || quickOOM) && !slices.ContainsFunc(policy.EvictionRequirements, c.fails)
}

func (c candidate) fails(requirement *vpav1.EvictionRequirement) bool {
	return requirement != nil && !slices.ContainsFunc(c.advice, func(a advice.Advice) bool {
		higher := requirement.ChangeRequirement == vpav1.TargetHigherThanRequests
		return slices.Contains(requirement.Resources, a.Resource) && a.Target != a.Request && a.Target > a.Request == higher
	})
}

// byUrgency puts pods that need more before those that could do with less, then the furthest first.
func byUrgency(a, b candidate) int {
	if a.grows != b.grows {
		if a.grows {
			return -1
		}
		return 1
	}
	return cmp.Or(cmp.Compare(b.distance, a.distance), cmp.Compare(a.pod.Name, b.pod.Name))
}

// resizeState reports whether a pod's last resize is unfinished, and whether it is not worth waiting for.
func resizeState(pod *corev1.Pod, now time.Time) (unfinished, stuck bool) {
	if c := podstate.Condition(pod, corev1.PodResizePending); c != nil {
		return true, c.Reason == corev1.PodReasonInfeasible || now.Sub(c.LastTransitionTime.Time) > deferredTimeout
	}
	if c := podstate.Condition(pod, corev1.PodResizeInProgress); c != nil {
		return true, c.Reason == corev1.PodReasonError || now.Sub(c.LastTransitionTime.Time) > resizeTimeout
	}
	return false, false
}

// budget is how many of one controller's pods a pass may disrupt.
type budget struct {
	configured, live, running, disrupted int
}

func (b *budget) allows(pod *corev1.Pod, minReplicas int, tolerance float64) bool {
	spare := int(float64(b.configured) * tolerance)
	switch {
	case b.live < minReplicas:
		return false
	case pod.Status.Phase == corev1.PodPending:
		return true
	case spare == 0:
		return b.running >= b.configured && b.disrupted == 0
	}
	return b.running-b.disrupted > b.configured-spare
}
