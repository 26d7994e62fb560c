package kernel

import (
	"iter"
	"math"
	"time"
)

// Forever is a wait without a timer.
const Forever = time.Duration(math.MaxInt64)

// maxWait is the longest wait that has a timer.
const maxWait = 100 * 365 * 24 * time.Hour

// A thread is a coroutine. It runs a process, and within that the children that it runs in the
// foreground, so that a sleeping script has one stack.
type thread struct {
	job *Job
	// top is the innermost process.
	top    *Proc
	next   func() (struct{}, bool)
	yield  func(struct{}) bool
	queued bool
	// killed counts the processes that must unwind.
	killed int
	// pocket holds the steps that it has earned at rest.
	pocket   *int
	timer    Timer
	timedOut bool
}

// unwind is the panic of a process that is killed.
type unwind struct{}

func (p *Proc) startThread(pocket *int) {
	t := &thread{job: p.job, pocket: pocket}
	t.timer = Timer{box: p.Box, fire: func() {
		t.timedOut = true
		t.wake()
	}}
	p.enter(t)
	t.next, _ = iter.Pull(func(yield func(struct{}) bool) {
		t.yield = yield
		p.run()
	})
	t.wake()
}

func (t *thread) resume() { t.next() }

func (t *thread) wake() {
	if k := t.job.kernel; !t.queued && t != k.current && t.top != nil {
		t.queued = true
		k.ready = append(k.ready, t)
	}
}

func (t *thread) unwindIfKilled() {
	if t.killed > 0 {
		panic(unwind{})
	}
}

// block gives way until the condition, which may be nil, or a signal wakes the thread, or the time has passed.
func (t *thread) block(on *Cond, timeout time.Duration) (woken bool) {
	t.unwindIfKilled()
	k, j := t.job.kernel, t.job
	if timeout < maxWait {
		j.rapid++
		if timeout >= tick {
			j.rapid = 0
		}
		t.timer.at = k.now.Add(timeout)
		k.timers.add(&t.timer, k.now, j.rapid > rapidWaits)
	}
	if on != nil {
		on.waiters = append(on.waiters, t)
		on.tellOutside()
	}
	t.timedOut = false
	t.yield(struct{}{})
	t.timer.Stop()
	if on != nil {
		on.waiters = without(on.waiters, t)
	}
	t.unwindIfKilled()
	return !t.timedOut
}

// Cond is something that processes wait for. The zero value works.
type Cond struct {
	waiters []*thread
	// outside, unless it is nil, is closed at the next Wake, or when a process begins to wait.
	outside chan struct{}
}

// Wake wakes all that wait.
func (c *Cond) Wake() {
	for _, t := range c.waiters {
		t.wake()
	}
	c.waiters = nil
	c.tellOutside()
}

func (c *Cond) tellOutside() {
	if c.outside != nil {
		close(c.outside)
		c.outside = nil
	}
}

// next returns a channel on which a goroutine that is no process can wait.
func (c *Cond) next() <-chan struct{} {
	if c.outside == nil {
		c.outside = make(chan struct{})
	}
	return c.outside
}

// Now returns the cluster's time.
func (p *Proc) Now() time.Time {
	p.job.exit.Worldly = true
	return p.job.kernel.now
}

// Sleep lets cluster time pass.
func (p *Proc) Sleep(d time.Duration) {
	p.waitUntil(nil, d, func() bool { return false })
}

// Yield lets the processes run that are ready to.
func (p *Proc) Yield() { p.thread.block(nil, 0) }

// Wait waits for a Wake, or for a signal that the process catches. It reports whether that came in time.
func (p *Proc) Wait(on *Cond, timeout time.Duration) (woken bool) {
	p.job.exit.Worldly = p.job.exit.Worldly || timeout != Forever
	woken = p.thread.block(on, timeout)
	if !woken && timeout >= restingSleep {
		p.rest(timeout)
	}
	p.Work(1) // only now, since it may suspend the process, which would miss the Wake
	return woken
}

// waitUntil reports whether something came to hold in time.
func (p *Proc) waitUntil(on *Cond, timeout time.Duration, holds func() bool) bool {
	k := p.job.kernel
	if timeout < maxWait {
		p.job.exit.Worldly = true
	}
	for start := k.now; !holds(); {
		left := timeout - k.now.Sub(start)
		if left <= 0 {
			if timeout >= restingSleep {
				p.rest(timeout)
			}
			return false
		}
		p.thread.block(on, left)
	}
	return true
}
