package store

import (
	"context"
	"errors"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/sync/errgroup"
)

// migrate gives a checksum to each value of format 1, if the last load has found any.
//
// Each is rewritten in a compare-and-swap of its own, and both formats can be read. So a crash on the
// way loses nothing, several apiservers may do it at once, and the next start takes up what is left,
// or what a control node of the earlier release has written since.
func (s *Store) migrate(ctx context.Context) {
	if !s.hasFormat1.Swap(false) {
		return
	}
	const atOnce = 64 // etcd syncs their log entries together
	writes, writing := errgroup.WithContext(ctx)
	writes.SetLimit(atOnce)
	for _, t := range s.allTables() {
		t.Now().Range("", "", func(r *Record) bool {
			if r.format1 {
				writes.Go(func() error { return t.rewrite(writing, r) })
			}
			return writing.Err() == nil
		})
	}
	if err := writes.Wait(); err != nil && ctx.Err() == nil {
		s.hasFormat1.Store(true)
		s.migrationLate.Do(func() {
			s.options.Log.Warn("some stored objects have no checksum yet, and get one as soon as they can be written", "error", err)
		})
	}
}

func (t *Table) rewrite(ctx context.Context, r *Record) error {
	key := []byte(t.prefix + r.Name)
	value := encodeValue(key, r.Object, r.Stamp())
	if err := t.store.checkSpace(len(value), toGrow); err != nil {
		return err
	}
	_, err := t.store.transact(ctx, &pb.TxnRequest{Compare: []*pb.Compare{writtenAt(key, r.Revision)}, Success: []*pb.RequestOp{put(key, value)}})
	if errors.Is(err, ErrConflict) {
		return nil
	}
	return err
}
