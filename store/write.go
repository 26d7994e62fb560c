package store

import (
	"context"
	"errors"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// MaxObjectSize is the most bytes that one object may take, as with etcd's defaults.
const MaxObjectSize = 1536 << 10

// Write is a compare-and-swap of one object.
type Write struct {
	Name string
	// Expect is the revision that the object must have, or 0 if it must not exist.
	Expect int64
	// Object is the new value, or nil to delete.
	Object []byte
	Stamp  Stamp
	// Reserve has the reservations that must be free, and are taken with the write. Release has those freed with it.
	Reserve, Release []string
	// Allow, if set, has the last word, by what the cache holds. It is asked again if a write through
	// another apiserver breaks its precondition first. It must itself keep out writes through this one.
	Allow func() (Precondition, error)
}

// Commit makes a write, and returns its revision once it is durable and the cache shows it.
func (t *Table) Commit(ctx context.Context, w Write) (int64, error) {
	if len(w.Object) > MaxObjectSize {
		return 0, fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrTooLarge, len(w.Object), MaxObjectSize)
	}
	if err := t.store.checkSpace(len(w.Object)+len(w.Reserve)*recordOverhead, t.purposeOf(w)); err != nil {
		return 0, err
	}
	for {
		txn, key := t.request(w)
		conditional, err := t.store.addPrecondition(txn, w)
		if err == nil {
			err = t.store.reserve(txn, key, w)
		}
		if err != nil {
			return 0, err
		}
		revision, err := t.store.transact(ctx, txn)
		if errors.Is(err, ErrFull) && w.Object == nil && Journaled(t.resource) {
			// An etcd over its quota refuses any put, even the one that records who deletes, and deleting is the way out.
			txn.Success = txn.Success[1:]
			revision, err = t.store.transact(ctx, txn)
		}
		if w.Object == nil {
			t.store.requestReclaim()
		}
		if !conditional || !errors.Is(err, ErrConflict) || !t.expects(w) {
			return revision, err
		}
	}
}

// request returns the transaction for a write's own object, and its key.
func (t *Table) request(w Write) (*pb.TxnRequest, []byte) {
	key := []byte(t.prefix + w.Name)
	txn := &pb.TxnRequest{Compare: []*pb.Compare{writtenAt(key, w.Expect)}}
	switch {
	case w.Object != nil:
		txn.Success = []*pb.RequestOp{put(key, encodeValue(key, w.Object, w.Stamp))}
	case Journaled(t.resource):
		txn.Success = []*pb.RequestOp{put([]byte(deletionKey), encodeValue([]byte(deletionKey), nil, w.Stamp)), remove(key)}
	default:
		txn.Success = []*pb.RequestOp{remove(key)}
	}
	return txn, key
}

// expects reports whether a write's object and reservations are, in the cache, as it wants them.
func (t *Table) expects(w Write) bool {
	var revision int64
	if cached := t.Get(w.Name); cached != nil {
		revision = cached.Revision
	}
	return revision == w.Expect && !t.store.anyReserved(w.Reserve)
}

// Requests are built here, since etcd's client copies each key and value several times on the way.

func writtenAt(key []byte, revision int64) *pb.Compare {
	return &pb.Compare{Key: key, Target: pb.Compare_MOD, Result: pb.Compare_EQUAL, TargetUnion: &pb.Compare_ModRevision{ModRevision: revision}}
}

func put(key, value []byte) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: key, Value: value}}}
}

func remove(key []byte) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: key}}}
}

// transact makes a transaction, and waits for the cache to show it.
func (s *Store) transact(ctx context.Context, txn *pb.TxnRequest) (int64, error) {
	if err := s.awaitHistoryCheck(ctx); err != nil {
		return 0, err
	}
	before := s.position()
	var response *pb.TxnResponse
	admitted := false
	defer func() {
		if admitted {
			<-s.unseen
		}
	}()
	err := s.etcd.attempt(ctx, func(ctx context.Context) (err error) {
		if s.embedded && !s.etcd.alone() { // a lone member's proposer keeps the same bound
			select {
			case s.unseen <- struct{}{}:
				admitted = true
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		response, err = s.etcd.txn(ctx, txn)
		return err
	})
	if errors.Is(err, ErrFull) {
		s.noteFull()
	}
	if err != nil {
		return 0, err
	}
	err = s.catchUp(ctx, before, response.Header.Revision)
	if !response.Succeeded {
		if err != nil {
			return 0, err
		}
		return 0, ErrConflict
	}
	return response.Header.Revision, nil // it is durable, even if the cache is late
}

// Set stores a small value whatever was there before.
func (t *Table) Set(ctx context.Context, name string, value []byte, stamp Stamp) error {
	if err := t.store.checkSpace(len(value), toCarryOn); err != nil {
		return err
	}
	key := []byte(t.prefix + name)
	_, err := t.store.transact(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{put(key, encodeValue(key, value, stamp))}})
	return err
}
