package job

import (
	"cmp"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/controllers/internal/podcontrol"
	"github.com/miniplane/miniplane/internal/model/podstate"
)

// countUnfinished writes the numbers of active, ready and terminating pods into a status.
func countUnfinished(status *batchv1.JobStatus, pods []*corev1.Pod) (active, terminating []*corev1.Pod) {
	var ready int32
	for _, pod := range pods {
		if podstate.Active(pod) {
			active = append(active, pod)
			if podstate.Ready(pod) {
				ready++
			}
		} else if !podstate.Terminal(pod) {
			terminating = append(terminating, pod)
		}
	}
	status.Active = int32(len(active))
	status.Ready = &ready
	status.Terminating = new(int32(len(terminating)))
	return active, terminating
}

// countFinished takes each finished pod one step on: into the status's uncountedTerminatedPods, or,
// once its finalizer is gone, from there into succeeded or failed.
func (p *planner) countFinished() {
	uncounted := cmp.Or(p.status.UncountedTerminatedPods, &batchv1.UncountedTerminatedPods{})
	p.status.UncountedTerminatedPods = uncounted
	hasFinalizer := map[types.UID]bool{}
	for _, pod := range p.pods {
		hasFinalizer[pod.UID] = tracked(pod)
	}
	count := func(pending *[]types.UID, total *int32) {
		before := len(*pending)
		*pending = slices.DeleteFunc(*pending, func(uid types.UID) bool { return !hasFinalizer[uid] })
		*total += int32(before - len(*pending))
	}
	count(&uncounted.Succeeded, &p.status.Succeeded)
	count(&uncounted.Failed, &p.status.Failed)

	if p.indexed() {
		p.countIndexes()
	}
	for _, pod := range p.pods {
		if !tracked(pod) {
			continue
		}
		if done := p.record(pod); done {
			p.release = append(p.release, pod)
		}
	}
}

// record notes a finished pod in the status, and reports whether its finalizer may go.
func (p *planner) record(pod *corev1.Pod) (done bool) {
	uncounted := p.status.UncountedTerminatedPods
	switch {
	case slices.Contains(uncounted.Succeeded, pod.UID), slices.Contains(uncounted.Failed, pod.UID):
	case pod.Status.Phase == corev1.PodSucceeded && p.indexed():
	case len(uncounted.Succeeded)+len(uncounted.Failed) >= podcontrol.Burst && pod.Status.Phase != corev1.PodSucceeded:
		return false
	case pod.Status.Phase == corev1.PodSucceeded:
		uncounted.Succeeded = append(uncounted.Succeeded, pod.UID)
	case !p.failed(pod):
		return false
	default:
		action, why := p.matchFailurePolicy(pod)
		if action == batchv1.PodFailurePolicyActionFailJob && p.interimCondition() == nil {
			p.setCondition(batchv1.JobFailureTarget, corev1.ConditionTrue, batchv1.JobReasonPodFailurePolicy, why)
		}
		if p.awaitsReplacement(pod) {
			return false
		}
		if action != batchv1.PodFailurePolicyActionIgnore {
			uncounted.Failed = append(uncounted.Failed, pod.UID)
		}
	}
	return true
}

func (p *planner) succeeded() int32 {
	return p.status.Succeeded + int32(len(p.status.UncountedTerminatedPods.Succeeded))
}

// replacesOnlyFailed reports whether a deleted pod keeps its place until it has really ended.
func (p *planner) replacesOnlyFailed() bool {
	return p.Spec.PodFailurePolicy != nil || ptr.Deref(p.Spec.PodReplacementPolicy, "") == batchv1.Failed
}

func (p *planner) failed(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || podstate.Terminating(pod) && !podstate.Terminal(pod) && !p.replacesOnlyFailed()
}
