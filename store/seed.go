package store

import (
	"context"
	"fmt"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// Seed is one of the objects that a cluster begins with.
type Seed struct {
	Table  *Table
	Name   string
	Object []byte
	// Reserve has the reservations that it holds.
	Reserve []string
}

// Plant stores objects in one transaction, unless one of their tables has any: then it returns ErrConflict.
// They share a revision, in the middle of which no watch can resume, so it is only for a cluster that
// serves nobody yet.
func (s *Store) Plant(ctx context.Context, seeds []Seed, stamp Stamp) error {
	txn := &pb.TxnRequest{}
	var tables []*Table
	for _, seed := range seeds {
		if !slices.Contains(tables, seed.Table) {
			tables = append(tables, seed.Table)
			txn.Compare = append(txn.Compare, noneCreatedSince(seed.Table.prefix, 0))
		}
	}
	return s.putAll(ctx, txn, seeds, stamp)
}

// Import is Plant for any number of objects, in as many transactions as it takes. They replace those
// of their names. progress is told how many are stored.
func (s *Store) Import(ctx context.Context, seeds []Seed, stamp Stamp, progress func(stored int)) error {
	const maxOps = opsPerTxn * opsPerTxn / 4
	for done := 0; done < len(seeds); progress(done) {
		first, size, ops := done, 0, 0
		for ; done < len(seeds) && ops < maxOps && (done == first || size+len(seeds[done].Object) < MaxObjectSize); done++ {
			size, ops = size+len(seeds[done].Object), ops+1+len(seeds[done].Reserve)
		}
		if size > MaxObjectSize {
			return fmt.Errorf("%s: %w: it has %d bytes, and the limit is %d", seeds[first].Name, ErrTooLarge, size, MaxObjectSize)
		}
		if err := s.putAll(ctx, &pb.TxnRequest{}, seeds[first:done], stamp); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) putAll(ctx context.Context, txn *pb.TxnRequest, seeds []Seed, stamp Stamp) error {
	var ops []*pb.RequestOp
	size := 0
	for _, seed := range seeds {
		key := []byte(seed.Table.prefix + seed.Name)
		ops = append(ops, put(key, encodeValue(key, seed.Object, stamp)))
		ops = append(ops, s.reservationsFor(key, seed.Reserve, stamp)...)
		size += len(seed.Object) + (1+len(seed.Reserve))*recordOverhead
	}
	txn.Success = nested(ops)
	if err := s.checkSpace(size, toCarryOn); err != nil {
		return err
	}
	_, err := s.transact(ctx, txn)
	return err
}
