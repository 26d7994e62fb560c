package kernel

import (
	"container/heap"
	"time"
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

	heap  *timerHeap
	index int
}

// At calls f, as Post would, when the time has come. It is for the sake of a box.
func (k *Kernel) At(at time.Time, box *Box, f func()) *Timer {
	timer := &Timer{at: at, box: box, fire: f}
	k.timers.add(timer, k.now, false)
	return timer
}

// Stop cancels the call. A nil timer is stopped already.
func (t *Timer) Stop() {
	if t != nil && t.heap != nil {
		heap.Remove(t.heap, t.index)
	}
}

type timers struct {
	exact, rapid timerHeap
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
	heap.Push(timer.heap, timer)
}

func (t *timers) popDue(present time.Time) *Timer {
	first := &t.exact
	if len(t.exact) == 0 || len(t.rapid) > 0 && t.rapid[0].before(t.exact[0]) {
		first = &t.rapid
	}
	if len(*first) == 0 || (*first)[0].at.After(present) {
		return nil
	}
	return heap.Pop(first).(*Timer)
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

func (t *Timer) before(other *Timer) bool {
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

type timerHeap []*Timer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool { return h[i].before(h[j]) }

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *timerHeap) Push(x any) {
	timer := x.(*Timer)
	timer.index = len(*h)
	*h = append(*h, timer)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	timer := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	timer.heap = nil
	return timer
}
