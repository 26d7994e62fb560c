package job

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/controllers/internal/podcontrol"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// tally moves ended pods on towards the counts in the status.
func (r *run) tally(failures *streak) {
	uncounted := cmp.Or(r.status.UncountedTerminatedPods, &batchv1.UncountedTerminatedPods{})
	r.status.UncountedTerminatedPods = uncounted
	held := map[types.UID]bool{}
	for _, pod := range r.pods {
		held[pod.UID] = tracked(pod)
		if pod.Status.Phase == corev1.PodSucceeded {
			failures.succeed(endOf(pod))
		} else if r.failed(pod) && (tracked(pod) || !podstate.Terminating(pod)) {
			failures.fail(pod)
		}
	}
	count := func(pending *[]types.UID, total *int32) {
		before := len(*pending)
		*pending = slices.DeleteFunc(*pending, func(uid types.UID) bool { return !held[uid] })
		*total += int32(before - len(*pending))
	}
	count(&uncounted.Succeeded, &r.status.Succeeded)
	count(&uncounted.Failed, &r.status.Failed)

	if r.indexed() {
		r.tallyIndexes()
	}
	for _, pod := range r.pods {
		if tracked(pod) && r.record(pod) {
			r.recorded = append(r.recorded, pod)
		}
	}
}

// record notes an ended pod in the status, and reports whether it has done with the pod.
func (r *run) record(pod *corev1.Pod) bool {
	uncounted := r.status.UncountedTerminatedPods
	switch {
	case slices.Contains(uncounted.Succeeded, pod.UID), slices.Contains(uncounted.Failed, pod.UID):
	case pod.Status.Phase == corev1.PodSucceeded && r.indexed():
	case len(uncounted.Succeeded)+len(uncounted.Failed) >= podcontrol.Burst && pod.Status.Phase != corev1.PodSucceeded:
		return false
	case pod.Status.Phase == corev1.PodSucceeded:
		uncounted.Succeeded = append(uncounted.Succeeded, pod.UID)
	case !r.failed(pod):
		return false
	default:
		action, why := r.ruling(pod)
		if action == batchv1.PodFailurePolicyActionFailJob && r.verdict() == nil {
			r.setCondition(batchv1.JobFailureTarget, corev1.ConditionTrue, batchv1.JobReasonPodFailurePolicy, why)
		}
		if r.awaitsSuccessor(pod) {
			return false
		}
		if action != batchv1.PodFailurePolicyActionIgnore {
			uncounted.Failed = append(uncounted.Failed, pod.UID)
		}
	}
	return true
}

func (r *run) succeeded() int32 {
	return r.status.Succeeded + int32(len(r.status.UncountedTerminatedPods.Succeeded))
}

// awaitsEnd reports whether a deleted pod keeps its place until it has really ended.
func (r *run) awaitsEnd() bool {
	return r.Spec.PodFailurePolicy != nil || ptr.Deref(r.Spec.PodReplacementPolicy, "") == batchv1.Failed
}

func (r *run) failed(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || podstate.Terminating(pod) && !podstate.Terminal(pod) && !r.awaitsEnd()
}

// ruling returns the action of the first rule of the failure policy that a failed pod matches.
func (r *run) ruling(pod *corev1.Pod) (action batchv1.PodFailurePolicyAction, why string) {
	for i, rule := range ptr.Deref(r.Spec.PodFailurePolicy, batchv1.PodFailurePolicy{}).Rules {
		matching := fmt.Sprintf("matching %s rule at index %d", rule.Action, i)
		if codes := rule.OnExitCodes; codes != nil {
			for _, container := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
				exit := container.State.Terminated
				if exit != nil && exit.ExitCode != 0 && ptr.Deref(codes.ContainerName, container.Name) == container.Name &&
					slices.Contains(codes.Values, exit.ExitCode) == (codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn) {
					return rule.Action, fmt.Sprintf("Container %s for pod %s failed with exit code %d %s", container.Name, kube.KeyOf(pod), exit.ExitCode, matching)
				}
			}
		}
		for _, pattern := range rule.OnPodConditions {
			if c := podstate.Condition(pod, pattern.Type); c != nil && c.Status == cmp.Or(pattern.Status, corev1.ConditionTrue) {
				return rule.Action, fmt.Sprintf("Pod %s has condition %s %s", kube.KeyOf(pod), c.Type, matching)
			}
		}
	}
	return batchv1.PodFailurePolicyActionCount, ""
}

// endOf returns when a pod's last container ended or, failing that, when it was deleted or made.
func endOf(pod *corev1.Pod) (end time.Time) {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if exit := container.State.Terminated; exit != nil && exit.FinishedAt.After(end) {
			end = exit.FinishedAt.Time
		}
	}
	switch {
	case podstate.Terminal(pod) && !end.IsZero():
		return end
	case podstate.Terminating(pod):
		return pod.DeletionTimestamp.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
	}
	return pod.CreationTimestamp.Time
}

// streak is a Job's failures since its last success. It outlives the pods, which may be deleted.
type streak struct {
	lastSuccess time.Time
	failures    map[types.UID]time.Time
}

func newStreak() *streak { return &streak{failures: map[types.UID]time.Time{}} }

func (s *streak) succeed(at time.Time) {
	if at.After(s.lastSuccess) {
		s.lastSuccess = at
		maps.DeleteFunc(s.failures, func(_ types.UID, failure time.Time) bool { return !failure.After(at) })
	}
}

func (s *streak) fail(pod *corev1.Pod) {
	if _, known := s.failures[pod.UID]; !known && endOf(pod).After(s.lastSuccess) {
		s.failures[pod.UID] = endOf(pod)
	}
}

func (s *streak) retryAt() time.Time {
	if len(s.failures) == 0 {
		return time.Time{}
	}
	return slices.MaxFunc(slices.Collect(maps.Values(s.failures)), time.Time.Compare).Add(pauseAfter(len(s.failures)))
}

func pauseAfter(failures int) time.Duration {
	return min(10*time.Second<<min(failures-1, 10), 10*time.Minute)
}
