package clock

import (
	"slices"
	"testing"
	"time"
)

var noon = time.Date(2025, 1, 1, 12, 0, 0, 0, time.UTC)

func TestTimersRunInOrderOfTimeAndThenOfCreation(t *testing.T) {
	c, ran := NewPaused(noon), []string{}
	note := func(name string) func() { return func() { ran = append(ran, name) } }
	c.AfterFunc(2*time.Second, note("second"))
	c.AfterFunc(2*time.Second, note("third"))
	c.AfterFunc(time.Second, note("first"))
	c.AfterFunc(3*time.Second, note("too late"))
	if !c.AfterFunc(time.Second, note("stopped")).Stop() {
		t.Error("a waiting timer was not stopped")
	}
	c.AdvanceTo(noon.Add(2 * time.Second))
	if next, _ := c.Next(); !slices.Equal(ran, []string{"first", "second", "third"}) || !next.Equal(noon.Add(3*time.Second)) {
		t.Errorf("ran %v, and the next is at %v", ran, next)
	}
}

func TestTheClockNeverGoesBack(t *testing.T) {
	c := NewPaused(noon)
	c.AdvanceTo(noon.Add(-time.Hour))
	if !c.Now().Equal(noon) {
		t.Errorf("it is %v", c.Now())
	}
	c.Resume()
	if c.Now().Before(noon) || c.Since(noon) > time.Hour {
		t.Errorf("resumed, it is %v", c.Now())
	}
}

func TestARunningClockFiresItsTimersByItself(t *testing.T) {
	c, fired := New(time.Hour), make(chan time.Time)
	due := c.Now().Add(time.Millisecond)
	c.At(due, func() { fired <- c.Now() })
	if at := <-fired; at.Before(due) || c.Offset() < 59*time.Minute {
		t.Errorf("fired at %v for %v, with the offset %v", at, due, c.Offset())
	}
}

func TestPausesNest(t *testing.T) {
	c := NewPaused(noon)
	c.Pause()
	c.Resume()
	if !c.Now().Equal(noon) {
		t.Errorf("the clock runs: it is %v", c.Now())
	}
}
