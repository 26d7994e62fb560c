package plantest

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func plannerOf(plan func(*corev1.Pod, time.Time) int) Planner[Pod, *corev1.Pod, int] {
	return Planner[Pod, *corev1.Pod, int]{
		Defaults: func() Pod { return Pod{} },
		State:    Pod.Build,
		Plan:     plan,
		Print:    func(out *Output, _ *corev1.Pod, n int) { out.Line("%d", n) },
	}
}

func TestImpurePlannersFail(t *testing.T) {
	calls := 0
	for want, plan := range map[error]func(*corev1.Pod, time.Time) int{
		errChangedInput: func(pod *corev1.Pod, _ time.Time) int {
			pod.Status.Conditions[0].Status = corev1.ConditionFalse
			return 0
		},
		errUnrepeatable: func(*corev1.Pod, time.Time) int {
			calls++
			return calls
		},
	} {
		if _, err := plannerOf(plan).run("name: a"); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestMisspeltStatesFail(t *testing.T) {
	planner := plannerOf(func(*corev1.Pod, time.Time) int { return 0 })
	for _, input := range []string{"phase: ready", "state: running", "since: yesterday"} {
		if _, err := planner.run(input); err == nil {
			t.Errorf("%q was accepted", input)
		}
	}
}
