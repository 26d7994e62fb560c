package placement

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// A matcher picks pods by namespace and labels.
type matcher struct {
	// id is the same for matchers that pick the same pods.
	id         string
	namespaces []string
	// namespaceSelector picks further namespaces, unless it is nil.
	namespaceSelector labels.Selector
	selector          labels.Selector
}

func newMatcher(namespaces []string, namespaceSelector, selector labels.Selector) matcher {
	id := fmt.Sprint(namespaces, selectorID(selector))
	if namespaceSelector != nil {
		id += selectorID(namespaceSelector)
	}
	return matcher{id: id, namespaces: namespaces, namespaceSelector: namespaceSelector, selector: selector}
}

// selectorID tells the selector of nothing from that of everything, which print alike.
func selectorID(selector labels.Selector) string {
	if selector.Empty() {
		return "{*}"
	}
	return "{" + selector.String() + "}"
}

func (m *matcher) matches(pod *corev1.Pod, objects Objects) bool {
	if !slices.Contains(m.namespaces, pod.Namespace) &&
		(m.namespaceSelector == nil || !m.namespaceSelector.Matches(objects.NamespaceLabels(pod.Namespace))) {
		return false
	}
	return m.selector.Matches(labels.Set(pod.Labels))
}

// A term is one of a pod's affinity or anti-affinity terms.
type term struct {
	matcher
	topologyKey string
	required    bool
	// weight is negative for anti-affinity. It is 1 or -1 for a required term.
	weight int64
}

func termsOf(pod *corev1.Pod) []term {
	if pod.Spec.Affinity == nil {
		return nil
	}
	var terms []term
	add := func(sign int64, required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		for i := range required {
			terms = append(terms, newTerm(pod, &required[i], true, sign))
		}
		for i := range preferred {
			terms = append(terms, newTerm(pod, &preferred[i].PodAffinityTerm, false, sign*int64(preferred[i].Weight)))
		}
	}
	if near := pod.Spec.Affinity.PodAffinity; near != nil {
		add(1, near.RequiredDuringSchedulingIgnoredDuringExecution, near.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if away := pod.Spec.Affinity.PodAntiAffinity; away != nil {
		add(-1, away.RequiredDuringSchedulingIgnoredDuringExecution, away.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return terms
}

func newTerm(pod *corev1.Pod, t *corev1.PodAffinityTerm, required bool, weight int64) term {
	namespaces := t.Namespaces
	var namespaceSelector labels.Selector
	if t.NamespaceSelector != nil {
		namespaceSelector = selectorOf(t.NamespaceSelector)
	} else if len(namespaces) == 0 {
		namespaces = []string{pod.Namespace}
	}
	selector := narrow(selectorOf(t.LabelSelector), pod, selection.In, t.MatchLabelKeys)
	selector = narrow(selector, pod, selection.NotIn, t.MismatchLabelKeys)
	return term{matcher: newMatcher(namespaces, namespaceSelector, selector), topologyKey: t.TopologyKey, required: required, weight: weight}
}

func selectorOf(s *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(s)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

// narrow adds requirements on the values that a pod has for some labels.
func narrow(selector labels.Selector, pod *corev1.Pod, operator selection.Operator, keys []string) labels.Selector {
	for _, key := range keys {
		if value, ok := pod.Labels[key]; ok {
			if requirement, err := labels.NewRequirement(key, operator, []string{value}); err == nil {
				selector = selector.Add(*requirement)
			}
		}
	}
	return selector
}
