package clock

import (
	"time"

	"github.com/miniplane/miniplane/internal/runtime/heaps"
)

// Timer is a call that waits for a moment of cluster time.
type Timer struct {
	clock *Clock
	at    time.Time
	order uint64
	f     func()
	heaps.Place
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
	if !t.InHeap() {
		return false
	}
	t.clock.timers.Remove(t)
	if len(t.clock.timers) == 0 {
		t.clock.arm()
	}
	return true
}

// Before reports whether the timer fires before another.
func (t *Timer) Before(other *Timer) bool {
	if order := t.at.Compare(other.at); order != 0 {
		return order < 0
	}
	return t.order < other.order
}
