package plane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/apiserver"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/elide"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/idle"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/internal/runtime/seed"
	"github.com/miniplane/miniplane/store"
)

// Control is a running control node: etcd, an apiserver and, as a rule, the other parts.
type Control struct {
	Server *apiserver.Server
	Clock  *clock.Clock
	Idle   *idle.Tracker
	// Caches are the parts', and Nearby has their kubelets.
	Caches *kube.Caches
	Nearby kubeletapi.Nearby
	// Admin reaches the API over the network, as the administrator.
	Admin *rest.Config

	config Config
	// home holds the kubeconfig, and state the cluster. They differ for an ephemeral one.
	home, state *Folder
	authority   *pki.Authority
	node        node
	member      *store.Member
	api         port
	standIn     *apiserver.StandIn

	peering    sync.Mutex
	peers      port
	peerServer *http.Server

	// life ends when the node stops or fails.
	life     context.Context
	fail     context.CancelCauseFunc
	cleanups []func()
	stop     sync.Once
}

// Start runs a control node, and returns once it is ready. ctx bounds only the start.
func Start(ctx context.Context, config Config) (_ *Control, err error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	c := &Control{config: config}
	c.life, c.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	var joining, loading bool
	var withdraw func() error
	defer func() {
		if err != nil {
			err = errors.Join(err, c.abandon(joining || loading, withdraw))
		}
	}()
	ctx, cancel := c.Bound(ctx)
	defer cancel()

	if err := c.openFolders(); err != nil {
		return nil, err
	}
	if joining, err = c.prepare(ctx); err != nil {
		return nil, err
	}
	loading = config.Dump != nil
	if joining {
		if withdraw, err = c.join(ctx); err != nil {
			return nil, err
		}
	}
	objects, err := c.openStore(ctx)
	if err != nil {
		return nil, err
	}
	env, err := c.startServer(ctx, objects)
	if err != nil {
		return nil, err
	}
	if !config.APIServerOnly {
		if err := c.startParts(ctx, env); err != nil {
			return nil, err
		}
	}
	// A newcomer gets its vote last: until then the others lose nothing if it fails.
	if c.member != nil {
		if err := c.member.Promote(ctx); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// abandon ends a start that has failed, and leaves nothing of a join or of a dump.
func (c *Control) abandon(newcomer bool, withdraw func() error) (err error) {
	if withdraw != nil {
		err = withdraw() // while its member still runs, in case that has a vote already
	}
	c.Stop()
	if newcomer && err == nil {
		err = c.state.clear()
	}
	return err
}

// Bound returns a context that also ends, with the cause, when the node does.
func (c *Control) Bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	detach := context.AfterFunc(c.life, func() { cancel(context.Cause(c.life)) })
	if c.life.Err() != nil {
		cancel(context.Cause(c.life))
	}
	return ctx, func() {
		detach()
		cancel(nil)
	}
}

// onStop adds a step to Stop, which takes them in reverse.
func (c *Control) onStop(f func()) { c.cleanups = append(c.cleanups, f) }

var errStopped = errors.New("the cluster has been stopped")

// Stop ends everything, and returns once it has ended.
func (c *Control) Stop() {
	c.stop.Do(func() {
		c.fail(errStopped)
		for _, cleanup := range slices.Backward(c.cleanups) {
			cleanup()
		}
	})
}

// Wait returns nil when ctx ends, or the reason if the node fails first.
func (c *Control) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-c.life.Done():
		return context.Cause(c.life)
	}
}

func (c *Control) openFolders() (err error) {
	if c.config.DataDir != "" {
		if c.home, err = lockFolder(c.config.DataDir, lockFile, c.config.files()...); err != nil {
			return err
		}
		c.onStop(c.home.Close)
	}
	c.state = c.home
	if c.config.Ephemeral || c.home == nil {
		dir, err := os.MkdirTemp("", "miniplane-")
		if err != nil {
			return err
		}
		c.onStop(func() { _ = os.RemoveAll(dir) }) // it is the system's to sweep up otherwise
		c.state = &Folder{dir: dir}
	}
	if c.config.NoSync {
		c.state.durable = false
	}
	return c.state.checkFormat()
}

