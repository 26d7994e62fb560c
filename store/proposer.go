package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/etcdserver"
	etcderrors "go.etcd.io/etcd/server/v3/etcdserver/errors"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// proposalsInFlight lets one proposal be written to the log while the one before is applied.
const proposalsInFlight = 2

// conflictKey is written by a proposed swap whose conditions do not hold, with the swap's receipt.
var conflictKey = []byte(keyPrefix + ownGroup + "/conflicts/last")

var errUnwatched = errors.New("its watch ended while the write was under way")

// A proposer gives a lone member's raft many compare-and-swaps in one proposal, which spares each the
// handoffs, timers and traces of etcd's Txn. Each is still an entry of the log, with a revision of its own.
//
// etcd answers no entry that is proposed so. The watch tells the outcome instead: it shows either the
// swap's own change, or its receipt at conflictKey. So a proposer lasts as long as one watch.
type proposer struct {
	server *etcdserver.EtcdServer
	// since is the revision up to which the watch has only what came before.
	since int64
	// wanted wakes a sender.
	wanted chan struct{}

	mu sync.Mutex
	// open has the swaps without an outcome, one for a key, so that a change to that can be no other's.
	// It is nil once the proposer has stopped.
	open     map[string]*swap
	unsent   []*swap
	receipts int64
}

// A swap is a transaction that changes the key of its first condition.
type swap struct {
	txn *pb.TxnRequest
	key string
	// value is what it stores, or nil if it deletes.
	value []byte
	// receipt and of are set once it is sent.
	receipt []byte
	of      *proposal

	// done closes once the rest is set.
	done     chan struct{}
	response *pb.TxnResponse
	err      error
}

// A proposal counts the swaps of one message to raft that have no outcome yet.
type proposal struct {
	open int
	done chan struct{}
}

// startProposer returns a proposer, which a watch must show every event to until it calls stop.
func startProposer(ctx context.Context, server *etcdserver.EtcdServer) (p *proposer, stop func()) {
	p = &proposer{server: server, since: server.KV().Rev(), wanted: make(chan struct{}, 1), open: map[string]*swap{}}
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	var senders sync.WaitGroup
	for range proposalsInFlight {
		senders.Go(func() { p.send(ctx) })
	}
	return p, func() {
		cancel(errUnwatched)
		senders.Wait()
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, s := range p.open {
			p.finish(s, nil, errUnwatched)
		}
		p.open = nil
	}
}

// swapOf returns a transaction as a swap, or nil if it is none.
func swapOf(txn *pb.TxnRequest) *swap {
	if len(txn.Compare) == 0 || len(txn.Failure) > 0 {
		return nil
	}
	first := txn.Compare[0]
	exists := first.Result == pb.Compare_EQUAL && first.GetModRevision() > 0
	own := slices.IndexFunc(txn.Success, func(op *pb.RequestOp) bool {
		return bytes.Equal(op.GetRequestPut().GetKey(), first.Key) || exists && bytes.Equal(op.GetRequestDeleteRange().GetKey(), first.Key)
	})
	if own < 0 {
		return nil
	}
	return &swap{txn: txn, key: string(first.Key), value: txn.Success[own].GetRequestPut().GetValue(), done: make(chan struct{})}
}

