// Package podstate gives the words that are used of a pod one meaning each.
package podstate

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/runtime/clock"
)

// Terminating reports whether the pod is marked for deletion.
func Terminating(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

// Terminal reports whether the pod has succeeded or failed.
func Terminal(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Active reports whether the pod is neither terminating nor terminal.
func Active(pod *corev1.Pod) bool { return !Terminating(pod) && !Terminal(pod) }

// Ready reports whether the pod's Ready condition is True.
func Ready(pod *corev1.Pod) bool { return Holds(pod, corev1.PodReady) }

// InService reports whether the pod is given traffic: it is Ready, and not terminating.
func InService(pod *corev1.Pod) bool { return Ready(pod) && !Terminating(pod) }

// Mirror reports whether the pod stands for one that its node runs from a file.
func Mirror(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror
}

// Critical reports whether the pod is one that a kubelet never evicts.
func Critical(pod *corev1.Pod) bool {
	const systemCritical = 2_000_000_000
	return Mirror(pod) || ptr.Deref(pod.Spec.Priority, 0) >= systemCritical
}

// ReadySince returns when the pod became ready, if it is.
func ReadySince(pod *corev1.Pod) (time.Time, bool) {
	if c := Condition(pod, corev1.PodReady); c != nil && c.Status == corev1.ConditionTrue {
		return c.LastTransitionTime.Time, true
	}
	return time.Time{}, false
}

// Changed reports whether two states of a pod differ in any of the above.
func Changed(old, current *corev1.Pod) bool {
	wasSince, was := ReadySince(old)
	since, is := ReadySince(current)
	return was != is || !wasSince.Equal(since) || Terminating(old) != Terminating(current) || old.Status.Phase != current.Status.Phase
}

// Restarts sums the restarts of the pod's containers.
func Restarts(pod *corev1.Pod) (restarts int32) {
	for _, statuses := range [...][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			restarts += statuses[i].RestartCount
		}
	}
	return restarts
}

// Sidecar reports whether an init container runs on beside the app's.
func Sidecar(initContainer *corev1.Container) bool {
	return ptr.Deref(initContainer.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
}

// Condition returns the pod's condition of a type, or nil.
func Condition(pod *corev1.Pod, conditionType corev1.PodConditionType) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if pod.Status.Conditions[i].Type == conditionType {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

// Holds reports whether the pod's condition of a type is True.
func Holds(pod *corev1.Pod, conditionType corev1.PodConditionType) bool {
	c := Condition(pod, conditionType)
	return c != nil && c.Status == corev1.ConditionTrue
}

// WithCondition returns a shallow copy of the pod that has the condition, as of now.
func WithCondition(pod *corev1.Pod, condition corev1.PodCondition, now time.Time) *corev1.Pod {
	changed := *pod
	changed.Status.Conditions = slices.Clone(pod.Status.Conditions)
	condition.LastTransitionTime = metav1.NewTime(now)
	if existing := Condition(&changed, condition.Type); existing != nil {
		*existing = condition
	} else {
		changed.Status.Conditions = append(changed.Status.Conditions, condition)
	}
	return &changed
}

// Availability judges pods against a minReadySeconds, and notes when a judgement will change.
type Availability struct {
	Now             time.Time
	MinReadySeconds int32
	// Recheck is the time until the first of the judged pods becomes available; zero if none is about to.
	Recheck time.Duration
}

// Available reports whether the pod has been ready for long enough.
func (a *Availability) Available(pod *corev1.Pod) bool {
	since, ready := ReadySince(pod)
	if !ready || a.MinReadySeconds == 0 {
		return ready
	}
	left := since.Add(time.Duration(a.MinReadySeconds) * time.Second).Sub(a.Now)
	if left > 0 {
		a.Recheck = clock.Sooner(a.Recheck, left)
	}
	return left <= 0
}
