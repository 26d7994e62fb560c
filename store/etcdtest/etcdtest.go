// Package etcdtest runs an etcd with its default limits on loopback, for tests of --etcd-servers.
//
// Its Go names are not for other programs, and may change in any release.
package etcdtest

import (
	"context"
	"net/url"
	"os"
	"sync"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

// Server is an etcd that runs until the test ends.
type Server struct {
	t      testing.TB
	config *embed.Config
	etcd   *embed.Etcd

	// serving is held for reading by each request that is inside etcd.
	serving sync.RWMutex
	stopped bool
}

// Start runs an etcd, with the changes that options make to its settings.
func Start(t testing.TB, options ...func(*embed.Config)) *Server {
	t.Helper()
	config := embed.NewConfig()
	config.Dir, config.UnsafeNoFsync, config.TickMs = t.TempDir(), true, 10
	config.ElectionMs = 5 * config.TickMs
	config.ListenClientUrls, config.ListenPeerUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}, nil
	config.EnableGRPCGateway = false
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	for _, option := range options {
		option(config)
	}
	s := &Server{t: t, config: config}
	config.GRPCAdditionalServerOptions = append(config.GRPCAdditionalServerOptions, grpc.ChainUnaryInterceptor(s.unlessStopped))
	s.start()
	t.Cleanup(s.stop)
	return s
}

// Intercept has requests go through an interceptor.
func Intercept(interceptor grpc.UnaryServerInterceptor) func(*embed.Config) {
	return func(c *embed.Config) {
		c.GRPCAdditionalServerOptions = []grpc.ServerOption{grpc.ChainUnaryInterceptor(interceptor)}
	}
}

// unlessStopped keeps requests from a closed database, on which etcd panics.
func (s *Server) unlessStopped(ctx context.Context, request any, _ *grpc.UnaryServerInfo, serve grpc.UnaryHandler) (any, error) {
	s.serving.RLock()
	defer s.serving.RUnlock()
	if s.stopped {
		return nil, rpctypes.ErrGRPCStopped
	}
	return serve(ctx, request)
}

func (s *Server) setStopped(stopped bool) {
	s.serving.Lock()
	defer s.serving.Unlock()
	s.stopped = stopped
}

func (s *Server) start() {
	s.t.Helper()
	s.setStopped(false)
	etcd, err := embed.StartEtcd(s.config)
	if err != nil {
		s.t.Fatal(err)
	}
	<-etcd.Server.ReadyNotify()
	s.etcd = etcd
	s.config.ListenClientUrls[0].Host = etcd.Clients[0].Addr().String()
}

func (s *Server) stop() {
	s.setStopped(true)
	s.etcd.Server.HardStop() // or Close would wait for the clients' watches
	s.etcd.Close()
}

// URL returns its address, which outlasts restarts.
func (s *Server) URL() string { return s.config.ListenClientUrls[0].String() }

// Client returns a client that lasts until the next restart, and passes by the interceptor.
func (s *Server) Client() clientv3.KV { return v3client.New(s.etcd.Server).KV }

// Backup restarts the server, and returns a copy of its folder from in between.
func (s *Server) Backup() (dir string) {
	s.t.Helper()
	s.stop()
	dir = s.t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(s.config.Dir)); err != nil {
		s.t.Fatal(err)
	}
	s.start()
	return dir
}

// Restore restarts the server from a backup. prepare may write to it before any client can reach it.
func (s *Server) Restore(backup string, prepare func(clientv3.KV)) {
	s.t.Helper()
	hidden := Start(s.t, func(c *embed.Config) { c.Dir = backup })
	prepare(hidden.Client())
	prepared := hidden.Backup()
	s.stop()
	s.config.Dir = prepared
	s.start()
}
