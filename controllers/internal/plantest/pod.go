package plantest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// LongAgo stands for the times that a scenario leaves out.
var LongAgo = metav1.NewTime(Now.Add(-time.Hour))

// Meta returns the metadata of an object whose UID is its name.
func Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, UID: types.UID(name), CreationTimestamp: LongAgo}
}

// Template returns a pod template of one container.
func Template(image string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "test"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: image}}},
	}
}

// Selector matches the pods of any Template.
func Selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: Template("").Labels}
}

// PodState is a pod's phase and readiness in one word.
type PodState string

var phases = map[PodState]corev1.PodPhase{
	"pending": corev1.PodPending, "unready": corev1.PodRunning, "ready": corev1.PodRunning,
	"succeeded": corev1.PodSucceeded, "failed": corev1.PodFailed,
}

// UnmarshalJSON refuses a word that is no state.
func (s *PodState) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, (*string)(s)); err != nil {
		return err
	}
	if _, known := phases[*s]; !known {
		return fmt.Errorf("a pod is pending, unready, ready, succeeded or failed, not %s", data)
	}
	return nil
}

// Pod is a pod as a scenario describes it.
type Pod struct {
	Name string
	// State is "ready" if left out, and Since is when the pod came into it.
	State PodState
	Since *metav1.Time

	Created, Deleted   *metav1.Time
	Restarts, ExitCode int32
	// Conditions lists those that are True, beside Ready.
	Conditions []corev1.PodConditionType
}

// Build returns the pod.
func (p Pod) Build() *corev1.Pod {
	state := cmp.Or(p.State, "ready")
	since := *cmp.Or(p.Since, &LongAgo)
	pod := &corev1.Pod{ObjectMeta: Meta(p.Name), Status: corev1.PodStatus{Phase: phases[state]}}
	pod.CreationTimestamp = *cmp.Or(p.Created, &LongAgo)
	pod.DeletionTimestamp = p.Deleted

	conditions := slices.Clone(p.Conditions)
	container := corev1.ContainerStatus{Name: "main", RestartCount: p.Restarts}
	switch state {
	case "ready":
		conditions = append(conditions, corev1.PodReady)
	case "succeeded":
		container.State.Terminated = &corev1.ContainerStateTerminated{FinishedAt: since}
	case "failed":
		container.State.Terminated = &corev1.ContainerStateTerminated{FinishedAt: since, ExitCode: cmp.Or(p.ExitCode, 1)}
	}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{container}
	for _, condition := range conditions {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: condition, Status: corev1.ConditionTrue, LastTransitionTime: since})
	}
	return pod
}
