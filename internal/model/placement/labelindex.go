package placement

import (
	"iter"
	"maps"

	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"
)

// A labelIndex finds the label groups that have a label. A nil one has not been asked yet, and is not kept up.
type labelIndex map[label]sets.Set[*labelGroup]

type label struct{ key, value string }

func (index labelIndex) add(group *labelGroup) {
	if index == nil {
		return
	}
	for key, value := range group.sample.Labels {
		l := label{key, value}
		if index[l] == nil {
			index[l] = sets.New[*labelGroup]()
		}
		index[l].Insert(group)
	}
}

func (index labelIndex) remove(group *labelGroup) {
	if index == nil {
		return
	}
	for key, value := range group.sample.Labels {
		if l := (label{key, value}); len(index[l].Delete(group)) == 0 {
			delete(index, l)
		}
	}
}

// groupsFor yields the groups that a filter may include: those with the rarest label that it requires.
func (c *Cluster) groupsFor(pods *podFilter) iter.Seq[*labelGroup] {
	if c.byLabel == nil {
		c.byLabel = labelIndex{}
		for _, group := range c.labelGroups {
			c.byLabel.add(group)
		}
	}
	groups, fewest := maps.Values(c.labelGroups), len(c.labelGroups)
	for i := range pods.matchers {
		requirements, _ := pods.matchers[i].selector.Requirements()
		for _, r := range requirements {
			values := r.ValuesUnsorted()
			if op := r.Operator(); len(values) != 1 || op != selection.Equals && op != selection.DoubleEquals && op != selection.In {
				continue
			}
			if having := c.byLabel[label{r.Key(), values[0]}]; len(having) < fewest {
				groups, fewest = maps.Keys(having), len(having)
			}
		}
	}
	return groups
}
