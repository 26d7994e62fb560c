package multinode

import (
	"path/filepath"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/fleet"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// Controllers that have ended stand for those on another machine: neither can be called.
func TestEveryAPIServerAppliesTheVPAWithoutReachingTheControllers(t *testing.T) {
	t.Parallel()
	first := fleet.Up(t, t.TempDir(), "--nodes=0", "--controllers=-*")
	second := fleet.Join(t, first.Invitation("--control-plane"), "control-2", t.TempDir(), "--controllers=-*").Await()
	controllers := testkit.Spawn(t, "controllers", "--kubeconfig", filepath.Join(first.Dir, "kubeconfig"), "--controllers=vpa")
	apply(first.API, stage.App{Name: "shop"}.As("StatefulSet")+stage.Object("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "shop",
		"spec: {targetRef: {apiVersion: apps/v1, kind: StatefulSet, name: shop}}"))
	await(t, "the webhook", func() bool { return testkit.Exists(first.API, kube.MutatingWebhookConfigurations, "", "miniplane-vpa") }, "true")
	controllers.End(syscall.SIGKILL)
	testkit.Edit(first.API, kube.VerticalPodAutoscalers, "default", "shop", func(a *vpav1.VerticalPodAutoscaler) {
		a.Status.Recommendation = &vpav1.RecommendedPodResources{ContainerRecommendations: []vpav1.RecommendedContainerResources{
			{ContainerName: "main", Target: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("587m")}},
		}}
	}, "status")
	for _, node := range []*fleet.Node{first, second} {
		set := testkit.Get(node.API, kube.StatefulSets, "default", "shop")
		pod := testkit.Create(node.API, kube.Pods, podOf(set))
		contains(t, node.Name+" "+pod.Spec.Containers[0].Resources.Requests.Cpu().String(), "587m")
	}
}

func podOf(set *appsv1.StatefulSet) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, GenerateName: "shop-", OwnerReferences: []metav1.OwnerReference{kube.StatefulSets.ControllerRef(set)}},
		Spec:       set.Spec.Template.Spec,
	}
}
