package vpa

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestOnlyAnEvictionForWantOfMemoryIsAKill(t *testing.T) {
	running := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}}}
	for message, want := range map[string]int{
		"The node was low on resource: memory. ":                            1,
		`Usage of EmptyDir volume "memory-dumps" exceeds the limit "2Mi". `: 0,
	} {
		evicted := running.DeepCopy()
		evicted.Status.Reason, evicted.Status.Message = "Evicted", message
		if got := len(killsBetween(running, evicted, time.Time{})); got != want {
			t.Errorf("%q counts as %d kills, not %d", message, got, want)
		}
	}
}
