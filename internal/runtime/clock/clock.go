// Package clock keeps cluster time: the wall plus an offset, with timers that can be run early.
//
// Cluster time never goes back. Network deadlines, certificates, tokens and leader election do not
// belong here: they use the wall.
package clock

import (
	"sync"
	"time"

	"github.com/miniplane/miniplane/internal/runtime/heaps"
)

// Clock is one cluster's time. It runs with the wall until it is paused.
type Clock struct {
	// firing is held while timers run, so that Pause returns only between two timers.
	firing sync.Mutex

	mu      sync.Mutex
	base    time.Time // cluster time at since, without a monotonic reading
	since   time.Time // wall time, with a monotonic reading
	pauses  int
	timers  heaps.Heap[*Timer]
	created uint64
	alarm   *time.Timer
}

// New returns a running clock that is offset ahead of the wall.
func New(offset time.Duration) *Clock {
	wall := time.Now()
	return &Clock{base: wall.Round(0).Add(offset).UTC(), since: wall}
}

// NewPaused returns a clock that stands at the given time until it is advanced or resumed.
func NewPaused(at time.Time) *Clock {
	return &Clock{base: at.Round(0).UTC(), pauses: 1}
}

// Now returns the cluster's time.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now()
}

func (c *Clock) now() time.Time {
	if c.pauses > 0 {
		return c.base
	}
	return c.base.Add(time.Since(c.since))
}

// Since returns the cluster time that has passed since t.
func (c *Clock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// Offset returns how far the clock is ahead of the wall.
func (c *Clock) Offset() time.Duration { return c.Now().Sub(time.Now().Round(0)) }

// Pause stops the clock until a matching Resume. Pauses nest.
func (c *Clock) Pause() {
	c.firing.Lock()
	defer c.firing.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.base = c.now()
	c.pauses++
	c.arm()
}

// Paused reports whether the clock stands still.
func (c *Clock) Paused() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pauses > 0
}

// Resume undoes one Pause. The clock goes on from where it stands.
func (c *Clock) Resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pauses--
	if c.pauses == 0 {
		c.since = time.Now()
	}
	c.arm()
}

// Next returns the time of the earliest timer, if there is one.
func (c *Clock) Next() (time.Time, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.timers) == 0 {
		return time.Time{}, false
	}
	return c.timers[0].at, true
}

// AdvanceTo moves the clock to t, unless it is later already, and runs the timers that are due.
func (c *Clock) AdvanceTo(t time.Time) {
	c.mu.Lock()
	if t.After(c.now()) {
		c.base, c.since = t.Round(0).UTC(), time.Now()
	}
	c.mu.Unlock()
	c.fire(true)
}

// At calls f once the clock has reached t. Timers run one at a time, in the order of their times
// and then of their creation, so f must not block: as a rule it puts a key on a queue.
func (c *Clock) At(t time.Time, f func()) *Timer {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.created++
	timer := &Timer{clock: c, at: t, order: c.created, f: f}
	c.timers.Add(timer)
	if c.timers[0] == timer {
		c.arm()
	}
	return timer
}

// AfterFunc is At, counted from now.
func (c *Clock) AfterFunc(d time.Duration, f func()) *Timer { return c.At(c.Now().Add(d), f) }

func (c *Clock) fire(evenIfPaused bool) {
	c.firing.Lock()
	defer c.firing.Unlock()
	for timer := c.popDue(evenIfPaused); timer != nil; timer = c.popDue(evenIfPaused) {
		timer.f()
	}
}

func (c *Clock) popDue(evenIfPaused bool) *Timer {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.timers) == 0 || c.timers[0].at.After(c.now()) || c.pauses > 0 && !evenIfPaused {
		c.arm()
		return nil
	}
	return c.timers.TakeFirst()
}

// arm sets the one wall timer for the earliest cluster timer.
func (c *Clock) arm() {
	switch {
	case c.pauses > 0 || len(c.timers) == 0:
		if c.alarm != nil {
			c.alarm.Stop()
		}
	case c.alarm == nil:
		c.alarm = time.AfterFunc(c.timers[0].at.Sub(c.now()), func() { c.fire(false) })
	default:
		c.alarm.Reset(c.timers[0].at.Sub(c.now()))
	}
}
