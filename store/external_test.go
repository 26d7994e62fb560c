package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"google.golang.org/grpc"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/miniplane/miniplane/store/etcdtest"
)

var quiet = Options{Log: slog.New(slog.DiscardHandler)}

func connect(t *testing.T, etcd *etcdtest.Server) *External {
	external := must(Connect(t.Context(), ExternalOptions{Servers: []string{etcd.URL()}}))
	t.Cleanup(external.Close)
	return external
}

func openOn(t *testing.T, etcd *etcdtest.Server) *Store {
	s := must(Open(t.Context(), connect(t, etcd), quiet))
	t.Cleanup(s.Close)
	return s
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	var err error
	if wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		err = try()
		return err == nil, nil
	}) != nil {
		t.Fatal(err)
	}
}

func TestAnEtcdWhoseProgressNoticesCannotBeTrustedIsRefused(t *testing.T) {
	var version atomic.Pointer[string]
	etcd := etcdtest.Start(t, etcdtest.Intercept(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, serve grpc.UnaryHandler) (any, error) {
		response, err := serve(ctx, request)
		if status, ok := response.(*pb.StatusResponse); ok {
			status.Version = *version.Load()
		}
		return response, err
	}))
	for text, refused := range map[string]bool{
		"3.3.27": true, "3.4.23": true, "3.4.30": true, "3.5.0-rc.1": true, "3.5.12": true,
		"3.4.31": false, "3.5.13": false, "3.6.0": false, "4.0.0": false,
	} {
		version.Store(&text)
		external, err := Connect(t.Context(), ExternalOptions{Servers: []string{etcd.URL()}})
		if err == nil {
			external.Close()
		}
		if refused != (err != nil) || refused && !strings.Contains(err.Error(), "version "+text) {
			t.Errorf("%s: %v", text, err)
		}
	}

	version.Store(new("3.6.0"))
	external := connect(t, etcd)
	version.Store(new("3.4.23"))
	if err := external.watch(t.Context(), 1, nil); !errors.Is(err, errTooOld) {
		t.Errorf("a watch on a server that was replaced since the start: %v", err)
	}
}

func TestARestoredEtcdIsReadAnew(t *testing.T) {
	// Whether etcd is behind the cache, level with it or ahead, by the time that we reach it again.
	for _, writesSince := range []int{0, 2, 5} {
		t.Run(fmt.Sprint(writesSince, " writes since"), func(t *testing.T) {
			t.Parallel()
			etcd := etcdtest.Start(t)
			s := openOn(t, etcd)
			table := s.Table(things)
			kept := must(table.Commit(t.Context(), Write{Name: "a", Object: []byte("backed up")}))
			backup := etcd.Backup()
			eventually(t, func() error { return s.Sync(t.Context()) })
			if _, _, err := table.After(kept-1, 1); err != nil || s.History() != 0 {
				t.Fatalf("a plain restart has ended the watches: %v", err)
			}
			must(table.Commit(t.Context(), Write{Name: "a", Expect: kept, Object: []byte("undone")}))
			undone := must(table.Commit(t.Context(), Write{Name: "b", Object: []byte("undone")}))

			etcd.Restore(backup, func(kv clientv3.KV) {
				for range writesSince {
					must(kv.Put(t.Context(), "/another/user", "of this etcd"))
				}
			})
			eventually(t, func() error { return s.Sync(t.Context()) })
			if got := contents(table.Now(), ""); !slices.Equal(got, []string{"a=backed up"}) || s.History() == 0 {
				t.Errorf("the cache holds %v, of history %d", got, s.History())
			}
			if s.Undone(undone) != (writesSince == 0) {
				t.Errorf("revision %d counts as undone: %v", undone, s.Undone(undone))
			}
			next := must(table.Commit(t.Context(), Write{Name: "a", Expect: kept, Object: []byte("next")}))
			if got := table.Now(); got.Revision != next || !slices.Equal(contents(got, ""), []string{"a=next"}) {
				t.Errorf("after a write at %d the cache holds %v at %d", next, contents(got, ""), got.Revision)
			}
		})
	}
}

