package usage

import (
	"math"
	"time"

	"github.com/miniplane/miniplane/internal/model/advice"
)

// Profile is a way to turn a history into a request.
type Profile string

const (
	// Default has upstream's numbers: a margin on a percentile of a history that fades.
	Default Profile = "default"
	// Strict keeps CPU use under 95% of the request, and memory under the request, in over 99% of
	// the samples and windows that are kept.
	Strict Profile = "strict"
)

const (
	// strictHeadroom is the share of its request that a container's CPU use should stay within.
	strictHeadroom = 0.95
	// unbounded is the upper bound while nothing is known.
	unbounded = 1e14
)

// Tuning says how a history is turned into a request.
type Tuning struct {
	CPU, Memory ResourceTuning
	// Margin is the share that the default profile adds to each percentile.
	Margin float64
}

// ResourceTuning is the part of a Tuning that is for one resource.
type ResourceTuning struct {
	// The default profile's percentiles, as shares.
	Lower, Target, Upper float64
	// ConfidenceInterval is the history after which the upper bound is down to twice its percentile.
	ConfidenceInterval time.Duration
}

// Estimate returns the CPU in millicores, and the memory in bytes, that a profile recommends.
func (h *History) Estimate(profile Profile, t Tuning) (cpu, memory advice.Range) {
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
		return kept.widen(t.CPU, millicores, millicores, millicores), kept.widen(t.Memory, size, size, size)
	}
	padded := func(d *decaying, r bucketScale, unit float64, of ResourceTuning) advice.Range {
		at := func(share float64) float64 {
			amount := math.Trunc(d.percentile(r, share) * unit)
			return min(amount+math.Trunc(amount*t.Margin), unbounded)
		}
		return h.span.widen(of, at(of.Lower), at(of.Target), at(of.Upper))
	}
	return padded(&h.cpu, cores, 1000, t.CPU), padded(&h.memory, bytes, 1, t.Memory)
}

// widen moves the bounds apart, the further the less history there is.
func (s span) widen(t ResourceTuning, lower, target, upper float64) advice.Range {
	confidence := min(float64(s.Last.Sub(s.First))/float64(t.ConfidenceInterval), float64(s.Count)/t.ConfidenceInterval.Minutes())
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
