package store

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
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
	// Claim must all be free, and are taken with the write. Release are freed with it.
	Claim, Release []string
}

// Commit makes a write, and returns its revision once it is durable and the cache shows it.
func (t *Table) Commit(ctx context.Context, w Write) (int64, error) {
	if len(w.Object) > MaxObjectSize {
		return 0, fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrTooLarge, len(w.Object), MaxObjectSize)
	}
	key, value := t.prefix+w.Name, string(encodeValue(w.Object, w.Stamp))
	conditions := []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(key), "=", w.Expect)}
	var ops []clientv3.Op
	if w.Object == nil {
		ops = append(ops, clientv3.OpPut(deletionKey, value), clientv3.OpDelete(key))
	} else {
		if err := t.store.etcd.room(len(value)); err != nil && !t.shrinks(w) {
			return 0, err
		}
		ops = append(ops, clientv3.OpPut(key, value))
	}
	for _, claim := range w.Claim {
		claim = tablePrefix(Claims) + claim
		conditions = append(conditions, clientv3.Compare(clientv3.ModRevision(claim), "=", 0))
		ops = append(ops, clientv3.OpPut(claim, string(encodeValue([]byte(key), w.Stamp))))
	}
	for _, claim := range w.Release {
		ops = append(ops, clientv3.OpDelete(tablePrefix(Claims)+claim))
	}

	revision, err := t.store.transact(ctx, conditions, ops)
	if errors.Is(err, ErrFull) && w.Object == nil {
		// An etcd over its quota refuses any put, and deleting is the way out.
		return t.store.transact(ctx, conditions, ops[1:])
	}
	return revision, err
}

// shrinks reports whether a write adds next to nothing. Those are let through when space is
// short, since marking objects for deletion and dropping their finalizers is how it is freed.
func (t *Table) shrinks(w Write) bool {
	const slack = 64
	old := t.Get(w.Name)
	return old != nil && (w.Stamp.Verb == "delete" || w.Stamp.Verb == "deletecollection") && len(w.Object) <= len(old.Object)+slack ||
		old != nil && len(w.Object) < len(old.Object)
}

func (s *Store) transact(ctx context.Context, conditions []clientv3.Cmp, ops []clientv3.Op) (int64, error) {
	var response *clientv3.TxnResponse
	err := s.etcd.attempt(ctx, func(ctx context.Context) (err error) {
		response, err = s.etcd.Client().Txn(ctx).If(conditions...).Then(ops...).Commit()
		return err
	})
	switch {
	case errors.Is(err, rpctypes.ErrNoSpace):
		return 0, fmt.Errorf("%w: etcd is over its quota; delete objects, or raise the quota and disarm its alarm", ErrFull)
	case errors.Is(err, rpctypes.ErrRequestTooLarge):
		return 0, fmt.Errorf("%w: etcd refused it", ErrTooLarge)
	case err != nil:
		return 0, err
	}
	err = s.catchUp(ctx, response.Header.Revision)
	if !response.Succeeded {
		if err != nil {
			return 0, err
		}
		return 0, ErrConflict
	}
	return response.Header.Revision, nil // it is durable, even if the cache is late
}

// Set stores a value whatever was there before.
func (t *Table) Set(ctx context.Context, name string, value []byte, stamp Stamp) error {
	_, err := t.store.transact(ctx, nil, []clientv3.Op{clientv3.OpPut(t.prefix+name, string(encodeValue(value, stamp)))})
	return err
}

// unavailable marks an error of etcd's that says nothing about the request itself.
func unavailable(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || errors.Is(err, rpctypes.ErrNoSpace) || errors.Is(err, rpctypes.ErrRequestTooLarge) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}
