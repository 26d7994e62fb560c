package mirror

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
)

func TestAPodRequestsWhatTheSchedulerCounts(t *testing.T) {
	cores := func(amount string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	}
	one := corev1.ResourceRequirements{Requests: cores("1")}
	main := []corev1.Container{{Resources: one}}
	pods := &Kind{ID: Pod, StoredKind: controlapi.StoredKind{Kind: "Pod", GroupVersionResource: metav1.GroupVersionResource{Version: "v1"}}}
	for name, tc := range map[string]struct {
		spec  corev1.PodSpec
		phase corev1.PodPhase
		want  float64
	}{
		"a container":       {corev1.PodSpec{Containers: main}, corev1.PodRunning, 1},
		"a finished pod":    {corev1.PodSpec{Containers: main}, corev1.PodSucceeded, 0},
		"overhead":          {corev1.PodSpec{Containers: main, Overhead: cores("500m")}, corev1.PodRunning, 1.5},
		"the pod's request": {corev1.PodSpec{Containers: main, Resources: &corev1.ResourceRequirements{Requests: cores("3")}}, corev1.PodRunning, 3},
		"a sidecar": {corev1.PodSpec{
			Containers: main, InitContainers: []corev1.Container{{Resources: one, RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}},
		}, corev1.PodRunning, 2},
	} {
		data, err := json.Marshal(&corev1.Pod{Spec: tc.spec, Status: corev1.PodStatus{Phase: tc.phase}})
		if got := digest(ID{Kind: Pod}, pods, &controlapi.Version{Object: data}); err != nil || got.CPU != tc.want || got.Memory != 0 {
			t.Errorf("%s: got %v cores and %v bytes (%v), want %v and 0", name, got.CPU, got.Memory, err, tc.want)
		}
	}
}

func TestACustomObjectIsJudgedByItsUsualFields(t *testing.T) {
	kind := &Kind{ID: "Widget.example.com", StoredKind: controlapi.StoredKind{Custom: true}}
	for fields, want := range map[string]Status{
		`"spec": {}`: {},
		`"status": {"conditions": [{"type": "Ready", "status": "True"}]}`:                                            {"Ready", Well},
		`"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}`:                                         {"not known to be Ready", Busy},
		`"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "False", "reason": "NoQuorum"}]}`: {"not Ready: NoQuorum", Unwell},
		`"status": {"conditions": [{"type": "Ready", "status": "True"}, {"type": "Degraded", "status": "True"}]}`:    {"Degraded", Unwell},
		`"spec": {"replicas": "many"}, "status": {"conditions": {"a": 1}, "phase": "Failed"}`:                        {"Failed", Unwell},
		`"status": "fine"`: {},
		`"cut off`:         {"damaged", Unwell},
	} {
		got := digest(ID{Kind: kind.ID}, kind, &controlapi.Version{Object: []byte(`{"metadata": {"uid": "1"}, ` + fields + `}`)})
		if got.status != want {
			t.Errorf("%s: got %+v, want %+v", fields, got.status, want)
		}
	}
}
