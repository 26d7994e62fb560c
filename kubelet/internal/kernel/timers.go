package kernel

import (
	"time"

	"github.com/miniplane/miniplane/internal/runtime/heaps"
)

// Each moment at which the kernel wants a turn costs a skip one step. So a job that has waited for less than
// a tick rapidWaits times in a row gets its turns only at ticks, where it catches up on what has fallen due.
// The phase keeps those apart from the controllers' ticks, which they would race.
const (
	tick       = 500 * time.Millisecond
	tickPhase  = 137 * time.Microsecond
	rapidWaits = 100
)

// Timer is a call that waits for a moment of cluster time.
type Timer struct {
	at time.Time
	// Timers of one moment fire in the order of their containers' names, and then of their creation.
	box   *Box
	order uint64
	fire  func()

	heap *heaps.Heap[*Timer]
	heaps.Place
}

// At calls f, as Post would, when the time has come. It is for the sake of a box.
func (k *Kernel) At(at time.Time, box *Box, f func()) *Timer {
	timer := &Timer{at: at, box: box, fire: f}
	k.timers.add(timer, k.now, false)
	return timer
}

// Stop cancels the call. A nil timer is stopped already.
func (t *Timer) Stop() {
	if t != nil && t.InHeap() {
		t.heap.Remove(t)
	}
}

type timers struct {
	exact, rapid heaps.Heap[*Timer]
	created      uint64
}

func (t *timers) add(timer *Timer, now time.Time, rapid bool) {
	t.created++
	timer.order, timer.heap = t.created, &t.exact
	if rapid {
		timer.heap = &t.rapid
	}
	if timer.at.Before(now) {
		timer.at = now
	}
	timer.heap.Add(timer)
}

func (t *timers) popDue(present time.Time) *Timer {
	first := &t.exact
	if len(t.exact) == 0 || len(t.rapid) > 0 && t.rapid[0].Before(t.exact[0]) {
		first = &t.rapid
	}
	if len(*first) == 0 || (*first)[0].at.After(present) {
		return nil
	}
	return first.TakeFirst()
}

// until returns the time to the next turn, or 0 if none is needed.
func (t *timers) until(now time.Time) time.Duration {
	var next time.Time
	if len(t.rapid) > 0 {
		next = t.rapid[0].at.Truncate(tick).Add(tick + tickPhase)
	}
	if len(t.exact) > 0 && (next.IsZero() || t.exact[0].at.Before(next)) {
		next = t.exact[0].at
	}
	if next.IsZero() {
		return 0
	}
	return max(next.Sub(now), time.Nanosecond)
}

// Before reports whether the timer fires before another.
func (t *Timer) Before(other *Timer) bool {
	switch a, b := t.box, other.box; {
	case !t.at.Equal(other.at):
		return t.at.Before(other.at)
	case a.Pod.Namespace != b.Pod.Namespace:
		return a.Pod.Namespace < b.Pod.Namespace
	case a.Pod.Name != b.Pod.Name:
		return a.Pod.Name < b.Pod.Name
	}
	return t.order < other.order
}
