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
		{Path: "metadata.annotations.new", To: "1"},
		{Path: "metadata.labels.gone", From: "1"},
		{Path: "spec.containers[a].image", From: "a:1", To: "a:2"},
	}
	if got := diff(old, pod); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestADiffHidesASecretsValues(t *testing.T) {
	got := diff(&corev1.Secret{Data: map[string][]byte{"key": {1}}}, &corev1.Secret{Data: map[string][]byte{"key": {2}}})
	if want := []controlapi.Change{{Path: "data.key", From: hidden, To: hidden}}; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
