package metricsapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

// defaultRules offer every series that has a namespace under its own name, and counters as rates.
const defaultRules = `
rules: &rules
- seriesQuery: '{namespace!=""}'
  seriesFilters: [{isNot: _total$}]
  resources: {template: <<.Resource>>}
  metricsQuery: sum(<<.Series>>{<<.LabelMatchers>>}) by (<<.GroupBy>>)
- seriesQuery: '{namespace!=""}'
  resources: {template: <<.Resource>>}
  name: {matches: ^(.*)_total$, as: '${1}_per_second'}
  metricsQuery: sum(rate(<<.Series>>{<<.LabelMatchers>>}[2m])) by (<<.GroupBy>>)
externalRules: *rules
`

// A resourceMapping says which label names the objects of which resource.
type resourceMapping struct {
	Overrides map[string]struct {
		Group    string `json:"group"`
		Resource string `json:"resource"`
	} `json:"overrides"`
	Template string `json:"template"`
	// Namespaced, when false, keeps an external metric's query from naming the namespace.
	Namespaced *bool `json:"namespaced"`
}

// A rule maps some of Prometheus's series to metric names, and those to a query.
type rule struct {
	SeriesQuery   string `json:"seriesQuery"`
	SeriesFilters []struct {
		Is    pattern `json:"is"`
		IsNot pattern `json:"isNot"`
	} `json:"seriesFilters"`
	Resources resourceMapping `json:"resources"`
	Name      struct {
		Matches pattern `json:"matches"`
		As      string  `json:"as"`
	} `json:"name"`
	MetricsQuery string `json:"metricsQuery"`

	query, label *template.Template
}

// A pattern is a regular expression, or nil if none is given.
type pattern struct{ *regexp.Regexp }

// UnmarshalText compiles the expression.
func (p *pattern) UnmarshalText(text []byte) (err error) {
	if len(text) > 0 {
		p.Regexp, err = regexp.Compile(string(text))
	}
	return err
}

func (r *rule) compile() (err error) {
	if r == nil || r.SeriesQuery == "" || r.MetricsQuery == "" {
		return errors.New("seriesQuery and metricsQuery are required")
	}
	for i, f := range r.SeriesFilters {
		if (f.Is.Regexp == nil) == (f.IsNot.Regexp == nil) {
			return fmt.Errorf("seriesFilters[%d] must have either is or isNot", i)
		}
	}
	if matches := r.Name.Matches; matches.Regexp != nil && matches.NumSubexp() > 1 && r.Name.As == "" {
		return errors.New("name.as is required, since name.matches has several groups")
	}
	if r.query, err = template.New("metricsQuery").Delims("<<", ">>").Parse(r.MetricsQuery); err != nil {
		return err
	}
	if r.label, err = template.New("resources.template").Delims("<<", ">>").Parse(r.Resources.Template); err != nil {
		return err
	}
	_, err = r.fill("series", restriction{}, "label")
	return err
}

// metricName returns the name under which a rule offers a series, if it does.
func (r *rule) metricName(series string) (string, bool) {
	for _, f := range r.SeriesFilters {
		if f.Is.Regexp != nil && !f.Is.MatchString(series) || f.IsNot.Regexp != nil && f.IsNot.MatchString(series) {
			return "", false
		}
	}
	matches := r.Name.Matches
	if matches.Regexp == nil {
		return cmp.Or(r.Name.As, series), true
	}
	found := matches.FindStringSubmatchIndex(series)
	if found == nil {
		return "", false
	}
	as := cmp.Or(r.Name.As, "$"+strconv.Itoa(min(matches.NumSubexp(), 1)))
	return string(matches.ExpandString(nil, as, series, found)), true
}

// served are the resources that there are, the preferred of a name first.
type served []*resource.Resource

