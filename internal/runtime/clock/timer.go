package clock

import (
	"container/heap"
	"time"
)

// Timer is a call that waits for a moment of cluster time.
type Timer struct {
	clock *Clock
	at    time.Time
	order uint64
	f     func()
	index int // in the heap; -1 once it has fired or was stopped
}

// When returns the time that the timer was set for.
func (t *Timer) When() time.Time { return t.at }

// Stop cancels the call, and reports whether it was still waiting. A nil timer is stopped already.
func (t *Timer) Stop() bool {
	if t == nil {
		return false
	}
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	if t.index < 0 {
		return false
	}
	heap.Remove(&t.clock.timers, t.index)
	if len(t.clock.timers) == 0 {
		t.clock.arm()
	}
	return true
}

type timerHeap []*Timer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	if order := h[i].at.Compare(h[j].at); order != 0 {
		return order < 0
	}
	return h[i].order < h[j].order
}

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
	timer.index = -1
	return timer
}
