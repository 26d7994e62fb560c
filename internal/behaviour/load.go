package behaviour

import (
	"slices"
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
	elapsed := max(now.Sub(load.CreationTimestamp.Time), 0)
	if period := load.Spec.RepeatEvery; period != nil && period.Duration > 0 {
		elapsed %= period.Duration
	}
	points := load.Spec.Points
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
	var from *miniplanev1.LoadPoint
	for i := range points {
		to := &points[i]
		switch {
		case amount(to) == nil:
		case to.At.Duration <= elapsed:
			from = to
		case from == nil:
			return amount(to).AsApproximateFloat64()
		default:
			low, high := amount(from).AsApproximateFloat64(), amount(to).AsApproximateFloat64()
			return low + (high-low)*float64(elapsed-from.At.Duration)/float64(to.At.Duration-from.At.Duration)
		}
	}
	if from == nil {
		return 0
	}
	return amount(from).AsApproximateFloat64()
}