// commit has a swap proposed, after any other of its key, and waits for the outcome.
func (p *proposer) commit(ctx context.Context, s *swap) (*pb.TxnResponse, error) {
	for ctx.Err() == nil {
		holder := p.enqueue(s)
		select {
		case <-holder.done:
			if holder == s {
				return s.response, s.err
			}
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// enqueue returns the swap whose turn it is: s, unless its key is taken.
func (p *proposer) enqueue(s *swap) *swap {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch holder := p.open[s.key]; {
	case holder != nil:
		return holder
	case p.open == nil:
		p.finish(s, nil, errUnwatched)
	default:
		p.open[s.key], p.unsent = s, append(p.unsent, s)
		p.wake()
	}
	return s
}

func (p *proposer) wake() {
	select {
	case p.wanted <- struct{}{}:
	default:
	}
}

// send makes one proposal after another, of the swaps that have gathered during the last.
func (p *proposer) send(ctx context.Context) {
	const mostKept = 256 << 10
	var buffer []byte
	for {
		select {
		case <-p.wanted:
		case <-ctx.Done():
			return
		}
		swaps, of := p.take()
		if len(swaps) == 0 {
			continue
		}
		entries, used, err := entriesOf(swaps, buffer[:0])
		if err == nil {
			err = p.propose(ctx, entries, of)
		}
		// Raft copies the entries, and has surely done so once they are applied.
		if buffer = used; err != nil || cap(used) > mostKept {
			buffer = nil
		}
		if err != nil {
			p.giveUp(swaps, err)
		}
	}
}

// entriesOf returns the log's entries for some swaps, and the buffer that it has put their data in.
func entriesOf(swaps []*swap, buffer []byte) (entries []*raftpb.Entry, _ []byte, err error) {
	conflict := put(conflictKey, nil)
	txn := &pb.TxnRequest{Failure: []*pb.RequestOp{conflict}}
	request := &pb.InternalRaftRequest{Header: &pb.RequestHeader{}, Txn: txn} // nobody waits for the ID 0
	entries = make([]*raftpb.Entry, len(swaps))
	for i, s := range swaps {
		txn.Compare, txn.Success, conflict.GetRequestPut().Value = s.txn.Compare, s.txn.Success, s.receipt
		start := len(buffer)
		if buffer, err = (proto.MarshalOptions{}).MarshalAppend(buffer, request); err != nil {
			return nil, nil, err
		}
		entries[i] = &raftpb.Entry{Data: buffer[start:]}
	}
	return entries, buffer, nil
}

// propose gives entries to raft, and waits for their outcomes. Raft drops them in silence if the member
// has been joined by others, and gives up the lead.
func (p *proposer) propose(ctx context.Context, entries []*raftpb.Entry, of *proposal) error {
	ctx, cancel := context.WithTimeoutCause(ctx, p.server.Cfg.ReqTimeout(), etcderrors.ErrTimeout)
	defer cancel()
	id := uint64(p.server.MemberID())
	if err := p.server.Process(ctx, &raftpb.Message{Type: raftpb.MsgProp.Enum(), From: &id, To: &id, Entries: entries}); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	select {
	case <-of.done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-p.server.StoppingNotify():
		return etcderrors.ErrStopped
	}
}

// take returns the swaps of the next proposal. All that are in flight fit into the buffer of the watch.
func (p *proposer) take() ([]*swap, *proposal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	count := min(len(p.unsent), mvcc.ChanBufLen()/proposalsInFlight)
	swaps, of := slices.Clone(p.unsent[:count]), &proposal{open: count, done: make(chan struct{})}
	for _, s := range swaps {
		p.receipts++
		s.of, s.receipt = of, encodeValue(conflictKey, strconv.AppendInt(nil, p.receipts, 10), Stamp{})
	}
	if p.unsent = slices.Delete(p.unsent, 0, count); len(p.unsent) > 0 {
		p.wake()
	}
	return swaps, of
}

// giveUp fails those of some swaps that still have no outcome.
func (p *proposer) giveUp(swaps []*swap, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range swaps {
		if s.response == nil {
			p.finish(s, nil, err)
		}
	}
}

// observe ends the swaps whose outcome is among some events.
func (p *proposer) observe(events []*mvccpb.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, event := range events {
		if s, succeeded := p.toldOf(event.Kv); s != nil && s.of != nil && event.Kv.ModRevision > p.since {
			p.finish(s, &pb.TxnResponse{Header: &pb.ResponseHeader{Revision: event.Kv.ModRevision}, Succeeded: succeeded}, nil)
		}
	}
}

// toldOf returns the open swap that has made a change, or nil.
func (p *proposer) toldOf(change *mvccpb.KeyValue) (_ *swap, succeeded bool) {
	if s := p.open[string(change.Key)]; s != nil && bytes.Equal(s.value, change.Value) {
		return s, true
	}
	if bytes.Equal(change.Key, conflictKey) {
		for _, s := range p.open {
			if bytes.Equal(s.receipt, change.Value) {
				return s, false
			}
		}
	}
	return nil, false
}

func (p *proposer) finish(s *swap, response *pb.TxnResponse, err error) {
	delete(p.open, s.key)
	s.response, s.err = response, err
	close(s.done)
	if s.of != nil {
		s.of.open--
		if s.of.open == 0 {
			close(s.of.done)
		}
	}
}
