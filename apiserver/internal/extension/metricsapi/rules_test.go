package metricsapi

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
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
		"":              "neither rules nor externalRules",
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
			if _, err := r.fill("series", nil, "label"); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestAResourceIsLabelledByItsSingular(t *testing.T) {
	for _, want := range []string{"pod", "service", "lease", "ingress", "storageclass", "networkpolicy"} {
		if got := singular(plural(want)); got != want {
			t.Errorf("%s are labelled %q, want %q", plural(want), got, want)
		}
	}
}
