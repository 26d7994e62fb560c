// Package kernel runs the processes of a kubelet's containers: one at a time, on cluster time, and in
// an order that repeats. So all scripts together use at most one core.
//
// A program is a Go function that blocks only through its [Proc]. It starts no goroutine and reads no
// clock. A process that is killed unwinds by a panic, so a program cleans up with defer and never recovers.
//
// Unless it says otherwise, a method is for a process, or for a function given to Do or Post.
package kernel

import (
	"context"
	"sync"
	"time"

	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/internal/runtime/seed"
)

// After stepsPerTurn, or longestTurn of the wall's time, the kernel lets go of its lock, and shows a skip that
// it moves. Where that falls changes nothing for a process.
const (
	stepsPerTurn = 500_000
	longestTurn  = 500 * time.Millisecond
)

// Kernel holds the processes of one kubelet.
type Kernel struct {
	clock *clock.Clock
	seed  seed.Seed
	wake  func(after time.Duration)

	inbox  sync.Mutex
	posted []func()

	mu      sync.Mutex
	now     time.Time
	current *thread
	ready   []*thread
	timers  timers
	jobs    map[*Job]struct{}
	// steps counts the work of this turn, busy the jobs that wait for CPU, and held the memory of all.
	steps, busy, held int
}

// New returns a kernel that calls wake when it wants a Turn, at once or after some cluster time.
func New(c *clock.Clock, s seed.Seed, wake func(after time.Duration)) *Kernel {
	return &Kernel{clock: c, seed: s, wake: wake, jobs: map[*Job]struct{}{}}
}

// Register returns a kernel that is a task of a runner, and whose processes end with it.
func Register(r *runner.Runner) *Kernel {
	var task *runner.Task
	k := New(r.Clock, r.Seed, func(after time.Duration) { task.WakeAfter(after) })
	task = r.Task(func(context.Context) (time.Duration, error) { return k.Turn(), nil })
	r.Serve(func(ctx context.Context) error {
		<-ctx.Done()
		k.Close()
		return nil
	})
	return k
}

// Post has f called at the kernel's next turn. Any goroutine may call it, and it does not block.
func (k *Kernel) Post(f func()) {
	k.inbox.Lock()
	k.posted = append(k.posted, f)
	k.inbox.Unlock()
	k.wake(0)
}

// Do calls f, and then runs what that has woken. It is for any goroutine but a process.
func (k *Kernel) Do(f func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.run()
	f()
	if again := k.run(); again > 0 {
		k.wake(again)
	}
}

// Turn runs what is due, and returns the cluster time until more is, or 0. It is for any goroutine but a process.
func (k *Kernel) Turn() (again time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.run()
}

// Close ends every process, and tells nobody. It is for any goroutine but a process.
func (k *Kernel) Close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.inbox.Lock()
	k.posted = nil
	k.inbox.Unlock()
	for job := range k.jobs {
		job.Done = nil
		job.Kill()
	}
	for len(k.ready) > 0 {
		k.dispatch()
	}
}

// Now returns the time at which processes run. It is behind the clock while the kernel catches up.
func (k *Kernel) Now() time.Time { return k.now }

func (k *Kernel) run() (again time.Duration) {
	present, began := k.clock.Now(), time.Now()
	for k.steps = 0; k.steps < stepsPerTurn && time.Since(began) < longestTurn; k.steps++ {
		if len(k.ready) > 0 {
			k.dispatch()
			continue
		}
		if timer := k.timers.popDue(present); timer != nil {
			k.now = timer.at
			timer.fire()
			continue
		}
		k.now = present
		if !k.readInbox() {
			return k.timers.until(k.clock.Now())
		}
	}
	k.wake(0)
	return 0
}

func (k *Kernel) readInbox() (hadMail bool) {
	k.inbox.Lock()
	posted := k.posted
	k.posted = nil
	k.inbox.Unlock()
	for _, f := range posted {
		f()
	}
	return len(posted) > 0
}

func (k *Kernel) dispatch() {
	t := k.ready[0]
	k.ready[0] = nil
	k.ready = k.ready[1:]
	t.queued = false
	t.job.refill()
	k.current = t
	t.resume()
	k.current = nil
}
