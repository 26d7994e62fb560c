package placement

import (
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

func TestAPodRequestsWhatUpstreamsHelperSays(t *testing.T) {
	chance := rand.New(rand.NewPCG(1, 2))
	rarely := func() bool { return chance.IntN(5) == 0 }
	list := func() corev1.ResourceList {
		if !rarely() {
			return corev1.ResourceList{"cpu": resource.MustParse("1")}
		}
		return []corev1.ResourceList{nil, {}, {"cpu": resource.MustParse("2")}, {"cpu": resource.MustParse("1500u"), "gpu": resource.MustParse("1")}}[chance.IntN(4)]
	}
	add := func(name string, containers *[]corev1.Container, statuses *[]corev1.ContainerStatus) {
		*containers = append(*containers, corev1.Container{Name: name, Resources: corev1.ResourceRequirements{Requests: list()}})
		if !rarely() {
			*statuses = append(*statuses, corev1.ContainerStatus{Name: name, AllocatedResources: list(), Resources: &corev1.ResourceRequirements{Requests: list()}})
		}
	}
	for range 2000 {
		pod := &corev1.Pod{}
		add("app", &pod.Spec.Containers, &pod.Status.ContainerStatuses)
		if rarely() {
			add("second", &pod.Spec.Containers, &pod.Status.ContainerStatuses)
		}
		if rarely() {
			add("init", &pod.Spec.InitContainers, &pod.Status.InitContainerStatuses)
		}
		if rarely() {
			pod.Spec.Overhead = list()
		}
		if rarely() {
			pod.Spec.Resources = &corev1.ResourceRequirements{Requests: list()}
		}
		if rarely() {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Reason: corev1.PodReasonInfeasible}}
		}
		want := ResourcesOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: len(pod.Status.ContainerStatuses) > 0}))
		if got := NewPod(pod).Requests; !got.Equal(&want) {
			t.Fatalf("%v requests %v, not %v", pod, got, want)
		}
	}
}
