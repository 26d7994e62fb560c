// Package timeline keeps the cluster's clock in etcd, serves it, and skips it.
package timeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// MaxSkip is the longest skip. It keeps the clock well inside what a Duration can hold.
const MaxSkip = 10 * 365 * 24 * time.Hour

// Timeline settles and skips one cluster.
type Timeline struct {
	registry *registry.Registry
	catalog  *rest.Catalog
	activity *runner.Activity
	// elsewhere names a part that runs in another process, if one does.
	elsewhere func() string
	turn      chan struct{}
	saving    sync.Mutex

	mu     sync.Mutex
	caches []*kube.Caches
}

// New returns the timeline of the parts whose work counts in activity.
func New(r *registry.Registry, catalog *rest.Catalog, activity *runner.Activity, elsewhere func() string) *Timeline {
	return &Timeline{registry: r, catalog: catalog, activity: activity, elsewhere: elsewhere, turn: make(chan struct{}, 1)}
}

// Include makes Settle wait for a set of caches, which has been started, until exclude is called.
func (t *Timeline) Include(caches *kube.Caches) (exclude func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.caches = append(slices.Clip(t.caches), caches)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.caches = slices.DeleteFunc(slices.Clone(t.caches), func(c *kube.Caches) bool { return c == caches })
	}
}

// Settle returns once every event has been handled, every queue is empty and no write of ours is
// in flight. If that makes no progress, the error names the queue or the cache that is stuck.
func (t *Timeline) Settle(ctx context.Context) error {
	t.retryCaches()
	return t.settle(ctx)
}

func (t *Timeline) settle(ctx context.Context) error { return t.activity.Settle(ctx, t.deliver) }

func (t *Timeline) included() []*kube.Caches {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.caches
}

// retryCaches is for the kinds whose webhook or server may have come back since the last wait.
func (t *Timeline) retryCaches() {
	for _, caches := range t.included() {
		caches.Retry()
	}
}

func (t *Timeline) deliver(ctx context.Context) error {
	if err := t.registry.Sync(ctx); err != nil {
		return err
	}
	for _, caches := range t.included() {
		if err := caches.Reach(ctx, t.latest); err != nil {
			return err
		}
	}
	return nil
}

func (t *Timeline) latest(resource schema.GroupVersionResource) int64 {
	if res := t.catalog.Resource(resource); res != nil {
		return t.registry.Table(res).Latest()
	}
	return 0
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
	t.retryCaches()
	lastSave := time.Now()
	defer func() { err = errors.Join(err, t.Save(context.WithoutCancel(ctx))) }()
	for {
		if err := t.settle(ctx); err != nil {
			return err
		}
		// A restart goes on from the last write, and a quiet stretch has no other.
		if time.Since(lastSave) >= saveEvery {
			if err := t.Save(ctx); err != nil {
				return err
			}
			lastSave = time.Now()
		}
		progress(clock.Since(start))
		next, pending := clock.Next()
		if !pending || next.After(end) {
			clock.AdvanceTo(end)
			return t.settle(ctx)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		clock.AdvanceTo(next)
	}
}
