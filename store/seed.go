package store

import (
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// Seed is one of the objects that a cluster begins with.
type Seed struct {
	Table  *Table
	Name   string
	Object []byte
}

// Plant stores objects in one transaction, unless one of their tables has any: then it returns ErrConflict.
// They share a revision, in the middle of which no watch can resume, so it is only for a cluster that
// serves nobody yet.
func (s *Store) Plant(ctx context.Context, seeds []Seed, stamp Stamp) error {
	txn, size := &pb.TxnRequest{}, 0
	var tables []*Table
	for some := range slices.Chunk(seeds, opsPerTxn) {
		nested := &pb.TxnRequest{}
		for _, seed := range some {
			if !slices.Contains(tables, seed.Table) {
				tables = append(tables, seed.Table)
				txn.Compare = append(txn.Compare, noneCreatedSince(seed.Table.prefix, 0))
			}
			key := []byte(seed.Table.prefix + seed.Name)
			nested.Success = append(nested.Success, put(key, encodeValue(key, seed.Object, stamp)))
			size += len(seed.Object) + recordOverhead
		}
		txn.Success = append(txn.Success, &pb.RequestOp{Request: &pb.RequestOp_RequestTxn{RequestTxn: nested}})
	}
	if err := s.checkSpace(size, toCarryOn); err != nil {
		return err
	}
	_, err := s.transact(ctx, txn)
	return err
}
