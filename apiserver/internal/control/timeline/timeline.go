// Package timeline keeps the cluster's clock in etcd, serves it, and skips it.
package timeline

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/elide"
	"github.com/miniplane/miniplane/internal/runtime/idle"
)

// MaxSkip is the longest skip. It keeps the clock well inside what a Duration can hold.
const MaxSkip = 10 * 365 * 24 * time.Hour

// Timeline is the time of one cluster.
type Timeline struct {
	registry *registry.Registry
	idle     *idle.Tracker
	ledger   *elide.Ledger
	// elsewhere names a part that runs in another process, if one does.
	elsewhere func() string
	turn      chan struct{}
	saving    sync.Mutex
}

// New returns the timeline of the parts whose work the tracker counts.
func New(r *registry.Registry, tracker *idle.Tracker, ledger *elide.Ledger, elsewhere func() string) *Timeline {
	return &Timeline{registry: r, idle: tracker, ledger: ledger, elsewhere: elsewhere, turn: make(chan struct{}, 1)}
}

// Skip runs the timers of the next d in order, letting the cluster settle after each, and calls
// progress with how far it has got. If ctx ends, the clock stays where it is by then.
func (t *Timeline) Skip(ctx context.Context, d time.Duration, progress func(skipped time.Duration)) (err error) {
	clock := t.registry.Clock
	switch part := t.elsewhere(); {
	case d < 0:
		return apierrors.NewBadRequest(fmt.Sprintf("cannot skip %s: the clock never goes back", d))
	case d > MaxSkip:
		return apierrors.NewBadRequest(fmt.Sprintf("cannot skip %s: the limit is %s", d, MaxSkip))
	case part != "":
		return apierrors.NewBadRequest("skipping time needs the whole cluster in a single process, and " + part + ": start it with plain `miniplane up`")
	}
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}

	clock.Pause()
	defer clock.Resume()
	start := clock.Now()
	end := start.Add(d)
	defer t.ledger.BeginSkip(end)()
	lastSave := time.Now()
	defer func() { err = errors.Join(err, t.Save(context.WithoutCancel(ctx))) }()
	if err := t.idle.Wait(ctx); err != nil {
		return err
	}
	for {
		// A restart goes on from the last write, and a quiet stretch has no other.
		if time.Since(lastSave) >= saveEvery {
			if err := t.Save(ctx); err != nil {
				return err
			}
			lastSave = time.Now()
		}
		progress(clock.Since(start))
		if last, err := t.step(ctx, end); last || err != nil {
			return err
		}
	}
}

// step moves the clock to the next timer or else to the end, and lets the cluster settle.
func (t *Timeline) step(ctx context.Context, end time.Time) (last bool, err error) {
	clock := t.registry.Clock
	for advanced := false; !advanced && err == nil; {
		if ctx.Err() != nil {
			return false, context.Cause(ctx)
		}
		advanced = t.ledger.Step(func() {
			t.idle.Begin(idle.First) // until every timer of the moment has had its say
			defer t.idle.End(idle.First)
			next, pending := clock.Next()
			if last = !pending || next.After(end); last {
				next = end
			}
			clock.AdvanceTo(next)
		})
		err = t.idle.WaitAgain(ctx)
	}
	return last, err
}
