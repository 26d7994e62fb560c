package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/miniplane/miniplane/internal/runtime/phrase"
	"github.com/miniplane/miniplane/sim/internal/play"
)

func isDown(h play.Health) bool   { return len(h.Down) > 0 }
func isUnwell(h play.Health) bool { return h.Worst != nil }
func isShort(h play.Health) bool  { return isUnwell(h) && !isDown(h) }

func share(all []play.Health, picks func(play.Health) bool) string {
	return fmt.Sprintf("%d of %d", len(those(all, picks)), len(all))
}

// A fate is a health in words.
type fate struct {
	// Class is "down", "short" or empty.
	Class, What, Detail string
}

func fateOf(h play.Health) fate {
	switch {
	case h.NeverUp:
		return fate{"down", "never up", fmt.Sprintf("0 of %d from %s", h.Worst.Wanted, clock(h.Down[0].From))}
	case isDown(h):
		return fate{"down", "down for " + clock(h.Down.Seconds()), "first at " + clock(h.Down[0].From)}
	case isShort(h):
		return fate{"short", "short for " + clock(h.Short.Seconds()), fmt.Sprintf("at worst %d of %d", h.Worst.Serving, h.Worst.Wanted)}
	case h.Most == 0:
		return fate{"", "empty", "asked for none"}
	case h.Least < h.Most:
		return fate{"", "whole", fmt.Sprintf("with %d to %d", h.Least, h.Most)}
	}
	return fate{"", "whole", "with " + strconv.Itoa(h.Most)}
}

// writeUnwell lists for a terminal the workloads of a run that were down or short.
func writeUnwell(w io.Writer, r *play.Result) {
	const most = 10
	unwell := those(r.Workloads, isUnwell)
	if len(unwell) > 0 {
		fmt.Fprintf(w, "\nDown or short in %s\n", r.Name)
	}
	for _, h := range unwell[:min(len(unwell), most)] {
		f := fateOf(h)
		fmt.Fprintf(w, "  %s\t%s, %s\n", phrase.Printable(h.Name), f.What, f.Detail)
	}
	if len(unwell) > most {
		fmt.Fprintln(w, "  "+andMore(len(unwell)-most))
	}
}

// A member is a workload or a node group, in all runs.
type member struct {
	// Health is its worst.
	play.Health
	// Runs has nil for each run that lacks it.
	Runs []*memberInRun
}

type memberInRun struct {
	play.Health
	Fate     fate
	Duration float64
}

func workloadsOf(results []*play.Result) []*member {
	return membersOf(results, func(r *play.Result) []play.Health { return r.Workloads })
}

func groupsOf(results []*play.Result) []*member {
	return membersOf(results, func(r *play.Result) []play.Health { return r.Groups })
}

// membersOf returns the worst first.
func membersOf(results []*play.Result, of func(*play.Result) []play.Health) []*member {
	byName := map[string]*member{}
	for i, r := range results {
		for _, h := range of(r) {
			m := byName[h.Name]
			if m == nil {
				m = &member{h, make([]*memberInRun, len(results))}
				byName[h.Name] = m
			} else if play.WorseFirst(h, m.Health) < 0 {
				m.Health = h
			}
			m.Runs[i] = &memberInRun{h, fateOf(h), r.Duration}
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *member) int { return play.WorseFirst(a.Health, b.Health) })
}

func namesIn(members []*member) (names []string) {
	for _, m := range members {
		names = append(names, m.Name)
	}
	return names
}

// tally says how many of some members were down or short.
func tally(members []*member) string {
	count := func(picks func(play.Health) bool) int {
		return len(those(members, func(m *member) bool { return picks(m.Health) }))
	}
	if count(isUnwell) == 0 {
		return "none down or short"
	}
	return fmt.Sprintf("%d down, %d short", count(isDown), count(isShort))
}
