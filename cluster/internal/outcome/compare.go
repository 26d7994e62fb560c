package outcome

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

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
	var names [][]string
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
	maps.DeleteFunc(groups, func(_ string, g *group) bool { return n.ignores(g, "") })
	return groups
}

func (n *Norm) ignores(g *group, path string) bool {
	return slices.ContainsFunc(g.kinds, func(kind string) bool { return slices.Contains(n.ignore, kind+path) })
}

// Surplus reports whether an outcome has more objects of one of the kinds than it should.
func (n *Norm) Surplus(objects Outcome, kinds sets.Set[string]) bool {
	for id, g := range n.groupsOf(objects) {
		if want := n.runs[0][id]; kinds.HasAny(g.kinds...) && (want == nil || len(g.names) > len(want.names)) {
			return true
		}
	}
	return false
}

// Differences returns a line for each way in which an outcome departs from the norm.
func (n *Norm) Differences(objects Outcome) []string {
	groups := n.groupsOf(objects)
	c := &comparison{Norm: n, copies: map[string]place{}, differences: countDifferences(groups, n.runs[0])}
	for _, id := range slices.Sorted(maps.Keys(groups)) {
		if want := n.runs[0][id]; want != nil && len(want.names) == len(groups[id].names) {
			c.compareGroup(id, groups[id])
		}
	}
	return c.differences
}

// Varying returns the fields, each after its kind, in which undisturbed runs differ, and which are therefore not compared.
func (n *Norm) Varying() []string {
	c := &comparison{Norm: n, copies: map[string]place{}}
	for id, g := range n.runs[0] {
		if !g.system {
			c.compareGroup(id, g)
		}
	}
	return sets.List(sets.New(c.varying...))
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

// comparison is that of one outcome.
type comparison struct {
	*Norm
	differences, varying []string
	// copies has the first place of each random value, by what that is in the undisturbed runs.
	copies map[string]place
	// These are the group in hand.
	id    string
	group *group
}

// place is a field, and its values in the outcome.
type place struct{ name, values string }

func (c *comparison) compareGroup(id string, got *group) {
	c.id, c.group = id, got
	var wants []*field
	for _, run := range c.runs {
		wants = append(wants, &run[id].field)
	}
	c.compare("", &got.field, wants)
}

func (c *comparison) differs(path, how string) {
	c.differences = append(c.differences, c.id+": "+path[1:]+" "+how)
}

func (c *comparison) varies(path string) {
	path, _, _ = strings.Cut(path, "[line ")
	c.varying = append(c.varying, c.group.kinds[0]+path)
}

// compare takes the field as the run has it, and as each undisturbed run has. All or none of those have it.
func (c *comparison) compare(path string, got *field, wants []*field) {
	if c.ignores(c.group, path) {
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
		c.varies(path + ".*")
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
	some := func(is func(values []string) bool) bool {
		return slices.ContainsFunc(wants, func(f *field) bool { return is(f.sorted()) })
	}
	if !some(func(other []string) bool { return !slices.Equal(other, want) }) {
		if !slices.Equal(got, want) {
			c.differs(path, fmt.Sprintf("is %s, and should be %s", shown(got), shown(want)))
		}
		return
	}
	c.varies(path)
	// Where objects share an identity, the field may vary in only some of them.
	lacking := slices.DeleteFunc(want, func(value string) bool {
		return slices.Contains(got, value) || some(func(other []string) bool { return !slices.Contains(other, value) })
	})
	switch {
	case len(got) == 0 && !some(func(other []string) bool { return len(other) == 0 }):
		c.differs(path, "is absent, and should be set")
	case len(lacking) > 0:
		c.differs(path, fmt.Sprintf("is %s, and should have %s among them", shown(got), shown(lacking)))
	case !some(func(other []string) bool { return len(other) != 1 || !isRandom(other[0]) }):
		c.compareCopies(path, strings.Join(got, ", "), wants)
	}
}

// isRandom reports whether a varying value is one that two fields would not share by chance, as they may a time or a count.
func isRandom(quoted string) bool {
	return len(quoted) >= len(`"12345678"`) && strings.ContainsFunc(quoted, unicode.IsLetter) && !timeOfDay.MatchString(quoted)
}

var timeOfDay = regexp.MustCompile(`\d:\d\d:\d\d`)

// compareCopies holds fields that agree in every undisturbed run, such as a password in two Secrets, to agree.
func (c *comparison) compareCopies(path, got string, wants []*field) {
	var values []string
	for _, want := range wants {
		values = append(values, want.values...)
	}
	key := strings.Join(values, "\n")
	switch first, seen := c.copies[key]; {
	case !seen:
		c.copies[key] = place{path[1:] + " of " + c.id, got}
	case first.values != got:
		c.differs(path, "should be the same as "+first.name)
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
