package store

import (
	"bytes"
	"context"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/internal/runtime/wire"
	"github.com/miniplane/miniplane/store/etcdtest"
	"github.com/miniplane/miniplane/store/snapshot"
)

// putFormat1 fills an etcd with what the release of format 1 has stored, and returns that by key.
func putFormat1(t *testing.T, etcd clientv3.KV) map[string][]byte {
	file := must(os.Open("../test/multinode/testdata/format-1.snapshot"))
	defer file.Close()
	values, key := map[string][]byte{}, ""
	check(t, snapshot.Read(file, snapshot.Visitor{Objects: func(batch []byte) error {
		return wire.Fields(batch, func(number protowire.Number, field []byte) (err error) {
			if number == dumpKey {
				key = string(field)
			} else {
				values[key] = field
				_, err = etcd.Put(t.Context(), key, string(field))
			}
			return err
		})
	}}))
	if len(values) < 50 {
		t.Fatalf("the snapshot has only %d values", len(values))
	}
	return values
}

// countMigrated checks that each value says what it did, and returns how many have a checksum.
func countMigrated(t *testing.T, etcd clientv3.KV, before map[string][]byte) (migrated int) {
	t.Helper()
	stored, table := must(etcd.Get(t.Context(), keyPrefix, clientv3.WithPrefix())).Kvs, &Table{}
	if len(stored) != len(before) {
		t.Fatalf("%d keys have become %d", len(before), len(stored))
	}
	for _, kv := range stored {
		old, now := table.newRecord("", 0, kv.Key, before[string(kv.Key)]), table.newRecord("", 0, kv.Key, kv.Value)
		if !old.format1 || now.Damage() != nil || !bytes.Equal(old.Object, now.Object) || old.Stamp() != now.Stamp() || old.nanos() != now.nanos() {
			t.Fatalf("%s was %q, and is %q", kv.Key, before[string(kv.Key)], kv.Value)
		}
		if hasChecksum(kv.Key, kv.Value) {
			migrated++
		}
	}
	return migrated
}

func TestAMigrationThatIsCutOffIsFinishedBySeveralApiserversAtOnce(t *testing.T) {
	const made = 20
	var writes atomic.Int32
	var dying atomic.Bool
	starting, die := context.WithCancel(t.Context())
	defer die()
	etcd := etcdtest.Start(t, etcdtest.Intercept(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, serve grpc.UnaryHandler) (any, error) {
		if _, isTxn := request.(*pb.TxnRequest); !isTxn || !dying.Load() {
			return serve(ctx, request)
		}
		switch n := writes.Add(1); {
		case n == made:
			defer die()
		case n > made:
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return serve(ctx, request)
	}))
	before := putFormat1(t, etcd.Client())

	dying.Store(true)
	must(Open(starting, connect(t, etcd), quiet)).Close()
	dying.Store(false)
	if got := countMigrated(t, etcd.Client(), before); got == 0 || got == len(before) {
		t.Fatalf("%d of %d values were migrated before the crash", got, len(before))
	}

	var starts sync.WaitGroup
	for range 3 {
		external := connect(t, etcd)
		starts.Go(func() { must(Open(t.Context(), external, quiet)).Close() })
	}
	starts.Wait()
	if got := countMigrated(t, etcd.Client(), before); got != len(before) {
		t.Errorf("%d of %d values have a checksum", got, len(before))
	}
}

func TestWhatAControlNodeOfFormat1WritesIsReadAndMigratedAtTheNextStart(t *testing.T) {
	members := twoMembers(t)
	upgraded := must(Open(t.Context(), members[0], quiet))
	defer upgraded.Close()
	before := putFormat1(t, members[1].Client())
	check(t, upgraded.Sync(t.Context()))
	configMaps := upgraded.Table(schema.GroupResource{Resource: "configmaps"})
	if r := configMaps.Get("default/account"); r.Damage() != nil || !bytes.Contains(r.Object, []byte("1000")) {
		t.Fatalf("the upgraded node reads %q: %v", r.Object, r.Damage())
	}

	must(Open(t.Context(), members[1], quiet)).Close()
	if got := countMigrated(t, members[0].Client(), before); got != len(before) {
		t.Errorf("%d of %d values have a checksum", got, len(before))
	}
	check(t, upgraded.Sync(t.Context()))
	if configMaps.Get("default/account").Verify(func() error { return os.ErrInvalid }) == nil {
		t.Error("a value is trusted to decode just because it has been migrated")
	}
}
