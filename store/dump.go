package store

import (
	"context"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/miniplane/miniplane/internal/runtime/wire"
)

// A dump is a series of batches, each a protobuf message that repeats a key and its value.
const (
	dumpKey protowire.Number = iota + 1
	dumpValue
)

// A batch fits in one transaction.
const (
	batchKeys = 1000
	batchSize = 1 << 20
)

// Dump passes on every object and setting, as they were at one revision, in batches. It leaves out
// what belongs to this cluster's machines and keys, and so would be wrong in a copy.
func (s *Store) Dump(ctx context.Context, emit func(batch []byte) error) error {
	var batch []byte
	keys := 0
	_, err := s.scan(ctx, 0, func(kv *mvccpb.KeyValue) error {
		if resource, _, _ := splitKey(kv.Key); resource == Machines {
			return nil
		}
		batch = append(wire.AppendFieldHead(batch, dumpKey, len(kv.Key)), kv.Key...)
		batch = append(wire.AppendFieldHead(batch, dumpValue, len(kv.Value)), kv.Value...)
		keys++
		if keys < batchKeys && len(batch) < batchSize {
			return nil
		}
		full := batch
		batch, keys = batch[:0], 0
		return emit(full)
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	return emit(batch)
}

// Load puts a batch of a dump into a member that no store has opened yet. Values go in as they
// are: the store migrates those of format 1, and what was damaged stays so.
func (m *Member) Load(ctx context.Context, batch []byte) error {
	var puts []clientv3.Op
	var key string
	err := wire.Fields(batch, func(number protowire.Number, value []byte) error {
		if number == dumpKey {
			key = string(value)
			return nil
		}
		if !strings.HasPrefix(key, keyPrefix) {
			return fmt.Errorf("%q is not a stored object", key)
		}
		puts = append(puts, clientv3.OpPut(key, string(value)))
		return nil
	})
	if err == nil {
		_, err = m.client.Txn(ctx).Then(puts...).Commit()
	}
	return err
}
