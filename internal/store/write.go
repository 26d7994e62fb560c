package store

import (
	"context"
	"errors"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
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
	key, value := []byte(t.prefix+w.Name), encodeValue(w.Object, w.Stamp)
	conditions := []*pb.Compare{writtenAt(key, w.Expect)}
	var ops []*pb.RequestOp
	stampsDelete := w.Object == nil && Journaled(t.resource)
	switch {
	case stampsDelete:
		ops = append(ops, put([]byte(deletionKey), value), remove(key))
	case w.Object == nil:
		ops = append(ops, remove(key))
	default:
		if err := t.store.etcd.room(len(value)); err != nil && !t.shrinks(w) {
			return 0, err
		}
		ops = append(ops, put(key, value))
	}
	for _, claim := range w.Claim {
		claimKey := []byte(tablePrefix(Claims) + claim)
		conditions, ops = append(conditions, writtenAt(claimKey, 0)), append(ops, put(claimKey, encodeValue(key, w.Stamp)))
	}
	for _, claim := range w.Release {
		ops = append(ops, remove([]byte(tablePrefix(Claims)+claim)))
	}

	revision, err := t.store.transact(ctx, conditions, ops)
	if errors.Is(err, ErrFull) && stampsDelete {
		// An etcd over its quota refuses any put, and deleting is the way out.
		return t.store.transact(ctx, conditions, ops[1:])
	}
	return revision, err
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

// shrinks reports whether a write adds next to nothing. Those are let through when space is
// short, since marking objects for deletion and dropping their finalizers is how it is freed.
func (t *Table) shrinks(w Write) bool {
	const slack = 64
	old := t.Get(w.Name)
	return old != nil && (w.Stamp.Verb == "delete" || w.Stamp.Verb == "deletecollection") && len(w.Object) <= len(old.Object)+slack ||
		old != nil && len(w.Object) < len(old.Object)
}

func (s *Store) transact(ctx context.Context, conditions []*pb.Compare, ops []*pb.RequestOp) (int64, error) {
	var response *pb.TxnResponse
	err := s.etcd.attempt(ctx, func(ctx context.Context) (err error) {
		response, err = s.etcd.txn(ctx, &pb.TxnRequest{Compare: conditions, Success: ops})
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
	_, err := t.store.transact(ctx, nil, []*pb.RequestOp{put([]byte(t.prefix+name), encodeValue(value, stamp))})
	return err
}

// unavailable marks an error of etcd's that says nothing about the request itself.
func unavailable(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || errors.Is(err, rpctypes.ErrNoSpace) || errors.Is(err, rpctypes.ErrRequestTooLarge) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

// Insist takes a step that is safe to repeat, and takes it a few more times while etcd leaves it
// unanswered, as it does in an election. The step may give that as ErrUnavailable or as a 503.
func Insist(step func() error) error {
	return retry.OnError(retry.DefaultRetry, func(err error) bool {
		return errors.Is(err, ErrUnavailable) || apierrors.IsServiceUnavailable(err)
	}, step)
}
