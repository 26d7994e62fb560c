package kube

import (
	"bytes"
	"maps"
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/runtime/seed"
	"github.com/miniplane/miniplane/internal/runtime/wire"
)

// podSharer lets the versions of one pod, and the pods of one template, share the parts in which
// they are alike. Cached objects are never changed, so nobody can tell.
type podSharer struct {
	// recent holds a pod for each of the latest templates and phases, by a hash of the two.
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
	pod.ManagedFields = nil
	sibling := s.swapSibling(pod)
	if old := cached(KeyOf(pod)); old != nil && old.UID == pod.UID && old.Generation == pod.Generation && pod.Generation > 0 {
		share(&pod.ObjectMeta, &old.ObjectMeta)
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
		spellQuantities(&pod.Spec)
		if sibling != nil {
			share(&pod.ObjectMeta, &sibling.ObjectMeta)
			share(&pod.Spec, &sibling.Spec)
		}
	}
	if sibling != nil {
		share(&pod.Status, &sibling.Status)
	}
	return err
}

// swapSibling returns the last pod of the same template and phase, or nil, and puts this one in its place.
func (s *podSharer) swapSibling(pod *corev1.Pod) (sibling *corev1.Pod) {
	if pod.GenerateName == "" {
		return nil
	}
	if s.recent == nil {
		s.recent = new([256]*corev1.Pod)
	}
	slot := &s.recent[seed.Seed(0).Draw(pod.GenerateName, string(pod.Status.Phase))%uint64(len(s.recent))]
	sibling, *slot = *slot, pod
	return sibling
}

// share has own, which nobody else holds yet, use the memory of like wherever the two are equal.
func share[T any](own, like *T) {
	shareValue(reflect.ValueOf(own).Elem(), reflect.ValueOf(like).Elem())
}

func shareValue(own, like reflect.Value) (equal bool) {
	switch own.Kind() {
	case reflect.Struct:
		if own.NumField() > 0 && !own.Field(0).CanSet() {
			return own.Equal(like) // a time or a quantity
		}
		equal = true
		for i := range own.NumField() {
			equal = shareValue(own.Field(i), like.Field(i)) && equal
		}
		return equal
	case reflect.Pointer:
		if own.IsNil() || like.IsNil() {
			return own.IsNil() == like.IsNil()
		}
		equal = shareValue(own.Elem(), like.Elem())
	case reflect.Slice:
		equal = own.Len() == like.Len()
		for i := range min(own.Len(), like.Len()) {
			equal = shareValue(own.Index(i), like.Index(i)) && equal
		}
	case reflect.Map:
		equal = equalMaps[map[string]string](own, like) || equalMaps[corev1.ResourceList](own, like)
	default:
		equal = own.Equal(like)
	}
	if equal {
		own.Set(like)
	}
	return equal
}

func equalMaps[M ~map[K]V, K, V comparable](a, b reflect.Value) bool {
	first, ok := reflect.TypeAssert[M](a)
	second, _ := reflect.TypeAssert[M](b)
	return ok && maps.Equal(first, second)
}
