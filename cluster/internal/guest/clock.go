package guest

import (
	"reflect"
	"runtime"
	"sync"
	"time"

	utilclock "k8s.io/utils/clock"

	"github.com/miniplane/miniplane/internal/runtime/clock"
)

// Clock returns the cluster's clock as Kubernetes libraries take one. What its timers set going is work.
func (g *Guests) Clock() utilclock.WithTickerAndDelayedExecution { return shared{g} }

// Of returns the guests whose Clock this is. It is how package clustertest finds those of a cluster.
func Of(c utilclock.Clock) *Guests { return c.(shared).g }

type shared struct{ g *Guests }

func (s shared) Now() time.Time { return s.g.clock.Now() }

func (s shared) Since(t time.Time) time.Duration { return s.g.clock.Since(t) }

func (s shared) After(d time.Duration) <-chan time.Time {
	return s.start(&alarm{reader: reader{goroutine: currentGoroutine()}}, d).c
}

func (s shared) Tick(d time.Duration) <-chan time.Time { return s.NewTicker(d).C() }

// Sleep puts the caller's work aside, or a reconcile that sleeps would keep the clock from moving.
func (s shared) Sleep(d time.Duration) {
	if d <= 0 {
		return
	}
	g, sleeper, over := s.g, currentGoroutine(), make(chan struct{})
	unlock := g.lock()
	g.asleep[sleeper] = true
	g.clock.AfterFunc(d, func() {
		defer g.lock()()
		delete(g.asleep, sleeper)
		close(over)
		g.wake(reader{goroutine: sleeper})
	})
	unlock()
	<-over
}

func (s shared) NewTimer(d time.Duration) utilclock.Timer { return s.start(s.unread(0), d) }

func (s shared) AfterFunc(d time.Duration, f func()) utilclock.Timer { return s.start(&alarm{f: f}, d) }

func (s shared) NewTicker(d time.Duration) utilclock.Ticker {
	if d <= 0 {
		panic("non-positive interval for NewTicker")
	}
	return ticker{s.start(s.unread(d), d)}
}

// unread returns an alarm whose channel nobody has asked for yet. As a rule its maker, or a goroutine
// that it starts, is about to.
func (shared) unread(period time.Duration) *alarm {
	return &alarm{period: period, reader: reader{goroutine: currentGoroutine(), orChild: true}}
}

func (s shared) start(a *alarm, d time.Duration) *alarm {
	a.g, a.c = s.g, make(chan time.Time, 1)
	a.Reset(d)
	return a
}

// alarm is a timer or a ticker in the manner of package time.
type alarm struct {
	g      *Guests
	c      chan time.Time
	f      func()
	period time.Duration

	mu    sync.Mutex
	timer *clock.Timer
	// reader is who takes from the channel, as far as is known.
	reader reader
}

func (a *alarm) C() <-chan time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reader = reader{goroutine: currentGoroutine()}
	return a.c
}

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
	var timer *clock.Timer
	timer = a.g.clock.AfterFunc(d, func() {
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
		a.g.call(a.f)
		return
	}
	defer a.g.lock()()
	select {
	case a.c <- a.g.clock.Now():
		a.g.wake(a.reader)
	default:
	}
}

// call runs a timer's callback, as work.
func (g *Guests) call(f func()) {
	defer g.lock()()
	t := g.begin("a callback of the cluster's clock has not returned: " + runtime.FuncForPC(reflect.ValueOf(f).Pointer()).Name())
	go func() {
		defer g.end(t)
		unlock := g.lock()
		t.worker = currentGoroutine()
		unlock()
		f()
	}()
}

type ticker struct{ *alarm }

func (t ticker) Stop() { t.alarm.Stop() }