// find returns the resource that a singular or a plural means, or nil. The group may be cut short or left out.
func (s served) find(group, name string) *resource.Resource {
	var found *resource.Resource
	for _, res := range s {
		if !strings.EqualFold(name, res.Plural) && !strings.EqualFold(name, singular(res)) {
			continue
		}
		if res.Group == group {
			return res
		}
		if found == nil && strings.HasPrefix(res.Group, group) {
			found = res
		}
	}
	return found
}

func singular(res *resource.Resource) string { return cmp.Or(res.Singular, strings.ToLower(res.Kind)) }

var groupInLabel = strings.NewReplacer(".", "_", "-", "_")

// labelFor returns the label that names the objects of a resource, or "".
func (r *rule) labelFor(res *resource.Resource, all served) string {
	for _, label := range slices.Sorted(maps.Keys(r.Resources.Overrides)) {
		override := r.Resources.Overrides[label]
		if meant := all.find(override.Group, override.Resource); meant != nil && meant.GroupResource() == res.GroupResource() {
			return label
		}
	}
	var label strings.Builder
	if r.label.Execute(&label, struct{ Group, Resource string }{groupInLabel.Replace(res.Group), singular(res)}) != nil || !validLabel.MatchString(label.String()) {
		return ""
	}
	return label.String()
}

var (
	validLabel  = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]*$`)
	validSeries = regexp.MustCompile(`^[a-zA-Z_:][a-zA-Z0-9_:]*$`)
)

// A restriction narrows a query to the series with certain labels.
type restriction struct {
	matchers []string
	// values holds each label's, joined by |, for a template that writes its own matchers.
	values map[string]string
}

var needsEscape = regexp.MustCompile(`[^a-zA-Z0-9_.:/|-]`)

func (r *restriction) add(label string, negate bool, values ...string) {
	r.matchers = append(r.matchers, oneOf(label, negate, values...))
	if r.values == nil {
		r.values = map[string]string{}
	}
	// Whichever quotes the template puts around it, a value cannot end them.
	r.values[label] = needsEscape.ReplaceAllStringFunc(strings.Join(values, "|"), func(character string) string {
		return fmt.Sprintf(`\U%08x`, []rune(character)[0])
	})
}

// fill returns the query for a series.
func (r *rule) fill(series string, to restriction, groupBy ...string) (string, error) {
	var query strings.Builder
	err := r.query.Execute(&query, struct {
		Series, LabelMatchers, GroupBy string
		LabelValuesByName              map[string]string
		GroupBySlice                   []string
	}{series, strings.Join(to.matchers, ","), strings.Join(groupBy, ","), to.values, groupBy})
	return query.String(), err
}

// oneOf returns the matcher for a label that has, or with negate has not, one of the values. The
// values are quoted, and so stay text whatever they hold.
func oneOf(label string, negate bool, values ...string) string {
	operators := [2]string{"=", "=~"}
	if negate {
		operators = [2]string{"!=", "!~"}
	}
	if len(values) == 1 {
		return label + operators[0] + strconv.Quote(values[0])
	}
	literals := make([]string, len(values))
	for i, value := range values {
		literals[i] = regexp.QuoteMeta(value)
	}
	return label + operators[1] + strconv.Quote(strings.Join(literals, "|"))
}

// restrictionOf translates a label selector.
func restrictionOf(selector labels.Selector) (to restriction, _ error) {
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if !validLabel.MatchString(r.Key()) {
			return to, fmt.Errorf("%q cannot be the name of a Prometheus label", r.Key())
		}
		switch operator := r.Operator(); operator {
		case selection.Equals, selection.DoubleEquals, selection.In, selection.NotEquals, selection.NotIn:
			to.add(r.Key(), operator == selection.NotEquals || operator == selection.NotIn, r.Values().List()...)
		case selection.Exists, selection.DoesNotExist:
			to.add(r.Key(), operator == selection.Exists, "")
		default:
			return to, fmt.Errorf("Prometheus has no operator for %q", r.String())
		}
	}
	return to, nil
}
