package store

import (
	"context"
	"strings"
	"time"

	"github.com/miniplane/miniplane/internal/runtime/identity"
)

// recordOverhead is about what a key, a stamp and etcd's own bookkeeping add to an object.
const recordOverhead = 256

// reclaimTimeout is ample for compacting and defragmenting the largest database.
const reclaimTimeout = 5 * time.Minute

// purpose is what a write wants room for.
type purpose int

const (
	// toGrow is refused while space is short.
	toGrow purpose = iota
	// toCarryOn is refused only if etcd might not survive it.
	toCarryOn
)

// purposeOf lets those writes through that free space, or without which the parts that free it would stop:
// deletes, marks for deletion, dropped finalizers, renewed Leases, and the apiserver's own updates.
func (t *Table) purposeOf(w Write) purpose {
	const slack = 64
	if w.Object == nil {
		return toCarryOn
	}
	if w.Expect == 0 {
		return toGrow
	}
	old := t.Get(w.Name)
	if old == nil {
		return toGrow
	}
	growth := len(w.Object) - len(old.Object)
	if growth < 0 || w.Stamp.User == identity.APIServer || growth <= slack && (strings.HasPrefix(w.Stamp.Verb, "delete") || t.resource == leases) {
		return toCarryOn
	}
	return toGrow
}

// checkSpace returns ErrFull unless so many more bytes may be written.
func (s *Store) checkSpace(size int, n purpose) error {
	err := s.etcd.room(size+recordOverhead, n)
	if err != nil {
		s.noteFull()
	}
	return err
}

func (s *Store) noteFull() {
	s.wasFull.Store(true)
	s.requestReclaim()
}

// requestReclaim has space reclaimed soon, if it is short.
func (s *Store) requestReclaim() {
	if s.wasFull.Load() {
		select {
		case s.reclaimWanted <- struct{}{}:
		default:
		}
	}
}

// reclaim wins back the space of what has been deleted, if space is short. It returns how long to leave
// etcd in peace afterwards.
func (s *Store) reclaim(ctx context.Context) time.Duration {
	s.wasFull.Store(false)
	if !s.etcd.full(ctx) {
		return 0
	}
	s.wasFull.Store(true) // until the next look
	began := time.Now()
	if err := s.etcd.reclaim(ctx, s.Revision()); err != nil && ctx.Err() == nil {
		s.options.Log.Warn("etcd is full, and its unused space could not be won back", "error", err)
	}
	return max(250*time.Millisecond, 4*time.Since(began))
}
