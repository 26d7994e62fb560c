package history

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
)

// pointsOf merges demands into points that count from a start.
func pointsOf(demands []*demand, start int64) (all []miniplanev1.LoadPoint) {
	byTime := map[time.Duration]*miniplanev1.LoadPoint{}
	for _, d := range demands {
		for _, s := range thin(d.samples, maxSamples/len(demands)) {
			at := time.Duration(s.at-start) * time.Millisecond
			if byTime[at] == nil {
				byTime[at] = &miniplanev1.LoadPoint{At: metav1.Duration{Duration: at}}
			}
			set(byTime[at], d.target, s.value)
		}
	}
	for _, at := range slices.Sorted(maps.Keys(byTime)) {
		all = append(all, *byTime[at])
	}
	return all
}

func set(point *miniplanev1.LoadPoint, target string, value float64) {
	amount := resource.NewMilliQuantity(int64(math.Round(value*1000)), resource.DecimalSI)
	switch target {
	case cpu:
		point.CPU = amount
	case memory:
		point.Memory = resource.NewQuantity(int64(math.Round(value)), resource.BinarySI)
	default:
		if point.Metrics == nil {
			point.Metrics = map[string]resource.Quantity{}
		}
		point.Metrics[target] = *amount
	}
}

// thin cuts samples that are too many into stretches, and keeps the lowest and the highest of each:
// peaks are what an autoscaler is tested by.
func thin(samples []sample, most int) []sample {
	if len(samples) <= most {
		return samples
	}
	byValue := func(a, b sample) int { return cmp.Compare(a.value, b.value) }
	kept, stretches := []sample{samples[0]}, most/2-1
	for stretch := range slices.Chunk(samples, (len(samples)+stretches-1)/stretches) {
		kept = append(kept, slices.MinFunc(stretch, byValue), slices.MaxFunc(stretch, byValue))
	}
	return append(kept, samples[len(samples)-1])
}
