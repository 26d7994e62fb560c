package ui

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
	"github.com/miniplane/miniplane/internal/model/behaviour"
)

const (
	// mostLoads is how many lines can be told apart. More are added up.
	mostLoads = 8
	// mostTurns is how many of the Loads' turns are drawn exactly. With more, so many even samples are.
	mostTurns = 1500
)

// demand draws what Loads asked for, each version for the time that it held: a figure for each amount that one states.
func demand(loads map[mirror.ID][]stretch, start, end time.Time) (figures []figure, notes []string) {
	lines := map[string][][]stretch{}
	for id, versions := range loads {
		name := strings.TrimPrefix(id.Namespace+"/"+id.Name, "default/")
		if len(loads) > mostLoads {
			name = fmt.Sprintf("%d Loads together", len(loads))
		}
		lines[name] = append(lines[name], versions)
	}
	times, exact := turns(loads, start, end)
	if !exact {
		notes = append(notes, fmt.Sprintf("The load is sampled at %d times, and may peak between them.", mostTurns))
	}
	byTitle := map[string][]series{}
	for _, name := range slices.Sorted(maps.Keys(lines)) {
		for title, points := range amounts(lines[name], times) {
			byTitle[title] = append(byTitle[title], series{Name: name, Points: points, Smooth: true})
		}
	}
	figures = []figure{}
	for _, title := range slices.Sorted(maps.Keys(byTitle)) {
		figures = append(figures, figure{title, byTitle[title], seconds(start), seconds(end)})
	}
	return figures, append([]string{}, notes...)
}

// amounts adds up Loads at each of the times from when the first is known.
func amounts(loads [][]stretch, times []time.Time) map[string][][2]float64 {
	var sums []map[string]float64
	stated := map[string]bool{}
	for _, at := range times {
		sum, known := map[string]float64{}, false
		for _, versions := range loads {
			known = known || !at.Before(versions[0].from)
			load := heldAt(versions, at, times[len(times)-1])
			if load == nil {
				continue
			}
			d := behaviour.DemandOf(load, at)
			sum["Load, in CPUs"] += d.CPU
			sum["Load, in GiB of memory"] += d.Memory / (1 << 30)
			for metric, value := range d.Metrics {
				sum["Load, in "+metric] += value
			}
		}
		for title, value := range sum {
			stated[title] = stated[title] || value != 0
		}
		if known {
			sums = append(sums, sum)
		}
	}
	if !slices.Contains(slices.Collect(maps.Values(stated)), true) {
		stated["Load, in CPUs"] = len(sums) > 0
	}
	points := map[string][][2]float64{}
	for title, drawn := range stated {
		for i, sum := range sums {
			if drawn {
				points[title] = append(points[title], [2]float64{seconds(times[len(times)-len(sums)+i]), sum[title]})
			}
		}
	}
	return points
}

func heldAt(versions []stretch, at, end time.Time) *miniplanev1.Load {
	for _, v := range slices.Backward(versions) {
		if !at.Before(v.from) {
			if at.Before(v.to) || v.to.Equal(end) {
				return mirror.Source[*miniplanev1.Load](v.Object)
			}
			break
		}
	}
	return nil
}

// turns returns the times between which each Load runs straight, with the moment before each, as it may jump.
func turns(loads map[mirror.ID][]stretch, start, end time.Time) (times []time.Time, exact bool) {
	all := map[int64]bool{start.UnixNano(): true, end.UnixNano(): true}
	add := func(t time.Time) {
		if t.After(start) && !t.After(end) {
			all[t.UnixNano()], all[t.UnixNano()-1] = true, true
		}
	}
	for _, versions := range loads {
		for _, v := range versions {
			add(v.to)
			load := mirror.Source[*miniplanev1.Load](v.Object)
			at, turning := v.from, load != nil
			if at.Before(start) {
				at = start
			}
			for ; turning && !at.After(v.to) && len(all) <= 2*mostTurns; at, turning = behaviour.NextPoint(load, at) {
				add(at)
			}
		}
	}
	if len(all) > 2*mostTurns {
		for i := range mostTurns {
			times = append(times, start.Add(end.Sub(start)/mostTurns*time.Duration(i)))
		}
		return append(times, end), false
	}
	for _, nanoseconds := range slices.Sorted(maps.Keys(all)) {
		times = append(times, time.Unix(0, nanoseconds))
	}
	return times, true
}
