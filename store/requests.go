package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	etcderrors "go.etcd.io/etcd/server/v3/etcdserver/errors"
)

func (m *Member) current(ctx context.Context) (int64, error) {
	if m.Alone() {
		return m.server.KV().Rev(), nil // nobody else can have answered a write
	}
	return linearizableRevision(ctx, m)
}

// rereader repeats a read that etcd has dropped for an election, as its client does over a network.
// Even a lone member may drop its first, when it is late to notice that it has elected itself.
type rereader struct{ clientv3.KV }

func (r rereader) Get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	for {
		if response, err := r.KV.Get(ctx, key, options...); !errors.Is(err, rpctypes.ErrLeaderChanged) {
			return response, err
		}
	}
}

func (m *Member) txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	if m.Alone() {
		m.direct.RLock()
		if p, s := m.proposer.Load(), swapOf(request); p != nil && s != nil {
			m.direct.RUnlock()
			return p.commit(ctx, s)
		}
		defer m.direct.RUnlock()
		return m.propose(ctx, request)
	}
	deposed, err := m.awaitLeader(ctx)
	if err != nil {
		return nil, err
	}
	// What was sent to a leader that has died is never answered.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-deposed:
			cancel(errors.New("it elected a new leader while the write was under way"))
		case <-ctx.Done():
		}
	}()
	response, err := m.propose(ctx, request)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return response, nil
}

func (m *Member) propose(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	for {
		// A member that is far behind with applying turns a write away before it proposes it.
		response, err := m.server.Txn(ctx, request)
		if !errors.Is(err, etcderrors.ErrTooManyRequests) {
			return response, err
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// watch reads the member's own stream, which spares each event the client's three goroutines.
func (m *Member) watch(ctx context.Context, from int64, deliver func([]*mvccpb.Event, int64)) error {
	m.memory.start()
	stream := m.server.Watchable().NewWatchStream()
	defer stream.Close()
	if _, err := stream.Watch(ctx, clientv3.AutoWatchID, []byte(keyPrefix), []byte(clientv3.GetPrefixRangeEnd(keyPrefix)), from); err != nil {
		return err
	}
	m.direct.Lock()
	proposer, stop := startProposer(ctx, m.server)
	m.proposer.CompareAndSwap(nil, proposer)
	m.direct.Unlock()
	defer stop()
	defer m.proposer.CompareAndSwap(proposer, nil)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case response := <-stream.Chan():
			if response.CompactRevision != 0 {
				return ErrExpired
			} else if events := response.Events; len(events) > 0 {
				deliver(events, events[len(events)-1].Kv.ModRevision)
				proposer.observe(events)
				m.countWrites(events)
			}
		}
	}
}

func (m *Member) alone() bool { return m.Alone() }

func (m *Member) attempt(ctx context.Context, request func(context.Context) error) error {
	if m.Alone() {
		return classify(ctx, request(ctx))
	}
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := request(limited)
	if err != nil && limited.Err() != nil {
		err = fmt.Errorf("it has lost its leader, and needs more than half of the %d control nodes to elect one", len(m.server.Cluster().Members()))
	}
	return classify(ctx, err)
}

// awaitLeader waits for a leader, and returns a channel that closes when another takes its place.
func (m *Member) awaitLeader(ctx context.Context) (<-chan struct{}, error) {
	for {
		changed := m.server.LeaderChangedNotify()
		if m.server.Leader() != 0 {
			return changed, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
