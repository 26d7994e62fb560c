package store

import (
	"cmp"
	"context"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"golang.org/x/sync/errgroup"
)

// page is some keys in order, as they were at a revision.
type page struct {
	keys     []*mvccpb.KeyValue
	revision int64
	more     bool
}

// scan visits every key in order as it was at one revision, or with 0 the current one, and returns that.
// The next page is read while one is visited.
func (s *Store) scan(ctx context.Context, revision int64, visit func(*mvccpb.KeyValue) error) (int64, error) {
	pages := make(chan page, 1)
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error {
		defer close(pages)
		for from := keyPrefix; ; {
			next, err := s.readPage(ctx, from, revision)
			if err != nil {
				return err
			}
			revision = next.revision
			select {
			case pages <- next:
			case <-ctx.Done():
				return ctx.Err()
			}
			if !next.more {
				return nil
			}
			from = string(next.keys[len(next.keys)-1].Key) + "\x00"
		}
	})
	both.Go(func() error {
		for next := range pages {
			for _, kv := range next.keys {
				if err := visit(kv); err != nil {
					return err
				}
			}
		}
		return nil
	})
	err := both.Wait()
	return revision, err
}

func (s *Store) readPage(ctx context.Context, from string, revision int64) (page, error) {
	if member, ok := s.etcd.(*Member); ok {
		return member.readPage(ctx, from, revision)
	}
	// etcd counts the rest of the range for each page, so small pages would cost the square.
	const size = 50_000
	response, err := s.etcd.Client().Get(ctx, from,
		clientv3.WithRange(clientv3.GetPrefixRangeEnd(keyPrefix)), clientv3.WithLimit(size), clientv3.WithRev(revision))
	if err != nil {
		return page{}, err
	}
	return page{response.Kvs, cmp.Or(revision, response.Header.Revision), response.More}, nil
}

// readPage reads the member's own database, which need not count the rest.
func (m *Member) readPage(ctx context.Context, from string, revision int64) (page, error) {
	const size = 2000
	if revision == 0 {
		// A read through the client waits until the member has all that its cluster has answered.
		response, err := m.client.Get(ctx, keyPrefix)
		if err != nil {
			return page{}, err
		}
		revision = response.Header.Revision
	}
	found, err := m.server.KV().Range(ctx, []byte(from), []byte(clientv3.GetPrefixRangeEnd(keyPrefix)), mvcc.RangeOptions{Limit: size, Rev: revision})
	if err != nil {
		return page{}, err
	}
	return page{found.KVs, revision, len(found.KVs) == size}, nil
}
