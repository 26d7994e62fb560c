package scenario

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (e *Expectation) complete(at place, duration Duration) error {
	e.Until = cmp.Or(e.Until, &duration)
	switch {
	case !slices.Contains(measures, e.Of):
		return at.in("of").errorf("of is %q, and must be one of %v", e.Of, measures)
	case e.AtLeast == nil && e.AtMost == nil:
		return at.errorf("an expectation needs atLeast, atMost or both")
	case e.From.Duration > e.Until.Duration || e.Until.Duration > duration.Duration:
		return at.errorf("from and until must be in that order, and within the duration")
	case e.Of == Cost && e.Selector.Selector != nil, e.Namespace+e.Workload != "" && slices.Contains([]Measure{Cost, ComputeNodes, ReadyNodes}, e.Of):
		return at.errorf("%s cannot be narrowed so", e.Of)
	case strings.ContainsFunc(e.Name, unicode.IsControl):
		return at.in("name").errorf("the name must be one line of text")
	}
	words := []string{string(e.Of)}
	if e.Workload != "" {
		if checkObject(e.Workload) != nil {
			return at.in("workload").errorf("workload is %q, and must be KIND/NAME, such as deployment/shop", e.Workload)
		}
		e.Workload, e.Namespace = kindAndName(e.Workload), cmp.Or(e.Namespace, metav1.NamespaceDefault)
		words = append(words, "of", e.Workload)
	}
	if e.Selector.Selector != nil {
		words = append(words, "of", e.Selector.String())
	}
	if e.Sometime {
		words = append(words, "is sometime")
	} else {
		words = append(words, "is always")
	}
	for _, side := range []struct {
		field, words string
		bound        *Bound
	}{{"atLeast", "at least", e.AtLeast}, {"atMost", "at most", e.AtMost}} {
		if side.bound != nil {
			if err := side.bound.parse(e.Of); err != nil {
				return at.in(side.field).errorf("%w", err)
			}
			words = append(words, side.words, side.bound.Text)
		}
	}
	e.Name = cmp.Or(e.Name, strings.Join(words, " "))
	return nil
}

// String says what the scope is narrowed to, and is empty if it is not.
func (s Scope) String() string {
	var words []string
	if s.Workload != "" {
		words = append(words, s.Workload)
	}
	if s.Selector.Selector != nil && !s.Selector.Empty() {
		words = append(words, s.Selector.String())
	}
	if s.Namespace != "" && (s.Workload == "" || s.Namespace != metav1.NamespaceDefault) {
		words = append(words, "in namespace "+s.Namespace)
	}
	return strings.Join(words, " ")
}
