// Package guest makes the caller's own controllers part of a cluster's time: a work queue, an informer
// and a clock, in client-go's types, whose work Settle and Skip wait for.
//
// All of them keep their state under one lock, so that "nobody has work" is a fact about one moment.
package guest

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/idle"
)

// Guests are those of one cluster.
type Guests struct {
	clock *clock.Clock
	parts *idle.Tracker
	log   *slog.Logger

	mu        sync.Mutex
	queues    []queue
	informers []*informer
	tasks     map[*task]struct{}
	promises  []*promise
	// asleep are the goroutines in the clock's Sleep, whose work goes on only at a later time.
	asleep map[goroutine]bool
	// reconciling counts the keys in hand.
	reconciling int
	// woken are the goroutines that a timer's channel may have set going.
	woken map[reader]struct{}
	// begun counts the work that there has been, and steps all that got somewhere.
	begun, steps uint64
	watchers     []*watcher

	// waits counts the calls of Wait, and turns the reconciles since the first of them began.
	waits int
	turns map[turn]int
	// restless names a controller that has had too many turns, until a wait has told of it.
	restless error
	// named are the reconciles that Failing has named, and expected those that it passes over.
	named, expected []turn
	// hurries counts those who want retries made at once.
	hurries int
	// everStarted says that a queue has been made.
	everStarted bool
	// server, if set, begins a wait for the guests' webhook server. It is called with the lock held.
	server func()
	// exploring is set by ExpectOperator, which says what follows.
	exploring bool
}

// New returns the guests of the parts that the tracker counts, and has its waits include them.
func New(clusterClock *clock.Clock, parts *idle.Tracker, log *slog.Logger) *Guests {
	g := &Guests{
		clock: clusterClock, parts: parts, log: log,
		tasks: map[*task]struct{}{}, asleep: map[goroutine]bool{}, woken: map[reader]struct{}{},
	}
	parts.SetGuests(g)
	return g
}

// watcher waits for a condition on the guests' state.
type watcher struct {
	holds func() bool // called with the lock held
	done  chan struct{}
}

// lock is for a change of state: its unlock wakes those whose condition now holds.
func (g *Guests) lock() (unlock func()) {
	g.mu.Lock()
	return func() {
		defer g.mu.Unlock()
		g.watchers = slices.DeleteFunc(g.watchers, func(w *watcher) bool {
			holds := w.holds()
			if holds {
				close(w.done)
			}
			return holds
		})
	}
}

// when returns a channel that is closed at the first moment at which a condition holds.
func (g *Guests) when(holds func() bool) (done <-chan struct{}, forget func()) {
	w := &watcher{holds: holds, done: make(chan struct{})}
	defer g.lock()()
	g.watchers = append(g.watchers, w)
	return w.done, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.watchers = without(g.watchers, w)
	}
}

// await reports whether the condition came to hold before ctx ended.
func (g *Guests) await(ctx context.Context, holds func() bool) bool {
	done, forget := g.when(holds)
	defer forget()
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}

// task is a piece of work outside any queue.
type task struct {
	what   string
	serial uint64
	// worker, if known, is who does it.
	worker goroutine
}

// Begin notes a piece of work. The cluster is not idle until its end, and a wait that gives up says what it is.
func (g *Guests) Begin(what string) (end func()) {
	defer g.lock()()
	t := g.begin(what)
	return func() { g.end(t) }
}

// begin is called with the lock held.
func (g *Guests) begin(what string) *task {
	g.begun++
	t := &task{what: what, serial: g.begun}
	g.tasks[t] = struct{}{}
	return t
}

func (g *Guests) end(t *task) {
	defer g.lock()()
	g.steps++
	delete(g.tasks, t)
}
