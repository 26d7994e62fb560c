package idle

import (
	"context"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Wait returns once the cluster is idle. Work that goes round in circles is put off to a later cluster
// time. If the work stands still for kube.Patience, Wait gives up with a 503 that names it.
//
// It first has the caches that were refused their objects ask again, since the webhook or the server
// that they need may have come back.
func (t *Tracker) Wait(ctx context.Context) error {
	_, caches := t.included()
	for _, set := range caches {
		set.Retry()
	}
	return t.WaitAgain(ctx)
}

// WaitAgain is Wait without that retry, for the later steps of a skip.
func (t *Tracker) WaitAgain(ctx context.Context) error {
	if guests := t.currentGuests(); guests != nil {
		return guests.Wait(ctx)
	}
	return t.WaitForParts(ctx)
}

// WaitForParts is WaitAgain without the guests.
func (t *Tracker) WaitForParts(ctx context.Context) error {
	stop := t.spins.start()
	defer stop()
	for {
		before, err := t.awaitNoWork(ctx)
		if err != nil {
			return err
		}
		if err := t.awaitCaches(ctx); err != nil {
			return err
		}
		// The events that were on their way may have led to more work.
		idle, last := t.takeLast(before)
		if last != nil {
			last()
		} else if idle {
			return nil
		}
	}
}

// awaitNoWork waits for a moment without work, and returns how much had begun by then.
func (t *Tracker) awaitNoWork(ctx context.Context) (uint64, error) {
	for {
		t.mu.Lock()
		if t.count == 0 {
			defer t.mu.Unlock()
			return t.begun, nil
		}
		if t.noWork == nil {
			t.noWork = make(chan struct{})
		}
		noWork := t.noWork
		t.mu.Unlock()
		if err := kube.AwaitProgress(ctx, noWork, t.Progress, t.stalled); err != nil {
			return 0, err
		}
	}
}

// awaitCaches waits until every write so far has been handled by every cache.
func (t *Tracker) awaitCaches(ctx context.Context) error {
	source, _ := t.included()
	if source == nil {
		return nil
	}
	if err := source.Sync(ctx); err != nil {
		return err
	}
	_, caches := t.included()
	revision := source.Revision()
	for _, set := range caches {
		if err := set.ReachAll(ctx, revision, source.Latest); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tracker) included() (Source, []*kube.Caches) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.source, t.caches
}

// AtStart calls wait as a start does. A cluster that comes back to much work, or to work that stands
// still, is ready long before it is idle, so neither fails the start.
func AtStart(ctx context.Context, log *slog.Logger, wait func(context.Context) error) error {
	const patience = 10 * time.Second
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch err := wait(waiting); {
	case err == nil || waiting.Err() != nil:
	case apierrors.IsServiceUnavailable(err):
		log.Error("the cluster starts with work that stands still", "error", err)
	default:
		return err
	}
	return context.Cause(ctx)
}
