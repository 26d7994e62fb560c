package kube

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/seed"
)

// podSharer lets the versions of one pod, and the pods of one template, share the parts in which
// they are alike. Cached objects are never changed, so nobody can tell.
type podSharer struct {
	// recent holds a pod for each of the latest templates, by a hash of its generateName.
	recent [256]*corev1.Pod
}

// share is given a pod that is about to be cached, and the version that it replaces, if any.
func (s *podSharer) share(pod, old *corev1.Pod) {
	if old != nil && old.Generation == pod.Generation && pod.Generation > 0 {
		// Only a binding changes the spec without counting a generation.
		node := pod.Spec.NodeName
		pod.Spec = old.Spec
		pod.Spec.NodeName = node
		shareMetadata(pod, old)
	} else if pod.GenerateName != "" {
		slot := &s.recent[seed.Seed(0).Draw(pod.GenerateName)%uint64(len(s.recent))]
		if like := *slot; like != nil && like.GenerateName == pod.GenerateName {
			shareMetadata(pod, like)
			shareSpec(pod, like)
		}
		*slot = pod
	}
	for i := range min(len(pod.Spec.Containers), len(pod.Status.ContainerStatuses)) {
		wanted, status := &pod.Spec.Containers[i].Resources, &pod.Status.ContainerStatuses[i]
		if shareAmounts(&status.AllocatedResources, wanted.Requests); status.Resources != nil {
			shareResources(status.Resources, wanted)
		}
	}
}

func shareMetadata(pod, like *corev1.Pod) {
	if maps.Equal(pod.Labels, like.Labels) {
		pod.Labels = like.Labels
	}
	shareList(&pod.OwnerReferences, like.OwnerReferences)
}

func shareSpec(pod, like *corev1.Pod) {
	shareList(&pod.Spec.Tolerations, like.Spec.Tolerations)
	for i := range min(len(pod.Spec.Containers), len(like.Spec.Containers)) {
		shareResources(&pod.Spec.Containers[i].Resources, &like.Spec.Containers[i].Resources)
	}
	for i := range min(len(pod.Spec.Volumes), len(like.Spec.Volumes)) {
		if own, other := pod.Spec.Volumes[i].Projected, like.Spec.Volumes[i].Projected; own != nil && other != nil {
			shareList(&own.Sources, other.Sources)
		}
	}
}

func shareList[T any](own *[]T, other []T) {
	if reflect.DeepEqual(*own, other) {
		*own = slices.Clip(other)
	}
}

func shareResources(own, other *corev1.ResourceRequirements) {
	shareAmounts(&own.Requests, other.Requests)
	shareAmounts(&own.Limits, other.Limits)
}

func shareAmounts(own *corev1.ResourceList, other corev1.ResourceList) {
	if len(other) > 0 && maps.Equal(*own, other) {
		*own = other
	}
}
