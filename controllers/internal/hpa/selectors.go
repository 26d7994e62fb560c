package hpa

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// selection is the pods that an autoscaler was last seen to scale.
type selection struct {
	text     string
	selector labels.Selector
	// rivals names the autoscalers that select pods with the labels in tried. Both are nil until that is asked.
	rivals []string
	tried  []labels.Set
}

// setSelection notes an autoscaler's, or with nil that it has none. The caller holds mu.
func (c *controller) setSelection(key kube.Key, s *selection) {
	if s == nil && c.selections[key.Namespace][key.Name] == nil {
		return
	}
	if c.selections[key.Namespace] == nil {
		c.selections[key.Namespace] = map[string]*selection{}
	}
	all := c.selections[key.Namespace]
	delete(all, key.Name)
	for _, other := range all {
		other.rivals, other.tried = nil, nil
	}
	if s != nil {
		all[key.Name] = s
	} else if len(all) == 0 {
		delete(c.selections, key.Namespace)
	}
	c.rests.disturb(key.Namespace, func(string, *rest) bool { return true })
}

func (c *controller) forgetSelector(key kube.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setSelection(key, nil)
}

// selectorOf parses and notes the selector of an autoscaler's target. It returns nil for one that is of no use.
func (c *controller) selectorOf(key kube.Key, text string) *selection {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.selections[key.Namespace][key.Name]; known != nil && known.text == text {
		return known
	}
	selector, err := labels.Parse(text)
	if err != nil || selector.Empty() {
		return nil
	}
	s := &selection{text: text, selector: selector}
	c.setSelection(key, s)
	return s
}

// autoscalersOf names all that select any of a selection's pods.
func (c *controller) autoscalersOf(namespace string, s *selection, pods []*corev1.Pod) []string {
	// A workload's pods have the same labels as a rule, and every selector in the namespace is tried on them.
	var sets []labels.Set
	for _, pod := range pods {
		if len(sets) == 0 || !maps.Equal(sets[len(sets)-1], pod.Labels) {
			sets = append(sets, pod.Labels)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.EqualFunc(sets, s.tried, maps.Equal) {
		s.rivals, s.tried = nil, sets
		for name, other := range c.selections[namespace] {
			if slices.ContainsFunc(sets, func(set labels.Set) bool { return other.selector.Matches(set) }) {
				s.rivals = append(s.rivals, name)
			}
		}
		slices.Sort(s.rivals)
	}
	return s.rivals
}
