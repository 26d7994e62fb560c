package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// A busy cluster is compacted early, once its history is this long and as long as its contents.
// Compacting reads every key, so doing it more often would cost more than it saves.
const busyHistory = 100_000

// maintain does the store's chores until ctx ends.
func (s *Store) maintain(ctx context.Context) {
	interval := cmp.Or(s.options.CompactionInterval, 5*time.Minute)
	ticker := time.NewTicker(min(interval, 10*time.Second))
	defer ticker.Stop()
	history := s.newCompactor(interval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.reclaimWanted:
		case <-ticker.C:
			if s.etcd.upkeep() {
				s.wasFull.Store(true)
			}
			if history.of != s.History() {
				history = s.newCompactor(interval)
			}
			history.step(ctx)
			s.migrate(ctx)
		}
		if !s.wasFull.Load() {
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(s.reclaim(ctx)):
		}
	}
}

// compactor drops history. Each interval it drops what is older than an interval, from etcd and from
// the tables' logs.
type compactor struct {
	*Store
	interval time.Duration
	of       int64 // the History that its revisions are of

	compacted, atLastStep, mark int64
	marked                      time.Time
}

func (s *Store) newCompactor(interval time.Duration) *compactor {
	now := s.position()
	return &compactor{
		Store: s, interval: interval, of: now.history,
		compacted: now.revision, atLastStep: now.revision, mark: now.revision, marked: time.Now(),
	}
}

func (c *compactor) step(ctx context.Context) {
	objects := 0
	for _, t := range c.allTables() {
		objects += t.Len()
	}
	var target int64
	if time.Since(c.marked) >= c.interval {
		target, c.mark, c.marked = c.mark, c.Revision(), time.Now()
		for _, t := range c.allTables() {
			t.forget(target)
		}
	} else if c.atLastStep-c.compacted > int64(max(busyHistory, objects)) {
		target = c.atLastStep
	}
	c.atLastStep = c.Revision()
	if target <= c.compacted || c.wasFull.Load() { // then reclaim compacts, if that is safe
		return
	}
	c.compacted = target
	ctx, cancel := context.WithTimeout(ctx, reclaimTimeout)
	defer cancel()
	if err := compact(ctx, c.etcd, target); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		c.options.Log.Warn("compacting etcd failed", "error", err)
	}
}

func compact(ctx context.Context, etcd Etcd, revision int64, options ...clientv3.CompactOption) error {
	_, err := etcd.Client().Compact(ctx, revision, options...)
	if errors.Is(err, rpctypes.ErrCompacted) {
		return nil // another apiserver was first
	}
	return err
}
