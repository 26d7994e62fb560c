package podcontrol

import (
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestDeletionOrder(t *testing.T) {
	now := time.Date(2025, 1, 1, 12, 0, 0, 0, time.UTC)
	ago := func(d time.Duration) metav1.Time { return metav1.NewTime(now.Add(-d)) }
	// Each pod differs from a settled one in one way. They are in the order in which they should go.
	flaws := []func(*corev1.Pod){
		func(p *corev1.Pod) { p.Spec.NodeName = "" },
		func(p *corev1.Pod) { p.Status.Phase = corev1.PodPending },
		func(p *corev1.Pod) { p.Status.Phase = corev1.PodUnknown },
		func(p *corev1.Pod) { p.Status.Conditions = nil },
		func(p *corev1.Pod) { p.Annotations = map[string]string{corev1.PodDeletionCost: "-1"} },
		func(p *corev1.Pod) { p.Spec.NodeName = "crowded" },
		func(p *corev1.Pod) { p.Status.Conditions[0].LastTransitionTime = ago(time.Minute) },
		func(p *corev1.Pod) { p.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 1}} },
		func(p *corev1.Pod) { p.CreationTimestamp = ago(2 * time.Hour) },
		func(*corev1.Pod) {},
	}
	var pods []*corev1.Pod
	for i, flaw := range flaws {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(9 - i), CreationTimestamp: ago(24 * time.Hour)}, Spec: corev1.PodSpec{NodeName: "quiet"},
			Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: ago(time.Hour)}}},
		}
		flaw(pod)
		pods = append(pods, pod)
	}
	slices.Reverse(pods)
	var got string
	for _, pod := range DeletionOrder(pods, map[string]int{"crowded": 2, "quiet": 1}, now) {
		got += pod.Name
	}
	if got != "9876543210" {
		t.Errorf("got the order %s", got)
	}
}
