package store

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// Someone else's etcd may be restored from a backup, and then gives out the same revisions again for
// other writes. So whenever the watch on it breaks, or it answers from before the cache's revision,
// writes and current reads wait until the cache has been compared with it.

// historyCheck holds writes and current reads back until the cache is known to be of the history that etcd has.
type historyCheck struct {
	// passed is nil unless a check is due, and closes once it is over.
	passed atomic.Pointer[chan struct{}]

	mu       sync.Mutex
	endWatch context.CancelFunc
}

// require has the cache compared with etcd.
func (t *historyCheck) require() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.passed.CompareAndSwap(nil, new(make(chan struct{})))
	if t.endWatch != nil {
		t.endWatch()
	}
}

// pass ends the check, as a watch begins.
func (t *historyCheck) pass(endWatch context.CancelFunc) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endWatch = endWatch
	if passed := t.passed.Swap(nil); passed != nil {
		close(*passed)
	}
}

func (s *Store) awaitHistoryCheck(ctx context.Context) error {
	passed := s.historyCheck.passed.Load()
	if passed == nil {
		return nil
	}
	return s.etcd.attempt(ctx, func(ctx context.Context) error {
		select {
		case <-*passed:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// History is a number that changes when etcd turns out to have been restored. A revision from under
// another number means nothing.
func (s *Store) History() int64 { return s.history.Load() }

// Undone reports whether a revision is one that etcd had given out before it was restored, and has
// not reached again.
func (s *Store) Undone(revision int64) bool {
	return revision > s.Revision() && revision <= s.undone.Load()
}

// position is how far the cache had got at some moment.
type position struct{ history, revision int64 }

func (s *Store) position() position { return position{s.History(), s.Revision()} }

// catchUp waits until the cache has reached a revision that etcd has answered with. before is from
// before it was asked.
func (s *Store) catchUp(ctx context.Context, before position, revision int64) error {
	if revision < before.revision && before.history == s.History() && !s.embedded {
		s.historyCheck.require()
	}
	if err := s.awaitHistoryCheck(ctx); err != nil || s.Revision() >= revision {
		return err
	}
	return s.etcd.attempt(ctx, func(ctx context.Context) error { return s.Reach(ctx, revision) })
}

var errOtherHistory = errors.New("etcd has another history")

// compare returns errOtherHistory unless etcd, at the cache's revision, held what the cache does.
// It returns ErrExpired if that can no longer be told.
func (s *Store) compare(ctx context.Context) error {
	deletions, _, _ := splitKey([]byte(deletionKey)) // which the cache does not follow
	missing := -s.Table(deletions).Len()
	for _, t := range s.allTables() {
		missing += t.Len()
	}
	_, err := s.scan(ctx, s.Revision(), func(kv *mvccpb.KeyValue) error {
		stored := s.record(kv)
		if stored == nil || stored.table.resource == deletions {
			return nil
		}
		if !stored.equals(stored.table.Get(stored.Name)) {
			return errOtherHistory
		}
		missing--
		return nil
	})
	switch {
	case errors.Is(err, rpctypes.ErrCompacted):
		return ErrExpired
	case errors.Is(err, rpctypes.ErrFutureRev), err == nil && missing != 0:
		return errOtherHistory
	}
	return err
}

func (r *Record) equals(other *Record) bool {
	return other != nil && r.Revision == other.Revision && bytes.Equal(r.Object, other.Object) && bytes.Equal(r.stamp, other.stamp)
}
