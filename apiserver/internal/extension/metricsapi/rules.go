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

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/yaml"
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

// ruleFile is the part of prometheus-adapter's configuration that concerns named metrics.
type ruleFile struct {
	Rules         []*rule `json:"rules"`
	ExternalRules []*rule `json:"externalRules"`
}

// A rule maps some of Prometheus's series to metric names, and those to a query.
type rule struct {
	SeriesQuery   string `json:"seriesQuery"`
	SeriesFilters []struct {
		Is    pattern `json:"is"`
		IsNot pattern `json:"isNot"`
	} `json:"seriesFilters"`
	Resources struct {
		// Overrides and Template say which label names which resource.
		Overrides map[string]struct {
			Group    string `json:"group"`
			Resource string `json:"resource"`
		} `json:"overrides"`
		Template string `json:"template"`
		// Namespaced, when false, keeps an external metric's query from naming the namespace.
		Namespaced *bool `json:"namespaced"`
	} `json:"resources"`
	Name struct {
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

func parseRules(text []byte) (file ruleFile, err error) {
	if err := yaml.UnmarshalStrict(text, &file); err != nil {
		return file, err
	}
	if len(file.Rules)+len(file.ExternalRules) == 0 {
		return file, errors.New("it has neither rules nor externalRules")
	}
	for list, rules := range map[string][]*rule{"rules": file.Rules, "externalRules": file.ExternalRules} {
		for i, r := range rules {
			if err := r.compile(); err != nil {
				return file, fmt.Errorf("%s[%d]: %w", list, i, err)
			}
		}
	}
	return file, nil
}

func (r *rule) compile() (err error) {
	if r == nil || r.SeriesQuery == "" || r.MetricsQuery == "" {
		return errors.New("seriesQuery and metricsQuery are required")
	}
	if r.query, err = template.New("metricsQuery").Delims("<<", ">>").Parse(r.MetricsQuery); err != nil {
		return err
	}
	if r.label, err = template.New("resources.template").Delims("<<", ">>").Parse(r.Resources.Template); err != nil {
		return err
	}
	_, err = r.fill("series", nil, "label")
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

// labelFor returns the label that names the objects of a resource, or "".
func (r *rule) labelFor(resource schema.GroupResource) string {
	for _, label := range slices.Sorted(maps.Keys(r.Resources.Overrides)) {
		override := r.Resources.Overrides[label]
		if override.Group == resource.Group && (override.Resource == resource.Resource || plural(override.Resource) == resource.Resource) {
			return label
		}
	}
	var label strings.Builder
	if r.label.Execute(&label, struct{ Group, Resource string }{resource.Group, singular(resource.Resource)}) != nil || !validLabel.MatchString(label.String()) {
		return ""
	}
	return label.String()
}

func singular(name string) string {
	for _, ending := range [...][2]string{{"ies", "y"}, {"sses", "ss"}, {"s", ""}} {
		if stem, ok := strings.CutSuffix(name, ending[0]); ok {
			return stem + ending[1]
		}
	}
	return name
}

func plural(name string) string {
	resource, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: name})
	return resource.Resource
}

var (
	validLabel  = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]*$`)
	validSeries = regexp.MustCompile(`^[a-zA-Z_:][a-zA-Z0-9_:]*$`)
)

// fill returns the query for a series.
func (r *rule) fill(series string, matchers []string, groupBy string) (string, error) {
	var query strings.Builder
	err := r.query.Execute(&query, struct{ Series, LabelMatchers, GroupBy string }{series, strings.Join(matchers, ","), groupBy})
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

// matchersOf translates a label selector.
func matchersOf(selector labels.Selector) ([]string, error) {
	requirements, _ := selector.Requirements()
	var matchers []string
	for _, r := range requirements {
		if !validLabel.MatchString(r.Key()) {
			return nil, fmt.Errorf("%q cannot be the name of a Prometheus label", r.Key())
		}
		switch operator := r.Operator(); operator {
		case selection.Equals, selection.DoubleEquals, selection.In, selection.NotEquals, selection.NotIn:
			matchers = append(matchers, oneOf(r.Key(), operator == selection.NotEquals || operator == selection.NotIn, r.Values().List()...))
		case selection.Exists, selection.DoesNotExist:
			matchers = append(matchers, oneOf(r.Key(), operator == selection.Exists, ""))
		default:
			return nil, fmt.Errorf("Prometheus has no operator for %q", r.String())
		}
	}
	return matchers, nil
}
