package quota

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

func inScope(quota *corev1.ResourceQuota, o kube.Object) bool {
	for _, scope := range quota.Spec.Scopes {
		if _, has := trait(scope, o); !has {
			return false
		}
	}
	for _, rule := range ptr.Deref(quota.Spec.ScopeSelector, corev1.ScopeSelector{}).MatchExpressions {
		_, isPod := o.(*corev1.Pod)
		_, isClaim := o.(*corev1.PersistentVolumeClaim)
		if forClaims := rule.ScopeName == corev1.ResourceQuotaScopeVolumeAttributesClass; forClaims && !isClaim || !forClaims && !isPod {
			return false
		}
		value, matches := trait(rule.ScopeName, o)
		if len(rule.Values) > 0 {
			matches = matches && slices.Contains(rule.Values, value)
		}
		if negated := rule.Operator == corev1.ScopeSelectorOpNotIn || rule.Operator == corev1.ScopeSelectorOpDoesNotExist; matches == negated {
			return false
		}
	}
	return true
}

// trait reports whether an object has what a scope asks about and, for a class, which one.
func trait(scope corev1.ResourceQuotaScope, o kube.Object) (class string, has bool) {
	if claim, ok := o.(*corev1.PersistentVolumeClaim); ok && scope == corev1.ResourceQuotaScopeVolumeAttributesClass {
		class = ptr.Deref(claim.Spec.VolumeAttributesClassName, "")
		return class, class != ""
	}
	pod, ok := o.(*corev1.Pod)
	if !ok {
		return "", false
	}
	switch scope {
	case corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating:
		return "", (pod.Spec.ActiveDeadlineSeconds != nil) == (scope == corev1.ResourceQuotaScopeTerminating)
	case corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort:
		return "", (pod.Status.QOSClass == corev1.PodQOSBestEffort) == (scope == corev1.ResourceQuotaScopeBestEffort)
	case corev1.ResourceQuotaScopePriorityClass:
		return pod.Spec.PriorityClassName, pod.Spec.PriorityClassName != ""
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		affinity := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{})
		return "", crossesNamespaces(affinity.PodAffinity) || crossesNamespaces((*corev1.PodAffinity)(affinity.PodAntiAffinity))
	}
	return "", false
}

func crossesNamespaces(affinity *corev1.PodAffinity) bool {
	crosses := func(term corev1.PodAffinityTerm) bool {
		return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
	}
	return affinity != nil && (slices.ContainsFunc(affinity.RequiredDuringSchedulingIgnoredDuringExecution, crosses) ||
		slices.ContainsFunc(affinity.PreferredDuringSchedulingIgnoredDuringExecution, func(weighted corev1.WeightedPodAffinityTerm) bool {
			return crosses(weighted.PodAffinityTerm)
		}))
}
