package plane

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"

	"github.com/miniplane/miniplane/store/etcdtest"
)

func puts(txn *pb.TxnRequest, key string) bool {
	return slices.ContainsFunc(txn.GetSuccess(), func(op *pb.RequestOp) bool {
		return strings.Contains(string(op.GetRequestPut().GetKey()), key) || puts(op.GetRequestTxn(), key)
	})
}

func TestAStartOutlastsAWriteThatAnElectionCutsOff(t *testing.T) {
	for _, key := range []string{"/authority", "/namespaces/default", "/settings/furnished", "/machines/servers/"} {
		for fate, made := range map[string]bool{"made": true, "lost": false} {
			t.Run(fate+key, func(t *testing.T) {
				var cut atomic.Bool
				config := Config{APIServerOnly: true}
				config.APIServer.Listen = "127.0.0.1:0"
				config.Etcd.Servers = []string{etcdtest.Start(t, etcdtest.Intercept(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, serve grpc.UnaryHandler) (any, error) {
					txn, isTxn := request.(*pb.TxnRequest)
					if !isTxn || !puts(txn, key) || cut.Swap(true) {
						return serve(ctx, request)
					}
					if made {
						_, _ = serve(ctx, request)
					}
					return nil, rpctypes.ErrGRPCTimeoutDueToLeaderFail
				})).URL()}
				control, err := Start(t.Context(), config)
				if err != nil {
					t.Fatal(err)
				}
				defer control.Stop()
				if servers := control.Server.Servers(); !cut.Load() || len(servers) != 1 {
					t.Errorf("a write was cut off: %v; the servers are %v", cut.Load(), servers)
				}
			})
		}
	}
}
