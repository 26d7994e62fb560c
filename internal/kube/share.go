package kube

import (
	"bytes"
	"maps"
	"reflect"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/seed"
	"github.com/miniplane/miniplane/internal/wire"
)

// podSharer lets the versions of one pod, and the pods of one template, share the parts in which
// they are alike. Cached objects are never changed, so nobody can tell.
type podSharer struct {
	// recent holds a pod for each of the latest templates, by a hash of its generateName.
	recent *[256]*corev1.Pod
}

// Field numbers in a pod, and in its spec.
const (
	podSpec, podStatus protowire.Number = 2, 3
	specNodeName       protowire.Number = 10
)

// decode reads a pod. Most of a pod's changes leave its spec alone, and then it takes that of the
// cached version, which is quicker than reading it.
func (s *podSharer) decode(data []byte, pod *corev1.Pod, cached func(Key) *corev1.Pod) error {
	if !bytes.HasPrefix(data, wire.Magic) {
		return decode(data, pod)
	}
	envelope, err := wire.OpenEnvelope(data)
	if err != nil {
		return err
	}
	var spec []byte
	err = wire.Fields(envelope.Raw, func(number protowire.Number, value []byte) error {
		switch number {
		case wire.Metadata:
			return pod.ObjectMeta.Unmarshal(value)
		case podSpec:
			spec = value
		case podStatus:
			return pod.Status.Unmarshal(value)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if old := cached(KeyOf(pod)); old != nil && old.UID == pod.UID && old.Generation == pod.Generation && pod.Generation > 0 {
		shareMetadata(pod, old)
		pod.Spec = old.Spec
		// Only a binding changes the spec without counting a generation.
		err = wire.Fields(spec, func(number protowire.Number, value []byte) error {
			if number == specNodeName && string(value) != pod.Spec.NodeName {
				pod.Spec.NodeName = string(value)
			}
			return nil
		})
	} else {
		err = pod.Spec.Unmarshal(spec)
		s.shareWithSibling(pod)
	}
	shareStatus(pod)
	return err
}

func (s *podSharer) shareWithSibling(pod *corev1.Pod) {
	if pod.GenerateName == "" {
		return
	}
	if s.recent == nil {
		s.recent = new([256]*corev1.Pod)
	}
	slot := &s.recent[seed.Seed(0).Draw(pod.GenerateName)%uint64(len(s.recent))]
	if like := *slot; like != nil && like.GenerateName == pod.GenerateName {
		shareMetadata(pod, like)
		shareSpec(pod, like)
	}
	*slot = pod
}

func shareStatus(pod *corev1.Pod) {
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
