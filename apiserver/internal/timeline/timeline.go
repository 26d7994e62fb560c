// Package timeline keeps the cluster's clock in etcd, serves it, and skips it.
package timeline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/identity"
	"github.com/miniplane/miniplane/internal/kube"
	"github.com/miniplane/miniplane/internal/runner"
	"github.com/miniplane/miniplane/internal/store"
)

// MaxSkip is the longest skip. It keeps the clock well inside what a Duration can hold.
const MaxSkip = 10 * 365 * 24 * time.Hour

const setting = "clock"

// saved is the clock in the store.
type saved struct {
	Offset time.Duration `json:"offset"`
	// NotBefore holds even if the wall has been set back.
	NotBefore time.Time `json:"notBefore"`
}

// Offset returns how far ahead of the wall the stored cluster's clock is, and the last time that it
// is known to have shown.
func Offset(s *store.Store) (time.Duration, time.Time, error) {
	record := s.Table(store.Settings).Get(setting)
	if record == nil {
		return 0, time.Time{}, nil
	}
	var clock saved
	if err := json.Unmarshal(record.Object, &clock); err != nil {
		return 0, time.Time{}, fmt.Errorf("the stored clock is damaged: %w", err)
	}
	return max(clock.Offset, time.Until(clock.NotBefore)), clock.NotBefore, nil
}

// Timeline settles and skips one cluster.
type Timeline struct {
	registry *registry.Registry
	catalog  *rest.Catalog
	activity *runner.Activity
	// elsewhere names a part that runs in another process, if one does.
	elsewhere func() string
	turn      chan struct{}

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
// in flight.
func (t *Timeline) Settle(ctx context.Context) error { return t.activity.Settle(ctx, t.deliver) }

func (t *Timeline) deliver(ctx context.Context) error {
	if err := t.registry.Sync(ctx); err != nil {
		return err
	}
	t.mu.Lock()
	sets := t.caches
	t.mu.Unlock()
	for _, caches := range sets {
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
	// Saved first, so that a crash on the way can't take the clock back.
	if err := t.save(ctx, end); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.Save(context.WithoutCancel(ctx))) }()
	for {
		if err := t.Settle(ctx); err != nil {
			return err
		}
		progress(clock.Since(start))
		next, pending := clock.Next()
		if !pending || next.After(end) {
			clock.AdvanceTo(end)
			return t.Settle(ctx)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		clock.AdvanceTo(next)
	}
}

// Save stores the clock as it stands.
func (t *Timeline) Save(ctx context.Context) error { return t.save(ctx, t.registry.Clock.Now()) }

func (t *Timeline) save(ctx context.Context, now time.Time) error {
	data, err := json.Marshal(saved{Offset: time.Until(now), NotBefore: now})
	if err != nil {
		return err
	}
	stamp := store.Stamp{User: identity.APIServer, Verb: "update", Time: now}
	return registry.StoreError(t.registry.Store.Table(store.Settings).Set(ctx, setting, data, stamp))
}
