package podstate

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Selects reports whether a selector matches a pod. One that is absent does not. It is for trying
// many selectors on one pod: most are ruled out before they are parsed, which takes far longer.
func Selects(declared *metav1.LabelSelector, pod *corev1.Pod) bool {
	if declared == nil || !labels.ValidatedSetSelector(declared.MatchLabels).Matches(labels.Set(pod.Labels)) {
		return false
	}
	if len(declared.MatchExpressions) == 0 {
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(declared)
	return err == nil && selector.Matches(labels.Set(pod.Labels))
}