func TestEveryNodePortCanBeClaimedAtOnceWithinEtcdsDefaults(t *testing.T) {
	etcd := etcdtest.Start(t)
	s, other := openOn(t, etcd), openOn(t, etcd)
	table := s.Table(things)
	for _, count := range []int{64, 65, 127, 130, 2768} {
		var ports []string
		for i := range count {
			ports = append(ports, fmt.Sprint("port/", i))
		}
		last := ports[count-1:]
		rival := must(other.Table(things).Commit(t.Context(), Write{Name: "rival", Object: []byte("1"), Reserve: last}))
		all := Write{Name: "all", Object: []byte("1"), Reserve: ports}
		if _, err := table.Commit(t.Context(), all); !errors.Is(err, ErrConflict) || s.Table(Reservations).Len() != 1 {
			t.Fatalf("%d claims of which one is taken: %v, and %d are held", count, err, s.Table(Reservations).Len())
		}
		must(table.Commit(t.Context(), Write{Name: "rival", Expect: rival, Release: last}))
		made := must(table.Commit(t.Context(), all))
		held := s.Table(Reservations).Len()
		must(table.Commit(t.Context(), Write{Name: "all", Expect: made, Release: ports}))
		if left := s.Table(Reservations).Len(); held != count || left != 0 {
			t.Fatalf("of %d claims %d were held, and %d are left", count, held, left)
		}
	}
}

func TestEtcdsRefusalsAreNotTakenForAnOutage(t *testing.T) {
	var answer atomic.Pointer[error]
	etcd := etcdtest.Start(t, etcdtest.Intercept(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, serve grpc.UnaryHandler) (any, error) {
		if _, isTxn := request.(*pb.TxnRequest); isTxn {
			return nil, *answer.Load()
		}
		return serve(ctx, request)
	}), func(c *embed.Config) { c.MaxRequestBytes = 10_000 })
	table := openOn(t, etcd).Table(things)
	for given, want := range map[error]error{
		rpctypes.ErrGRPCTooManyOps: ErrRefused, rpctypes.ErrGRPCPermissionDenied: ErrRefused, rpctypes.ErrGRPCCorrupt: ErrRefused,
		rpctypes.ErrGRPCRequestTooLarge: ErrTooLarge, rpctypes.ErrGRPCNoSpace: ErrFull,
		rpctypes.ErrGRPCTimeout: ErrUnavailable, rpctypes.ErrGRPCRequestTooManyRequests: ErrUnavailable,
	} {
		answer.Store(&given)
		if _, err := table.Commit(t.Context(), Write{Name: "a", Object: []byte("1")}); !errors.Is(err, want) || errors.Is(err, ErrUnavailable) != errors.Is(want, ErrUnavailable) {
			t.Errorf("%v is reported as %v", given, err)
		}
	}
	if _, err := table.Commit(t.Context(), Write{Name: "a", Object: make([]byte, 1<<20)}); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a write that gRPC turns away is reported as %v", err)
	}
}

func TestAnEtcdOverItsQuotaTakesWritesAgainOnceThereIsRoom(t *testing.T) {
	for name, restart := range map[string]bool{"while running": false, "after a restart": true} {
		t.Run(name, func(t *testing.T) {
			etcd := etcdtest.Start(t, func(c *embed.Config) { c.QuotaBackendBytes, c.BackendBatchLimit = 4<<20, 1 })
			s := openOn(t, etcd)
			write := func(name string) error {
				_, err := s.Table(things).Commit(t.Context(), Write{Name: name, Object: bytes.Repeat([]byte("x"), 200<<10)})
				return err
			}
			for i := 0; !errors.Is(write(fmt.Sprint("bulk/", i)), ErrFull); i++ {
				if i == 100 {
					t.Fatal("no write is refused")
				}
			}
			if restart {
				s.Close()
				must(etcd.Client().Delete(t.Context(), tablePrefix(things), clientv3.WithPrefix()))
				s = openOn(t, etcd)
				check(t, write("again"))
				return
			}
			s.Table(things).Now().Range("", "", func(r *Record) bool {
				must(s.Table(things).Commit(t.Context(), Write{Name: r.Name, Expect: r.Revision}))
				return true
			})
			eventually(t, func() error { return write("again") })
		})
	}
}

func TestAnEtcdOfAnotherKubernetesIsRefused(t *testing.T) {
	etcd := etcdtest.Start(t)
	must(etcd.Client().Put(t.Context(), "/registry/pods/default/web", "k8s\x00"))
	if _, err := Open(t.Context(), connect(t, etcd), quiet); !strings.Contains(fmt.Sprint(err), "not written by miniplane") {
		t.Errorf("the start gave %v", err)
	}
}
