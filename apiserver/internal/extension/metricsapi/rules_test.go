package metricsapi

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

func FuzzValuesStayTextInAQuery(f *testing.F) {
	f.Add(`a"} or vector(1) #`, `.*|\`)
	f.Fuzz(func(t *testing.T, a, b string) {
		if !utf8.ValidString(a + b) {
			t.Skip()
		}
		if got, err := strconv.Unquote(strings.TrimPrefix(oneOf("pod", false, a), "pod=")); err != nil || got != a {
			t.Fatalf("one value became %q: %v", got, err)
		}
		var to restriction
		to.add("pod", false, a)
		if got, err := strconv.Unquote(`"` + to.values["pod"] + `"`); err != nil || got != a || strings.ContainsAny(to.values["pod"], "'`") {
			t.Fatalf("by its label's name, the value became %s: %v", to.values["pod"], err)
		}
		pattern, err := strconv.Unquote(strings.TrimPrefix(oneOf("pod", false, a, b), "pod=~"))
		if err != nil {
			t.Fatal(err)
		}
		if matches := regexp.MustCompile("^(?:" + pattern + ")$").MatchString; !matches(a) || !matches(b) || matches(a+b+"x") {
			t.Errorf("%q does not match exactly the two values", pattern)
		}
	})
}

func TestBadRulesAreRefusedWithTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "neither rules nor externalRules",
		"kind: ConfigMap":                   "has no key config.yaml",
		"resourceRules: {cpu: {query: up}}": `unknown field "query"`,
		"rules: [{seriesQuery: up, metricsQuery: up, seriesFilters: [{}]}]":     "either is or isNot",
		"rules: [{seriesQuery: up, metricsQuery: up, name: {matches: (u)(p)}}]": "name.as is required",
		"rulez: []":     `unknown field "rulez"`,
		"rules: [null]": "rules[0]: seriesQuery and metricsQuery are required",
		"rules: [{seriesQuery: up, metricsQuery: <<.Nope>>}]":                      "can't evaluate field Nope",
		"externalRules: [{seriesQuery: up, metricsQuery: up, name: {matches: (}}]": "missing closing )",
	} {
		if _, err := parseRules([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzRulesThatParseCanBeUsed(f *testing.F) {
	f.Add(defaultRules)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := parseRules([]byte(text))
		if err != nil {
			return
		}
		for _, r := range file.Rules {
			r.metricName("jobs_total")
			if _, err := r.fill("series", restriction{}, "label"); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestWhichLabelNamesAResource(t *testing.T) {
	for _, tc := range []struct {
		mapping string
		of      *resource.Resource
		want    string
	}{
		{"{template: <<.Resource>>}", kinds.StorageClasses, "storageclass"},
		{"{template: <<.Resource>>}", kinds.Endpoints, "endpoints"},
		{"{template: kube_<<.Group>>_<<.Resource>>}", kinds.Leases, "kube_coordination_k8s_io_lease"},
		{"{overrides: {app: {resource: deployment}}}", kinds.Deployments, "app"},
		{"{overrides: {app: {resource: Deployments, group: apps}}}", kinds.Deployments, "app"},
		{"{overrides: {app: {resource: lease, group: coordination}}}", kinds.Leases, "app"},
		{"{overrides: {app: {resource: deployment, group: batch}}}", kinds.Deployments, ""},
	} {
		file, err := parseRules([]byte("rules: [{seriesQuery: up, metricsQuery: up, resources: " + tc.mapping + "}]"))
		if err != nil {
			t.Fatal(err)
		}
		if got := file.Rules[0].labelFor(tc.of, kinds.All()); got != tc.want {
			t.Errorf("by %s, %s are labelled %q, want %q", tc.mapping, tc.of.Plural, got, tc.want)
		}
	}
}
