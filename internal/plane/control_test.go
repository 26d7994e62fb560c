package plane

import (
	"context"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

// startEtcd starts an etcd whose requests go through an interceptor, and returns its address.
func startEtcd(t *testing.T, intercept grpc.UnaryServerInterceptor) string {
	config := embed.NewConfig()
	config.Dir, config.UnsafeNoFsync, config.TickMs = t.TempDir(), true, 10
	config.ElectionMs = 5 * config.TickMs
	config.ListenClientUrls, config.ListenPeerUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}, nil
	config.EnableGRPCGateway = false
	config.GRPCAdditionalServerOptions = []grpc.ServerOption{grpc.ChainUnaryInterceptor(intercept)}
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(etcd.Close)
	<-etcd.Server.ReadyNotify()
	return "http://" + etcd.Clients[0].Addr().String()
}

func TestAStartOutlastsAWriteThatAnElectionCutsOff(t *testing.T) {
	for _, key := range []string{"/authority", "/namespaces/default", "/settings/furnished", "/machines/servers/"} {
		for fate, made := range map[string]bool{"made": true, "lost": false} {
			t.Run(fate+key, func(t *testing.T) {
				var cut atomic.Bool
				config := Config{APIServerOnly: true}
				config.APIServer.Listen = "127.0.0.1:0"
				config.Etcd.Servers = []string{startEtcd(t, func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, serve grpc.UnaryHandler) (any, error) {
					txn, isTxn := request.(*pb.TxnRequest)
					if !isTxn || !strings.Contains(string(txn.Success[0].GetRequestPut().GetKey()), key) || cut.Swap(true) {
						return serve(ctx, request)
					}
					if made {
						_, _ = serve(ctx, request)
					}
					return nil, rpctypes.ErrGRPCTimeoutDueToLeaderFail
				})}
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
