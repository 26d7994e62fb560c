package store

import (
	"fmt"
	"hash/crc32"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Here is what a write depends on beside its own object, as conditions of its transaction.

// By default etcd takes 128 conditions or operations in a transaction. Nested ones share that
// number with their parent, so that this many of this many each are the most that fits.
const opsPerTxn = 64

// reserve adds a write's reservations to its transaction. It returns ErrConflict if one is known to be taken.
func (s *Store) reserve(txn *pb.TxnRequest, holder []byte, w Write) error {
	if len(w.Reserve)+len(w.Release) == 0 {
		return nil
	}
	claims, many := s.Table(Reservations), len(w.Reserve) > opsPerTxn
	if many {
		// One condition stands for all: they were free at a revision, and nothing has been reserved since.
		txn.Compare = append(txn.Compare, noneCreatedSince(claims.prefix, s.Revision()))
		if s.anyReserved(w.Reserve) {
			return ErrConflict
		}
	}
	ops := s.reservationsFor(holder, w.Reserve, w.Stamp)
	if !many {
		for _, op := range ops {
			txn.Compare = append(txn.Compare, writtenAt(op.GetRequestPut().Key, 0))
		}
	}
	for _, name := range w.Release {
		ops = append(ops, remove([]byte(claims.prefix+name)))
	}
	txn.Success = append(txn.Success, nested(ops)...)
	return nil
}

// reservationsFor returns the puts that give an object's key some reservations.
func (s *Store) reservationsFor(holder []byte, names []string, stamp Stamp) (ops []*pb.RequestOp) {
	for _, name := range names {
		key := []byte(s.Table(Reservations).prefix + name)
		ops = append(ops, put(key, encodeValue(key, holder, stamp)))
	}
	return ops
}

// nested puts operations in transactions of their own, if they are too many for one.
func nested(ops []*pb.RequestOp) (txns []*pb.RequestOp) {
	if len(ops) <= opsPerTxn {
		return ops
	}
	for some := range slices.Chunk(ops, opsPerTxn) {
		txns = append(txns, &pb.RequestOp{Request: &pb.RequestOp_RequestTxn{RequestTxn: &pb.TxnRequest{Success: some}}})
	}
	return txns
}

func (s *Store) anyReserved(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return s.Table(Reservations).Get(name) != nil })
}

// Precondition is what a write was allowed on, and other apiservers may change.
type Precondition struct {
	// Namespace is the one that Rules and Turn are about.
	Namespace string
	// Rules is the table that must have gained no object.
	Rules *Table
	// Turn says that no other write with Turn must have been made.
	Turn bool
}

// addPrecondition runs a write's Allow, and makes its transaction depend on what that has seen.
func (s *Store) addPrecondition(txn *pb.TxnRequest, w Write) (added bool, err error) {
	if w.Allow == nil {
		return false, nil
	}
	seen := s.Revision()
	p, err := w.Allow()
	if err != nil || s.etcd.alone() {
		return false, err
	}
	txn.Compare = append(txn.Compare, noneCreatedSince(p.Rules.prefix+p.Namespace+"/", seen))
	if p.Turn {
		// Namespaces share a few keys, which then need no cleaning up.
		const keys = 256
		key := fmt.Appendf(nil, "%s%d", turnsPrefix, crc32.ChecksumIEEE([]byte(p.Namespace))%keys)
		unchanged := writtenAt(key, seen+1)
		unchanged.Result = pb.Compare_LESS
		txn.Compare = append(txn.Compare, unchanged)
		txn.Success = append(txn.Success, put(key, encodeValue(key, nil, w.Stamp)))
	}
	return true, nil
}

func noneCreatedSince(prefix string, revision int64) *pb.Compare {
	return &pb.Compare{
		Key: []byte(prefix), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(prefix)),
		Target: pb.Compare_CREATE, Result: pb.Compare_LESS, TargetUnion: &pb.Compare_CreateRevision{CreateRevision: revision + 1},
	}
}
