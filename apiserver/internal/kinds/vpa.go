package kinds

import (
	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
)

// VerticalPodAutoscalers declares the VerticalPodAutoscaler.
var VerticalPodAutoscalers = resource.Declare(resource.Spec[*vpav1.VerticalPodAutoscaler]{
	Names:    namespaced(vpav1.SchemeGroupVersion, "VerticalPodAutoscaler", "verticalpodautoscalers", "vpa"),
	Validate: validate.VerticalPodAutoscaler,
	Changed:  specChanged[*vpav1.VerticalPodAutoscaler],
	Status:   &resource.Status[*vpav1.VerticalPodAutoscaler]{},
	Columns: table(
		text("Mode", func(o *vpav1.VerticalPodAutoscaler) string {
			if o.Spec.UpdatePolicy == nil {
				return ""
			}
			return optional(o.Spec.UpdatePolicy.UpdateMode, "")
		}),
		text("CPU", recommended(corev1.ResourceCPU)),
		text("Mem", recommended(corev1.ResourceMemory)),
		text("Provided", func(o *vpav1.VerticalPodAutoscaler) corev1.ConditionStatus {
			for _, condition := range o.Status.Conditions {
				if condition.Type == vpav1.RecommendationProvided {
					return condition.Status
				}
			}
			return ""
		}),
	),
})

// recommended gives the target for the first container.
func recommended(name corev1.ResourceName) func(*vpav1.VerticalPodAutoscaler) string {
	return func(vpa *vpav1.VerticalPodAutoscaler) string {
		if all := vpa.Status.Recommendation; all != nil && len(all.ContainerRecommendations) > 0 {
			return amount(all.ContainerRecommendations[0].Target, name, "")
		}
		return ""
	}
}

func amount(list corev1.ResourceList, name corev1.ResourceName, absent string) string {
	if quantity, ok := list[name]; ok {
		return quantity.String()
	}
	return absent
}

// VerticalPodAutoscalerCheckpoints declares the VerticalPodAutoscalerCheckpoint, whose status is
// written with the rest of it.
var VerticalPodAutoscalerCheckpoints = resource.Declare(resource.Spec[*vpav1.VerticalPodAutoscalerCheckpoint]{
	Names:   namespaced(vpav1.SchemeGroupVersion, "VerticalPodAutoscalerCheckpoint", "verticalpodautoscalercheckpoints", "vpacheckpoint"),
	Columns: table[*vpav1.VerticalPodAutoscalerCheckpoint](),
})
