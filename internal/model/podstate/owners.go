package podstate

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// OfBuiltInWorkload reports whether a pod's controller is one of Kubernetes' own that keep pods running.
func OfBuiltInWorkload(pod *corev1.Pod) bool {
	ref := metav1.GetControllerOfNoCopy(pod)
	if ref == nil {
		return false
	}
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	return kind.Group == appsv1.GroupName && kind.Kind != kube.Deployments.Name || kind == kube.ReplicationControllers.GVK()
}

// OfItsNode reports whether a pod is there for its node's sake, and so ends with it and is not drained.
func OfItsNode(pod *corev1.Pod) bool {
	_, daemon := kube.DaemonSets.ControllerOf(pod)
	return daemon || Mirror(pod)
}

// DesiredHealthy returns how many of the expected pods a budget wants to be healthy.
func DesiredHealthy(budget *policyv1.PodDisruptionBudget, expected int32) int32 {
	// Validation has checked both, so neither fails.
	desired, _ := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MinAvailable, int(expected), true)
	if budget.Spec.MaxUnavailable != nil {
		unavailable, _ := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MaxUnavailable, int(expected), true)
		desired = max(int(expected)-unavailable, 0)
	}
	return int32(desired)
}
