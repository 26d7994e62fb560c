package behaviour

import (
	"maps"
	"slices"
	"sort"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
)

// Demand is what a Load asks for at one moment, in cores, bytes and the metrics' own units.
type Demand struct {
	CPU, Memory float64
	Metrics     map[string]float64
}

// DemandOf returns a Load's demand. Each amount follows the points that state it: straight lines
// between them, the first one's value before them and the last one's after.
func DemandOf(load *miniplanev1.Load, now time.Time) Demand {
	elapsed, points := elapsedIn(load, now), load.Spec.Points
	demand := Demand{
		CPU:     follow(points, elapsed, func(p *miniplanev1.LoadPoint) *resource.Quantity { return p.CPU }),
		Memory:  follow(points, elapsed, func(p *miniplanev1.LoadPoint) *resource.Quantity { return p.Memory }),
		Metrics: map[string]float64{},
	}
	for _, name := range MetricNames(load) {
		demand.Metrics[name] = follow(points, elapsed, func(p *miniplanev1.LoadPoint) *resource.Quantity {
			if value, ok := p.Metrics[name]; ok {
				return &value
			}
			return nil
		})
	}
	return demand
}

// NextPoint returns when a Load's demand next changes its course, if it does.
func NextPoint(load *miniplanev1.Load, now time.Time) (time.Time, bool) {
	elapsed, points := elapsedIn(load, now), load.Spec.Points
	if next := firstAfter(points, elapsed); next < len(points) {
		return now.Add(points[next].At.Duration - elapsed), true
	}
	if period := load.Spec.RepeatEvery; period != nil && period.Duration > 0 {
		return now.Add(period.Duration - elapsed), true
	}
	return time.Time{}, false
}

// Forever is a time that no cluster reaches.
var Forever = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

// SteadyUntil returns how long a Load's demand, which is d now, stays so at least.
func (d Demand) SteadyUntil(load *miniplanev1.Load, now time.Time) time.Time {
	next, turns := NextPoint(load, now)
	if !turns {
		return Forever
	}
	if then := DemandOf(load, next.Add(-1)); then.CPU == d.CPU && then.Memory == d.Memory && maps.Equal(then.Metrics, d.Metrics) {
		return next
	}
	return now
}

func elapsedIn(load *miniplanev1.Load, now time.Time) time.Duration {
	elapsed := max(now.Sub(load.CreationTimestamp.Time), 0)
	if period := load.Spec.RepeatEvery; period != nil && period.Duration > 0 {
		elapsed %= period.Duration
	}
	return elapsed
}

func firstAfter(points []miniplanev1.LoadPoint, elapsed time.Duration) int {
	return sort.Search(len(points), func(i int) bool { return points[i].At.Duration > elapsed })
}

// MetricNames returns the sorted names of a Load's metrics.
func MetricNames(load *miniplanev1.Load) []string {
	var names []string
	for _, point := range load.Spec.Points {
		for name := range point.Metrics {
			if at, found := slices.BinarySearch(names, name); !found {
				names = slices.Insert(names, at, name)
			}
		}
	}
	return names
}

func follow(points []miniplanev1.LoadPoint, elapsed time.Duration, amount func(*miniplanev1.LoadPoint) *resource.Quantity) float64 {
	after := firstAfter(points, elapsed)
	before := after - 1
	for before >= 0 && amount(&points[before]) == nil {
		before--
	}
	for after < len(points) && amount(&points[after]) == nil {
		after++
	}
	value := func(i int) float64 { return amount(&points[i]).AsApproximateFloat64() }
	switch {
	case before < 0 && after == len(points):
		return 0
	case before < 0:
		return value(after)
	case after == len(points):
		return value(before)
	}
	from, to := points[before].At.Duration, points[after].At.Duration
	return value(before) + (value(after)-value(before))*float64(elapsed-from)/float64(to-from)
}
