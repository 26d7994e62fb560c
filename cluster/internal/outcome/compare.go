package outcome

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Norm is what undisturbed runs agree on.
type Norm struct {
	stable Stable
	runs   []map[string]*group
	ignore []string
}

// NewNorm takes the outcomes of undisturbed runs. Each entry of ignore is a kind, or a kind and the path of a
// field, as in "Website.status.attempts". The error says where the runs do not even have the same objects.
func NewNorm(ignore []string, runs ...Outcome) (*Norm, error) {
	var names []sets.Set[string]
	for _, objects := range runs {
		names = append(names, objects.names())
	}
	n := &Norm{stable: StableOf(names), ignore: ignore}
	for _, objects := range runs {
		n.runs = append(n.runs, n.groupsOf(objects))
	}
	for _, other := range n.runs[1:] {
		if differences := countDifferences(other, n.runs[0]); len(differences) > 0 {
			return nil, fmt.Errorf("two undisturbed runs end with different objects:\n%s", strings.Join(differences, "\n"))
		}
	}
	return n, nil
}

func (n *Norm) groupsOf(objects Outcome) map[string]*group {
	groups := groupsOf(objects, n.stable)
	maps.DeleteFunc(groups, func(_ string, g *group) bool { return slices.Contains(n.ignore, g.kind) })
	return groups
}

// Differences returns a line for each way in which an outcome departs from the norm.
func (n *Norm) Differences(objects Outcome) []string {
	groups := n.groupsOf(objects)
	differences := countDifferences(groups, n.runs[0])
	for _, id := range slices.Sorted(maps.Keys(groups)) {
		if want := n.runs[0][id]; want != nil && len(want.names) == len(groups[id].names) {
			differences = append(differences, n.compare(id, groups[id]).differences...)
		}
	}
	return differences
}

// Varying returns the fields, each after its kind, in which undisturbed runs differ, and which are therefore not compared.
func (n *Norm) Varying() []string {
	varying := sets.New[string]()
	for id, g := range n.runs[0] {
		if !g.system {
			varying.Insert(n.compare(id, g).varying...)
		}
	}
	return sets.List(varying)
}

func countDifferences(got, want map[string]*group) (differences []string) {
	for _, id := range sets.List(sets.KeySet(got).Union(sets.KeySet(want))) {
		switch g, w := got[id], want[id]; {
		case g == nil:
			differences = append(differences, id+" is missing")
		case w == nil:
			differences = append(differences, strings.Join(g.names, ", ")+" should not be there")
		case len(g.names) != len(w.names):
			differences = append(differences, fmt.Sprintf("%s: there are %d, and should be %d: %s", id, len(g.names), len(w.names), strings.Join(g.names, ", ")))
		}
	}
	return differences
}

// comparison is that of one group.
type comparison struct {
	id, kind             string
	ignore               []string
	differences, varying []string
}

func (n *Norm) compare(id string, got *group) *comparison {
	c := &comparison{id: id, kind: got.kind, ignore: n.ignore}
	var wants []*field
	for _, run := range n.runs {
		wants = append(wants, &run[id].field)
	}
	c.compare("", &got.field, wants)
	return c
}

// compare takes the field as the run has it, and as each undisturbed run has. All or none of those have it.
func (c *comparison) compare(path string, got *field, wants []*field) {
	if slices.Contains(c.ignore, c.kind+path) {
		return
	}
	c.compareValues(path, got.sorted(), wants)
	steps, common := sets.New[string](), sets.New[string]()
	for _, want := range wants {
		if want != nil {
			steps.Insert(slices.Collect(maps.Keys(want.inside))...)
		}
	}
	for step := range steps {
		if !slices.ContainsFunc(wants, func(want *field) bool { return want.at(step) == nil }) {
			common.Insert(step)
		}
	}
	if len(common) < len(steps) { // the keys themselves vary, so a new one means nothing
		c.varying = append(c.varying, c.kind+path+".*")
	} else if got != nil {
		common.Insert(slices.Collect(maps.Keys(got.inside))...)
	}
	for _, step := range sets.List(common) {
		inner := make([]*field, len(wants))
		for n, want := range wants {
			inner[n] = want.at(step)
		}
		c.compare(path+step, got.at(step), inner)
	}
}

func (c *comparison) compareValues(path string, got []string, wants []*field) {
	want := wants[0].sorted()
	varies := slices.ContainsFunc(wants, func(other *field) bool { return !slices.Equal(other.sorted(), want) })
	switch {
	case varies && len(got) == 0 && !slices.ContainsFunc(wants, func(other *field) bool { return len(other.values) == 0 }):
		c.differences = append(c.differences, fmt.Sprintf("%s: %s is absent, and should be set", c.id, path[1:]))
	case varies:
		c.varying = append(c.varying, c.kind+path)
	case !slices.Equal(got, want):
		c.differences = append(c.differences, fmt.Sprintf("%s: %s is %s, and should be %s", c.id, path[1:], shown(got), shown(want)))
	}
}

func shown(values []string) string {
	const longest = 200
	if len(values) == 0 {
		return "absent"
	}
	text := []rune(strings.Join(values, ", "))
	if len(text) > longest {
		return string(text[:longest]) + "…"
	}
	return string(text)
}