// prepare finds out which node this is and opens the API's port, before anything is changed for good.
func (c *Control) prepare(ctx context.Context) (joining bool, err error) {
	if c.node, err = c.state.node(); err != nil {
		return false, err
	}
	if c.config.Dump != nil && (c.state.has(memberDir) || c.node.Joined) {
		return false, fmt.Errorf("data folder %s already holds a cluster, which a dump never replaces: choose another --data-dir, add --ephemeral, or leave out --from-dump to go on with that one", c.state.dir)
	}
	server := &c.config.APIServer
	if c.config.Join != nil {
		if joining, err = c.config.Join.check(c.state, c.node); err != nil {
			return false, err
		}
		// The default port is the first control node's, even while that is down.
		server.Listen, server.Advertise = cmp.Or(server.Listen, c.node.Listen, "127.0.0.1:0"), cmp.Or(server.Advertise, c.node.Advertise)
	} else if c.node.Role == controlapi.Compute {
		return false, fmt.Errorf("data folder %s holds the compute node %s: start that with `miniplane join`, or choose another --data-dir", c.state.dir, c.node.Name)
	}
	if c.api, err = listen(server.Listen, server.Advertise, c.node.APIPort); err != nil {
		return false, err
	}
	c.onStop(func() { _ = c.api.Close() }) // as a rule the server has closed it
	if c.config.FromSnapshot != "" {
		if err := c.restore(ctx); err != nil {
			return false, err
		}
	}
	if c.node.Name == "" {
		c.node.Name, c.node.Role = FirstControlNode, controlapi.Control
	}
	return joining, c.claimRestoredVolumes()
}

// Name returns the control node's.
func (c *Control) Name() string { return c.node.Name }

func (c *Control) openStore(ctx context.Context) (*store.Store, error) {
	var err error
	if c.authority, err = c.state.authority(); err != nil {
		return nil, err
	}
	start := c.startMember
	if c.config.Private && !c.config.Literal {
		start = func(context.Context) (store.Etcd, error) { return &store.Memory{}, nil }
	} else if len(c.config.Etcd.Servers) > 0 {
		start = c.connectEtcd
	} else if err := c.state.claim(memberDir); err != nil {
		return nil, err
	}
	etcd, err := start(ctx)
	if err != nil {
		return nil, err
	}
	if c.node.APIPort != c.api.number {
		c.node.APIPort = c.api.number
		if err := c.saveNode(); err != nil {
			return nil, err
		}
	}
	objects, err := store.Open(ctx, etcd, store.Options{Log: c.config.Log, CompactionInterval: c.config.CompactionInterval})
	if err != nil {
		return nil, err
	}
	c.onStop(objects.Close)
	if c.authority == nil {
		err = store.Retry(func() error { return c.shareAuthority(ctx, objects) })
	}
	return objects, err
}

func (c *Control) startServer(ctx context.Context, objects *store.Store) (_ runner.Env, err error) {
	offset, reached := apiserver.ClockOffset(objects)
	c.Clock = clock.New(offset)
	c.Clock.AdvanceTo(c.config.DumpedAt)
	if !c.config.PausedAt.IsZero() {
		c.Clock = clock.NewPaused(c.config.PausedAt)
		c.Clock.AdvanceTo(reached)
	}
	env, registry := newEnv(c.Clock, c.config.Seed, c.config.Log)
	c.Idle, env.Private = env.Idle, c.config.Private
	c.Server, err = apiserver.Start(ctx, c.config.APIServer, apiserver.Setup{
		Env: env, Store: objects, Member: c.member, Authority: c.authority, Registry: registry,
		Listener: c.api, URL: c.api.url(), OpenPeers: c.openPeers,
		Name: c.node.Name, Nodes: c.config.Nodes, Dump: c.config.Dump, WithParts: !c.config.APIServerOnly, StandIn: c.standIn,
		Nearby: &c.Nearby, Private: c.config.Private, Literal: c.config.Literal,
	})
	if err != nil {
		return env, err
	}
	c.onStop(c.Server.Stop)
	c.Admin, err = c.Server.Config(identity.Admin, identity.Masters)
	return env, err
}

// newEnv returns what a process's parts share, but for the caches.
func newEnv(clusterClock *clock.Clock, s seed.Seed, log *slog.Logger) (runner.Env, *prometheus.Registry) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return runner.Env{
		Clock: clusterClock, Seed: cmp.Or(s, seed.Random()), Log: log, Idle: &idle.Tracker{}, Elide: elide.New(clusterClock), Metrics: runner.NewMetrics(registry),
	}, registry
}

func (c *Control) startParts(ctx context.Context, env runner.Env) error {
	options := c.config.PartOptions
	kubelets := c.node.kubelets(options.Kubelet, c.state.dir)
	for _, k := range kubelets {
		lock, err := lockHost(k)
		if err != nil {
			return err
		}
		c.onStop(lock.Close)
	}
	selection, err := ParseSelection(options.Enabled)
	if err != nil {
		return err
	}
	s := &supervisor{
		env: env, options: options, node: c.node.Name, kubelets: kubelets, fail: c.fail, nearby: &c.Nearby,
		config: func(user string) (*rest.Config, error) { return c.Server.InProcess(user, identity.Parts) },
	}
	c.onStop(s.running.Wait)
	if err := s.start(c.life, selection.Parts()); err != nil {
		return err
	}
	c.Caches = s.first
	err = idle.AtStart(ctx, c.config.Log, c.Idle.Wait)
	return cmp.Or(context.Cause(c.life), err)
}
