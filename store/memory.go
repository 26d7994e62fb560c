package store

import (
	"context"
	"fmt"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Memory stands in for etcd under one store, where nothing is to outlast the process or be shared with another,
// as in a scenario. It keeps only the keys' revisions: the values are in the store's cache, which each write
// reaches before it returns. The zero value is empty.
type Memory struct {
	mu       sync.Mutex
	revision int64 // less 1, at which etcd begins
	keys     map[string]revisions
	// pending has the events that no watch has been given yet.
	pending []*mvccpb.Event
	deliver func([]*mvccpb.Event, int64)
}

type revisions struct{ created, modified int64 }

// Client implements Etcd for the two things that a store asks of it: to read all when it opens, and to compact.
func (*Memory) Client() *clientv3.Client { return &clientv3.Client{KV: unwritten{}} }

type unwritten struct{ clientv3.KV }

func (unwritten) Get(context.Context, string, ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	return &clientv3.GetResponse{Header: &pb.ResponseHeader{Revision: 1}}, nil
}

func (unwritten) Compact(context.Context, int64, ...clientv3.CompactOption) (*clientv3.CompactResponse, error) {
	return &clientv3.CompactResponse{}, nil
}

func (m *Memory) txn(_ context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.keys == nil {
		m.keys = map[string]revisions{}
	}
	before := len(m.pending)
	response := m.run(request)
	if len(m.pending) > before {
		m.revision++
		m.flush()
	}
	response.Header = &pb.ResponseHeader{Revision: m.revision + 1}
	return response, nil
}

func (m *Memory) run(request *pb.TxnRequest) *pb.TxnResponse {
	response, ops := &pb.TxnResponse{Succeeded: true}, request.Success
	for _, compare := range request.Compare {
		if !m.holds(compare) {
			response.Succeeded, ops = false, request.Failure
		}
	}
	revision := m.revision + 2
	for _, op := range ops {
		var answer pb.ResponseOp
		switch op := op.Request.(type) {
		case *pb.RequestOp_RequestTxn:
			answer.Response = &pb.ResponseOp_ResponseTxn{ResponseTxn: m.run(op.RequestTxn)}
		case *pb.RequestOp_RequestPut:
			key := op.RequestPut.Key
			at, exists := m.keys[string(key)]
			if !exists {
				at.created = revision
			}
			m.keys[string(key)] = revisions{at.created, revision}
			m.pending = append(m.pending, &mvccpb.Event{Type: mvccpb.PUT, Kv: &mvccpb.KeyValue{Key: key, Value: op.RequestPut.Value, ModRevision: revision}})
		case *pb.RequestOp_RequestDeleteRange:
			key := op.RequestDeleteRange.Key
			if _, exists := m.keys[string(key)]; exists {
				delete(m.keys, string(key))
				m.pending = append(m.pending, &mvccpb.Event{Type: mvccpb.DELETE, Kv: &mvccpb.KeyValue{Key: key, ModRevision: revision}})
			}
		default:
			panic(fmt.Sprintf("a store does not ask for %T", op))
		}
		response.Responses = append(response.Responses, &answer)
	}
	return response
}

// holds evaluates the conditions that a store sets: on one key's last write, or on when those of a range were made.
func (m *Memory) holds(c *pb.Compare) bool {
	switch modified := m.keys[string(c.Key)].modified; {
	case c.Target == pb.Compare_MOD && c.Result == pb.Compare_EQUAL:
		return modified == c.GetModRevision()
	case c.Target == pb.Compare_CREATE && c.Result == pb.Compare_LESS:
		for key, at := range m.keys {
			if at.created >= c.GetCreateRevision() && key >= string(c.Key) && key < string(c.RangeEnd) {
				return false
			}
		}
		return true
	}
	panic(fmt.Sprintf("a store that is alone does not ask whether %v", c))
}

func (m *Memory) flush() {
	if m.deliver != nil && len(m.pending) > 0 {
		m.deliver(m.pending, m.revision+1)
		m.pending = nil
	}
}

func (m *Memory) watch(ctx context.Context, _ int64, deliver func([]*mvccpb.Event, int64)) error {
	m.mu.Lock()
	m.deliver = deliver
	m.flush()
	m.mu.Unlock()
	<-ctx.Done()
	return ctx.Err()
}

func (m *Memory) current(context.Context) (int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.revision + 1, nil
}

func (*Memory) attempt(ctx context.Context, request func(context.Context) error) error {
	return classify(ctx, request(ctx))
}

func (*Memory) alone() bool                          { return true }
func (*Memory) room(int, purpose) error              { return nil }
func (*Memory) full(context.Context) bool            { return false }
func (*Memory) reclaim(context.Context, int64) error { return nil }
func (*Memory) upkeep() bool                         { return false }
