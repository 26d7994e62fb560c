package usage

import (
	"math"
	"time"

	"github.com/miniplane/miniplane/internal/model/advice"
)

// Profile is a way to turn a history into a request.
type Profile string

const (
	// Default has upstream's numbers: a margin on the 90th percentile of a history that fades.
	Default Profile = "default"
	// Strict keeps CPU use under 95% of the request, and memory under the request, in over 99% of
	// the samples and windows that are kept.
	Strict Profile = "strict"
)

const (
	margin = 0.15
	// strictHeadroom is the share of its request that a container's CPU use should stay within.
	strictHeadroom = 0.95
	// unbounded is the upper bound while nothing is known.
	unbounded     = 1e14
	samplesPerDay = 24 * 60
)

// Estimate returns the CPU in millicores, and the memory in bytes, that a profile recommends.
func (h *History) Estimate(profile Profile) (cpu, memory advice.Range) {
	if profile == Strict {
		var kept span
		var cpuCounts, memoryCounts counts
		for _, s := range h.Slices {
			kept.join(s.span)
			cpuCounts.add(s.CPU)
			memoryCounts.add(s.Memory)
		}
		millicores := math.Ceil(cpuCounts.covering(cores) * 1000 / strictHeadroom)
		size := math.Ceil(memoryCounts.covering(bytes))
		return kept.widen(millicores, millicores, millicores), kept.widen(size, size, size)
	}
	padded := func(d *decaying, r bucketScale, unit float64) advice.Range {
		at := func(share float64) float64 {
			amount := math.Trunc(d.percentile(r, share) * unit)
			return amount + math.Trunc(amount*margin)
		}
		return h.span.widen(at(0.5), at(0.9), at(0.95))
	}
	return padded(&h.cpu, cores, 1000), padded(&h.memory, bytes, 1)
}

// widen moves the bounds apart, the further the less history there is.
func (s span) widen(lower, target, upper float64) advice.Range {
	confidence := min(float64(s.Last.Sub(s.First))/float64(24*time.Hour), float64(s.Count)/samplesPerDay)
	if confidence <= 0 {
		return advice.Range{Target: int64(target), Upper: unbounded}
	}
	return advice.Range{
		Lower:  int64(lower * math.Pow(1+0.001/confidence, -2)),
		Target: int64(target),
		Upper:  int64(min(upper*(1+1/confidence), unbounded)),
	}
}

type counts [buckets]int

func (c *counts) add(more map[int]int) {
	for bucket, count := range more {
		c[bucket] += count
	}
}

// covering returns the end of the first bucket that leaves under 1% of the values above it.
func (c *counts) covering(r bucketScale) float64 {
	var total, running int
	for _, count := range c {
		total += count
	}
	for bucket, count := range c {
		running += count
		if 100*running > 99*total {
			return r.end(bucket)
		}
	}
	return 0
}
