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
	// last belongs to the autoscaler's own evaluations, of which there is one at a time.
	last *crew
}

// A crew is some pods, with what has been worked out from them alone. As a rule it lasts many ticks.
type crew struct {
	pods []*corev1.Pod
	// labelSets has few entries, since a workload's pods have the same labels as a rule.
	labelSets []labels.Set
	requested map[requestOf]map[string]int64
}

type requestOf struct {
	resource  corev1.ResourceName
	container string
}

// crewOf returns the last crew, if that has these very pods.
func (s *selection) crewOf(pods []*corev1.Pod) *crew {
	if s.last != nil && slices.Equal(s.last.pods, pods) {
		return s.last
	}
	c := &crew{pods: pods, requested: map[requestOf]map[string]int64{}}
	for _, pod := range pods {
		if len(c.labelSets) == 0 || !maps.Equal(c.labelSets[len(c.labelSets)-1], pod.Labels) {
			c.labelSets = append(c.labelSets, pod.Labels)
		}
	}
	s.last = c
	return c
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

// autoscalersOf names all that select pods with any of some labels, which are those of a selection's.
func (c *controller) autoscalersOf(namespace string, s *selection, sets []labels.Set) []string {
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
