package history

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A sample's time is in milliseconds.
type sample struct {
	at    int64
	value float64
}

// A series is one measured quantity, such as one pod's CPU, in order of time.
type series struct {
	// heading is what the file calls it, and name the part of that which says what is measured, if any does.
	heading, name string
	labels        map[string]string
	// functions are those of the query that the heading is, if it is one; "*" stands for any arithmetic.
	functions []string
	// unit is that of the values that name none, and units those that the values came in. They have been converted.
	unit    unit
	units   []unit
	samples []sample
	// flaw is why the values can't be read. It matters only if the series is used.
	flaw error
}

var (
	braces    = regexp.MustCompile(`\{(?:[^{}"]|"(?:[^"\\]|\\.)*")*\}`)
	labelPair = regexp.MustCompile(`([\w.]+)"?\s*[=:]\s*("(?:[^"\\]|\\.)*"|[^,{}()"~]*)`)
	// barePairs are labels as other sources than Prometheus write them: "rps(pod=a)", or "pod_name:a" alone.
	barePairs = regexp.MustCompile(`\([\w.]+=[^()]*\)|^[\w.]+=.*|^(kube_\w+|pod_name|container_name|host): ?[\w.-]+(,.*)?$`)
	// A query has one of these functions, and besides its metric's name only such clauses.
	call       = regexp.MustCompile(`\b(sum|avg|min|max|count|topk|i?rate|increase|i?delta|deriv|\w+_over_time|histogram_quantile)\s*(\(|by\b|without\b)`)
	clause     = regexp.MustCompile(`\b(by|without|on|ignoring|group_left|group_right)\s*\([^()]*\)|\[[^\[\]]*\]|\w+\(`)
	identifier = regexp.MustCompile(`[A-Za-z_][\w:.]*`)
	// noName matches what exporters head a column with when they don't know what it holds.
	noName = regexp.MustCompile(`(?i)^_?(values?|val|y|result|series|[a-z]-series|metric[ _]?value)?[ _]*(#[a-z]|\d*)$`)
)

// newSeries reads a heading: some words, a Prometheus series with its labels, or a query.
func newSeries(heading string) *series {
	s := &series{heading: heading, labels: map[string]string{}}
	s.name = strings.TrimSpace(braces.ReplaceAllString(heading, ""))
	if calls := call.FindAllStringSubmatch(s.name, -1); calls != nil && !strings.HasSuffix(s.name, "%)") && bracketedUnit(s.name) == (unit{}) {
		for _, c := range calls {
			s.functions = append(s.functions, c[1])
		}
		if strings.ContainsAny(s.name, "*/") {
			s.functions = append(s.functions, "*")
		}
		s.name = identifier.FindString(call.ReplaceAllString(clause.ReplaceAllString(s.name, "("), ""))
	} else {
		pairs := braces.FindString(heading) + "," + barePairs.FindString(s.name)
		s.name = strings.TrimSpace(barePairs.ReplaceAllString(s.name, ""))
		for _, pair := range labelPair.FindAllStringSubmatch(pairs, -1) {
			value, err := strconv.Unquote(pair[2])
			if err != nil {
				value = strings.TrimSpace(pair[2])
			}
			s.labels[pair[1]] = value
		}
	}
	if name, ok := s.labels[nameLabel]; ok {
		s.name = name
		delete(s.labels, nameLabel)
	}
	s.unit = unitOfName(s.name)
	if noName.MatchString(bracket.ReplaceAllString(s.name, "")) {
		s.name = ""
	}
	return s
}

const nameLabel = "__name__"

// labelled returns the series that has a name and some labels, headed as Prometheus prints it.
func labelled(name string, labels map[string]string) *series {
	s := newSeries(name)
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if labels[key] != "" {
			s.labels[key] = labels[key]
			pairs = append(pairs, fmt.Sprintf("%s=%q", key, labels[key]))
		}
	}
	if pairs != nil || name == "" {
		s.heading += "{" + strings.Join(pairs, ", ") + "}"
	}
	return s
}

// label returns the first of some labels that the series has.
func (s *series) label(keys ...string) string {
	for _, key := range keys {
		if value := s.labels[key]; value != "" {
			return value
		}
	}
	return ""
}

func (s *series) calls(functions ...string) bool {
	return slices.ContainsFunc(s.functions, func(f string) bool { return slices.Contains(functions, f) })
}

// add appends a value that is given in a unit.
func (s *series) add(at int64, value float64, in unit) {
	if !slices.Contains(s.units, in) {
		s.units = append(s.units, in)
	}
	s.samples = append(s.samples, sample{at, in.convert(value)})
}

const headingWidth = 100

// headings quotes those of a few series.
func headings(all []*series) string {
	var list []string
	for _, s := range all {
		heading := s.heading
		// Of many labels, those that tell pods apart would be cut off.
		if len(heading) > headingWidth && s.pod() != "" {
			heading = fmt.Sprintf("%s{pod=%q, …}", s.name, s.pod())
		}
		list = append(list, heading)
	}
	return few(list)
}

func few(list []string) string {
	const most = 3
	var quoted []string
	for _, text := range list[:min(len(list), most)] {
		if letters := []rune(text); len(letters) > headingWidth {
			text = string(letters[:headingWidth]) + "…"
		}
		quoted = append(quoted, strings.ReplaceAll(strconv.Quote(text), `\"`, `"`))
	}
	if len(list) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(list)-most)
	}
	return strings.Join(quoted, ", ")
}
