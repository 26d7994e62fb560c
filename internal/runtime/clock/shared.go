package clock

import (
	"sync"
	"time"

	"k8s.io/utils/clock"
)

// Shared returns the clock as Kubernetes libraries take one.
func (c *Clock) Shared() clock.WithTickerAndDelayedExecution { return shared{c} }

type shared struct{ *Clock }

func (s shared) After(d time.Duration) <-chan time.Time { return s.NewTimer(d).C() }

func (s shared) Sleep(d time.Duration) { <-s.After(d) }

func (s shared) Tick(d time.Duration) <-chan time.Time { return s.NewTicker(d).C() }

func (s shared) NewTimer(d time.Duration) clock.Timer { return s.start(&alarm{}, d) }

func (s shared) AfterFunc(d time.Duration, f func()) clock.Timer { return s.start(&alarm{f: f}, d) }

func (s shared) NewTicker(d time.Duration) clock.Ticker {
	if d <= 0 {
		panic("non-positive interval for NewTicker")
	}
	return ticker{s.start(&alarm{period: d}, d)}
}

func (s shared) start(a *alarm, d time.Duration) *alarm {
	a.clock, a.c = s.Clock, make(chan time.Time, 1)
	a.Reset(d)
	return a
}

// alarm is a timer or a ticker in the manner of package time.
type alarm struct {
	clock  *Clock
	c      chan time.Time
	f      func()
	period time.Duration

	mu    sync.Mutex
	timer *Timer
}

func (a *alarm) C() <-chan time.Time { return a.c }

func (a *alarm) Stop() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	waiting := a.timer.Stop()
	a.timer = nil
	return waiting
}

func (a *alarm) Reset(d time.Duration) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	waiting := a.timer.Stop()
	if d > 0 {
		a.set(d)
	} else {
		a.timer = nil
		a.ring() // it is due even if the clock stands still
	}
	return waiting
}

func (a *alarm) set(d time.Duration) {
	var timer *Timer
	timer = a.clock.AfterFunc(d, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.timer != timer {
			return // stopped or reset as it fired
		}
		a.ring()
		if a.period > 0 {
			a.set(a.period)
		}
	})
	a.timer = timer
}

func (a *alarm) ring() {
	if a.f != nil {
		go a.f()
		return
	}
	select {
	case a.c <- a.clock.Now():
	default:
	}
}

type ticker struct{ *alarm }

func (t ticker) Stop() { t.alarm.Stop() }
