package network

import (
	"slices"
	"sync"
	"time"
)

const (
	// usualCost is the CPU time of a request, unless a profile gives another.
	usualCost = time.Millisecond
	// window is the time over which usage is averaged, as by a metrics server.
	window = 15 * time.Second
	// burst is the period of the CPU limit, within which a request runs at full speed while there is quota left.
	burst = 100 * time.Millisecond
	// maxBacklog is the work that a server takes on. A request beyond it waits as long, and costs nothing.
	maxBacklog = 5 * time.Minute
)

// Requests is the CPU that a container spends on serving. The zero value has served nothing.
type Requests struct {
	// statusReads counts the statuses that stand in which its own script has read. It is under the kernel's lock.
	statusReads int

	mu sync.Mutex
	// paidUntil is when the container's limit will have allowed all the work so far.
	paidUntil time.Time
	spans     []span
}

// A span is CPU time that was spent evenly between two moments.
type span struct {
	start, end time.Time
	cpu        time.Duration
}

// serve counts a request, and returns how long it takes. A request uses at most one core, and all
// together at most the limit, unless that is 0.
func (r *Requests) serve(now time.Time, cpu time.Duration, limitMilliCPU int64) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	takes := cpu
	if limitMilliCPU > 0 {
		backlog := max(r.paidUntil.Sub(now), 0)
		if backlog > maxBacklog {
			return backlog
		}
		backlog += time.Duration(min(float64(cpu)*1000/float64(limitMilliCPU), float64(24*time.Hour)))
		r.paidUntil = now.Add(backlog)
		takes = max(cpu, backlog-burst)
	}
	r.add(span{now, now.Add(takes), cpu})
	return takes
}

// advance lets the limit allow as much as it would in a time that has not passed on the clock.
func (r *Requests) advance(d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.paidUntil = r.paidUntil.Add(-d)
}

// add merges what starts and ends in the same seconds, so that the spans stay few.
func (r *Requests) add(s span) {
	if last := len(r.spans) - 1; last >= 0 && r.spans[last].start.Unix() == s.start.Unix() && r.spans[last].end.Unix() == s.end.Unix() {
		merged := &r.spans[last]
		merged.cpu += s.cpu
		if s.end.After(merged.end) {
			merged.end = s.end
		}
		return
	}
	r.spans = append(slices.DeleteFunc(r.spans, func(old span) bool { return s.start.Sub(old.end) > window }), s)
}

// MilliCPU returns what serving has cost of late.
func (r *Requests) MilliCPU(now time.Time) int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	var cpu float64
	for _, s := range r.spans {
		length := s.end.Sub(s.start)
		within := min(length, now.Sub(s.start)) - max(now.Add(-window).Sub(s.start), 0)
		if within > 0 {
			cpu += float64(s.cpu) * float64(within) / float64(length)
		}
	}
	return int64(cpu * 1000 / float64(window))
}
