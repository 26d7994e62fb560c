package trace

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
)

func TestADiffNamesWhatCameChangedAndWent(t *testing.T) {
	old := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: "1", Labels: map[string]string{"kept": "1", "gone": "1"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Image: "a:1"}, {Name: "b", Image: "b:1"}}},
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			ResourceVersion: "2", Labels: map[string]string{"kept": "1"},
			Annotations: map[string]string{"new": "1", corev1.LastAppliedConfigAnnotation: "{}"},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "b", Image: "b:1"}, {Name: "a", Image: "a:2"}}},
	}
	want := []controlapi.Change{
		{Path: "metadata.annotations." + corev1.LastAppliedConfigAnnotation, To: "{}"},
		{Path: "metadata.annotations.new", To: "1"},
		{Path: "metadata.labels.gone", From: "1"},
		{Path: "spec.containers", From: "a,b", To: "b,a"},
		{Path: "spec.containers[a].image", From: "a:1", To: "a:2"},
	}
	if got := changesOf(diff(old, pod)); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestADiffHidesASecretsValues(t *testing.T) {
	got := changesOf(diff(&corev1.Secret{Data: map[string][]byte{"key": {1}}}, &corev1.Secret{Data: map[string][]byte{"key": {2}}}))
	if want := []controlapi.Change{{Path: "data.key", From: hidden, To: hidden}}; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestASecretsCopyInAnAnnotationIsHidden(t *testing.T) {
	applied := func(text string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: text}}}
	}
	summary, got := describe(applied("one"), applied("two"))
	path := "annotations." + corev1.LastAppliedConfigAnnotation
	if want := []controlapi.Change{{Path: "metadata." + path, From: hidden, To: hidden}}; !slices.Equal(got, want) || summary != path+" set" {
		t.Errorf("got %q and %+v, want %+v", summary, got, want)
	}
}

func TestAnAddedItemIsListedFieldByField(t *testing.T) {
	old := &corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: "a", Effect: corev1.TaintEffectNoExecute}}}}
	node := old.DeepCopy()
	node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "a", Effect: corev1.TaintEffectNoSchedule})
	want := []controlapi.Change{{Path: "spec.taints[a:NoSchedule].effect", To: "NoSchedule"}, {Path: "spec.taints[a:NoSchedule].key", To: "a"}}
	if got := changesOf(diff(old, node)); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
