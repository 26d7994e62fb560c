package history

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// choose returns the series for CPU, for memory and for each metric.
func (f *file) choose(columns map[string]string) (targets map[string][]*series, err error) {
	all := slices.DeleteFunc(slices.Clone(f.series), func(s *series) bool { return len(s.samples) == 0 })
	if len(all) == 0 {
		return nil, errors.New("it has no values")
	}
	if len(columns) == 0 {
		targets, err = f.byName(all)
	} else {
		targets, err = f.byPattern(all, columns)
	}
	if err != nil {
		return nil, err
	}
	if len(targets) > maxTargets {
		return nil, fmt.Errorf("it has %d metrics, more than the limit of %d: choose some with --column", len(targets), maxTargets)
	}
	for _, target := range slices.Sorted(maps.Keys(targets)) {
		if targets[target], err = f.countOnce(target, targets[target]); err != nil {
			return nil, err
		}
		for _, s := range targets[target] {
			if s.flaw != nil {
				return nil, s.flaw
			}
		}
	}
	return targets, nil
}

// byName gives each series to what its name says. Those of one name, with different labels, go together.
func (f *file) byName(all []*series) (map[string][]*series, error) {
	unnamed := append(namedAfterPods(all), slices.DeleteFunc(slices.Clone(all), func(s *series) bool { return metricName(s.name) != "" })...)
	if len(unnamed) == 0 && !slices.ContainsFunc(all, func(s *series) bool { return !saysOnly(s.name, summaryWords) || resourceOf(s.name) != "" }) {
		unnamed = all
	}
	if len(unnamed) > 0 {
		pattern := "*"
		if len(unnamed) < len(all) {
			pattern = "PATTERN"
		}
		return nil, fmt.Errorf("nothing says what is measured in %s: say so, as in --column 'cpu=%s' or 'memory=%[2]s', which sums the series that match", headings(unnamed), pattern)
	}
	targets, taken := map[string][]*series{}, map[string]bool{}
	for _, s := range all {
		target := cmp.Or(resourceOf(s.name), metricName(s.name))
		if others := targets[target]; others != nil && (others[0].name != s.name || taken[s.heading] || s.functions != nil) {
			return nil, fmt.Errorf("%s and %s could both be %s: choose one, as in --column '%[3]s=%s', or sum several with a * in that", headings(others[:1]), headings([]*series{s}), target, others[0].name)
		}
		targets[target], taken[s.heading] = append(targets[target], s), true
	}
	if targets[cpu] == nil && targets[memory] == nil {
		f.notes = append(f.notes, "no heading names the use of CPU or memory, so the Load has neither: if one is CPU, say --column 'cpu=HEADING'")
	}
	return targets, nil
}

// byPattern gives each target the series that the user has named for it.
func (f *file) byPattern(all []*series, columns map[string]string) (map[string][]*series, error) {
	targets, used := map[string][]*series{}, map[*series]bool{}
	for _, target := range slices.Sorted(maps.Keys(columns)) {
		pattern := columns[target]
		chosen := keep(all, func(s *series) bool {
			return strings.EqualFold(s.heading, pattern) || strings.EqualFold(s.name, pattern)
		})
		if chosen == nil {
			glob := regexp.MustCompile("(?is)^(" + strings.NewReplacer(`\*`, ".*", `\|`, "|").Replace(regexp.QuoteMeta(strings.ToValidUTF8(pattern, ""))) + ")$")
			chosen = keep(all, func(s *series) bool { return glob.MatchString(s.heading) || glob.MatchString(s.name) })
		}
		if chosen == nil {
			return nil, fmt.Errorf("it has no column %q, but %s", pattern, headings(all))
		}
		for _, s := range chosen {
			used[s] = true
		}
		targets[target] = chosen
	}
	f.leaveOut(all, "which no --column names", func(s *series) bool { return !used[s] })
	return targets, nil
}

func keep(all []*series, such func(*series) bool) (kept []*series) {
	for _, s := range all {
		if such(s) {
			kept = append(kept, s)
		}
	}
	return kept
}

// leaveOut returns the series but for some, and notes those. It leaves out none if that would be all.
func (f *file) leaveOut(all []*series, why string, such func(*series) bool) []*series {
	out := keep(all, such)
	if len(out) == 0 || len(out) == len(all) {
		return all
	}
	f.leftOut = append(f.leftOut, headings(out)+", "+why)
	return keep(all, func(s *series) bool { return !such(s) })
}
