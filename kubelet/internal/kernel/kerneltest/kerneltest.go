// Package kerneltest runs programs for tests, on a clock that jumps.
package kerneltest

import (
	"strings"
	"testing"
	"time"

	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// Epoch is when a Machine starts.
var Epoch = time.Date(2030, time.January, 2, 3, 4, 5, 0, time.UTC)

// Machine is a kernel with its clock.
type Machine struct {
	*kernel.Kernel
	Clock *clock.Clock
	// Turns counts the moments at which it has run.
	Turns int

	wantsTurn bool
}

// New returns a machine whose processes end with the test.
func New(t testing.TB) *Machine {
	m := &Machine{Clock: clock.NewPaused(Epoch)}
	m.Kernel = kernel.New(m.Clock, 1, func(after time.Duration) { m.wantsTurn = m.wantsTurn || after == 0 })
	t.Cleanup(m.Close)
	return m
}

// Skip lets cluster time pass.
func (m *Machine) Skip(d time.Duration) {
	end := m.Clock.Now().Add(d)
	m.runUntil(end, func() bool { return false })
	m.Clock.AdvanceTo(end)
	m.runUntil(end, func() bool { return false })
}

func (m *Machine) runUntil(end time.Time, done func() bool) {
	for {
		m.wantsTurn = false
		again := m.Turn()
		if m.wantsTurn {
			continue
		}
		next := m.Clock.Now().Add(again)
		if again == 0 || next.After(end) || done() {
			return
		}
		m.Turns++
		m.Clock.AdvanceTo(next)
	}
}

// Result is what has become of a job.
type Result struct {
	kernel.Exit
	Exited bool
	// Took is the cluster time from its start to its exit.
	Took           time.Duration
	Stdout, Stderr Output
}

// Output keeps the first megabyte that is written to it.
type Output struct {
	strings.Builder
	kernel *kernel.Kernel
}

func (o *Output) Write(data []byte) (int, error) {
	if o.Len() < 1<<20 {
		o.Builder.Write(data)
	}
	o.kernel.Current().Work(1 + len(data)/kernel.BytesPerStep)
	return len(data), nil
}

// WriteString is Write.
func (o *Output) WriteString(text string) (int, error) { return o.Write([]byte(text)) }

// Begin starts a job, whose result fills as time is skipped.
func (m *Machine) Begin(job *kernel.Job) *Result {
	r, start := &Result{}, m.Clock.Now()
	r.Stdout.kernel, r.Stderr.kernel = m.Kernel, m.Kernel
	job.Stdout, job.Stderr = &r.Stdout, &r.Stderr
	job.Done = func(exit kernel.Exit) { r.Exit, r.Exited, r.Took = exit, true, m.Now().Sub(start) }
	m.Do(func() { m.Start(job) })
	return r
}

// Run starts a job, and skips until it has exited, or for at most the given time.
func (m *Machine) Run(job *kernel.Job, atMost time.Duration) *Result {
	r := m.Begin(job)
	m.runUntil(m.Clock.Now().Add(atMost), func() bool { return r.Exited })
	return r
}
