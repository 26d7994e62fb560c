package ui

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestANodesBarsCountWhatTheSchedulerCounts(t *testing.T) {
	cores := func(amount string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	}
	one := corev1.ResourceRequirements{Requests: cores("1")}
	main, node := []corev1.Container{{Resources: one}}, &corev1.Node{Status: corev1.NodeStatus{Allocatable: cores("10")}}
	for name, tc := range map[string]struct {
		spec  corev1.PodSpec
		phase corev1.PodPhase
		want  int
	}{
		"a container":       {corev1.PodSpec{Containers: main}, corev1.PodRunning, 20},
		"a finished pod":    {corev1.PodSpec{Containers: main}, corev1.PodSucceeded, 0},
		"overhead":          {corev1.PodSpec{Containers: main, Overhead: cores("500m")}, corev1.PodRunning, 30},
		"the pod's request": {corev1.PodSpec{Containers: main, Resources: &corev1.ResourceRequirements{Requests: cores("3")}}, corev1.PodRunning, 60},
		"a sidecar": {corev1.PodSpec{
			Containers: main, InitContainers: []corev1.Container{{Resources: one, RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}},
		}, corev1.PodRunning, 40},
	} {
		pod := &corev1.Pod{Spec: tc.spec, Status: corev1.PodStatus{Phase: tc.phase}}
		if cpu, memory := requested(node, []*corev1.Pod{pod, pod}); cpu != tc.want || memory != 0 {
			t.Errorf("%s, twice: got %d%% and %d%%, want %d%% and 0%%", name, cpu, memory, tc.want)
		}
	}
}
