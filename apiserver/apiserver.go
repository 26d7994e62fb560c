// Package apiserver serves the Kubernetes API over a store.
//
// Releases keep the fields of Options, which cluster.Options holds. The other names are for package
// plane, and may change in any release.
package apiserver

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientrest "k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/access"
	"github.com/miniplane/miniplane/apiserver/internal/access/auth"
	"github.com/miniplane/miniplane/apiserver/internal/access/hosts"
	"github.com/miniplane/miniplane/apiserver/internal/access/rbac"
	"github.com/miniplane/miniplane/apiserver/internal/control/bootstrap"
	"github.com/miniplane/miniplane/apiserver/internal/control/expiry"
	"github.com/miniplane/miniplane/apiserver/internal/control/faults"
	"github.com/miniplane/miniplane/apiserver/internal/control/membership"
	"github.com/miniplane/miniplane/apiserver/internal/control/timeline"
	"github.com/miniplane/miniplane/apiserver/internal/extension/aggregate"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/registry/allocate"
	"github.com/miniplane/miniplane/apiserver/internal/registry/salvage"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/apiserver/internal/rest/openapi"
	"github.com/miniplane/miniplane/apiserver/internal/subresource"
	"github.com/miniplane/miniplane/apiserver/internal/subresource/forward"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/loopback"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/store"
)

// Setup is what a server stands on.
type Setup struct {
	runner.Env
	Store *store.Store
	// Member is nil where etcd is someone else's.
	Member    *store.Member
	Authority *pki.Authority
	Registry  *prometheus.Registry
	// Listener is the API's port, and URL how others reach it.
	Listener net.Listener
	URL      string
	// OpenPeers has Member listen for peers, if it does not yet.
	OpenPeers func(context.Context) error
	// Name is the control node's.
	Name string
	// Nodes, if set, sizes the default node group.
	Nodes *int
	// Dump, if set, is what a new cluster starts as.
	Dump *Dump
	// WithParts says that the other parts run in this process, with the same Env.
	WithParts bool
	// Nearby has the kubelets of this process.
	Nearby *kubeletapi.Nearby
	// Private and Literal are those of plane.Config.
	Private, Literal bool
	// StandIn is nil but in the place of kube-apiserver.
	StandIn *StandIn
}

// Server is a running apiserver.
type Server struct {
	options Options
	setup   Setup
	// standIn is that of setup, or the zero value.
	standIn StandIn
	// certificate is what the server shows to clients and, as a client, to kubelets and back ends.
	certificate tls.Certificate

	objects       *registry.Registry
	catalog       *rest.Catalog
	api           *rest.API
	authenticator *auth.Authenticator
	authorizer    *access.Authorizer
	aggregator    *aggregate.Aggregator
	timeline      *timeline.Timeline
	onlookers     *timeline.Onlookers
	kubelets      *forward.Kubelets
	members       *membership.Members
	handler       *handlerChain
	// loops runs the server's own background work, which counts as the cluster's.
	loops *runner.Runner

	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start makes the objects that a cluster begins with, and serves until Stop.
func Start(ctx context.Context, options Options, setup Setup) (*Server, error) {
	s := &Server{options: options, setup: setup, standIn: ptr.Deref(setup.StandIn, StandIn{})}
	if err := s.issueCertificate(); err != nil {
		return nil, err
	}
	if err := s.assemble(); err != nil {
		return nil, err
	}
	if err := store.Retry(func() error { return bootstrap.Run(ctx, s.objects, setup.Log, s.cluster()) }); err != nil {
		return nil, err
	}
	if err := store.Retry(func() error { return s.members.Announce(ctx) }); err != nil {
		return nil, err
	}
	if err := s.timeline.SaveIfAhead(ctx); err != nil {
		setup.Log.Warn("the clock could not be saved", "error", err)
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.loops.Caches.Start(ctx)
	s.running.Go(func() { s.serve(ctx) })
	s.running.Go(func() {
		if err := s.loops.Run(ctx); err != nil {
			setup.Log.Error("the apiserver's own loops have stopped", "error", err)
		}
	})
	return s, nil
}

// assemble puts the server together. This is the list of what it does.
func (s *Server) assemble() (err error) {
	s.objects = &registry.Registry{Store: s.setup.Store, Clock: s.setup.Clock, Seed: s.setup.Seed}
	s.catalog = rest.NewCatalog(s.servedKinds())
	s.objects.Salvage = salvage.Step(s.objects, s.catalog)
	s.objects.Served = s.catalog.Serves
	s.authenticator = auth.New(s.objects, s.setup.Authority, s.standIn.Authentication)
	s.authorizer = &access.Authorizer{Registry: s.objects, Roles: rbac.New(s.objects, s.builtInRules()), Hosts: hosts.New(s.objects)}
	s.api = &rest.API{Registry: s.objects, Catalog: s.catalog, Authorize: s.authorizer.Authorize, Types: openapi.Types}
	if s.setup.StandIn != nil {
		s.api.Pace, s.api.Address, s.api.AlwaysPages = &rest.Pace{}, strings.TrimPrefix(s.setup.URL, "https://"), !s.standIn.WatchCache
		s.objects.Linger = s.api.Pace.Linger
	}
	s.handler = newHandlerChain(s)
	s.timeline = timeline.New(s.objects, s.setup.Idle, s.setup.Elide, s.partElsewhere)
	s.onlookers = timeline.NewOnlookers(s.objects)
	s.onlookers.Private = s.setup.Private
	if !s.setup.Literal && s.setup.StandIn == nil { // whose audit log sees all
		s.setup.Elide.Enable(s.onlookers)
	}
	s.setup.Idle.SetSource(writes{s.objects, s.catalog})
	if s.loops, err = s.ownRunner(); err != nil {
		return err
	}

	s.members = s.newMembers()
	s.handler.around = append(s.handler.around, s.timeline.Around, faults.New(s.loops.Named("faults"), s.objects).Around, s.authorizer.Hosts.Around)
	s.addExtensions()
	s.addEndpoints(subresource.Eviction(s.objects), componentStatuses(s.objects.Sync))
	s.addEndpoints(subresource.Bindings(s.objects)...)
	s.addEndpoints(s.authenticator.Endpoints()...)
	s.addEndpoints(s.authorizer.Endpoints()...)
	expiry.Register(s.loops.Named("event-expiry"), s.objects, cmp.Or(s.options.EventTTL, defaultEventTTL))
	bootstrap.Keep(s.loops.Named("bootstrap"), s.objects, s.cluster())
	allocate.KeepAddresses(s.loops.Named("ipaddress-repair"), s.objects)
	s.addRoutes()
	return s.addLiveState()
}

// ownRunner returns the runner of the server's loops. They read the store, so it starts with no caches.
func (s *Server) ownRunner() (*runner.Runner, error) {
	config, err := s.InProcess(identity.APIServer, identity.Parts, identity.Masters)
	if err != nil {
		return nil, err
	}
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	env := s.setup.Env
	env.Caches = kube.NewCaches(client, env.Log)
	return runner.New(env, "apiserver", config)
}

func (s *Server) newMembers() *membership.Members {
	members := &membership.Members{
		Registry: s.objects, Authority: s.setup.Authority, Member: s.setup.Member, OpenPeers: s.setup.OpenPeers, Name: s.setup.Name, URL: s.setup.URL,
		Probe: &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: s.setup.Authority.Pool()}}},
	}
	if s.setup.Member == nil {
		members.Name = strings.TrimPrefix(s.setup.URL, "https://") // apiservers on a shared etcd are all of one name
	}
	return members
}

// Servers returns the URLs of the cluster's apiservers.
func (s *Server) Servers() []string { return s.members.Servers() }

// OnServersChange has f, which must not block, called when they may have changed.
func (s *Server) OnServersChange(f func()) {
	s.setup.Store.Table(store.Machines).Follow(func(*store.Change) { f() })
}

// partElsewhere says which part is in another process, if one is.
func (s *Server) partElsewhere() string {
	switch {
	case !s.setup.WithParts:
		return "here each part has a process of its own"
	case !s.setup.Private && (s.setup.Member == nil || !s.setup.Member.Alone()):
		return "this one has other control nodes"
	case s.handler.remoteParts.Load() > 0:
		return "a part of this one runs in another"
	}
	return ""
}

// URL returns the address of the API.
func (s *Server) URL() string { return s.setup.URL }

// Config returns the settings with which a user reaches the server over the network.
func (s *Server) Config(user string, groups ...string) (*clientrest.Config, error) {
	token, err := s.setup.Authority.Token(user, groups...)
	return &clientrest.Config{
		Host: s.setup.URL, BearerToken: token, QPS: -1, TLSClientConfig: clientrest.TLSClientConfig{CAData: s.trusted()},
	}, err
}

// InProcess is Config for a client in this process. Its requests skip the network, and nothing else.
func (s *Server) InProcess(user string, groups ...string) (*clientrest.Config, error) {
	config, err := s.Config(user, groups...)
	config.WrapTransport = func(http.RoundTripper) http.RoundTripper { return loopback.Transport{Handler: s.handler} }
	return config, err
}

// writes is the store as an idle.Source.
type writes struct {
	*registry.Registry
	catalog *rest.Catalog
}

func (w writes) Revision() int64 { return w.Store.Revision() }

func (w writes) Latest(resource schema.GroupVersionResource) int64 {
	if res := w.catalog.Resource(resource); res != nil {
		return w.Table(res).Latest()
	}
	return 0
}

// Skip runs the timers of the next d of cluster time.
func (s *Server) Skip(ctx context.Context, d time.Duration) error {
	return s.timeline.Skip(ctx, d, func(time.Duration) {})
}

// SkipWatching is Skip, and calls look each time that the cluster has settled on the way.
func (s *Server) SkipWatching(ctx context.Context, d time.Duration, look func()) error {
	return s.timeline.Skip(ctx, d, func(time.Duration) { look() })
}

// Stop ends every request, and returns once the port is closed.
func (s *Server) Stop() {
	s.stop()
	s.running.Wait()
	s.loops.Caches.Wait()
	if s.setup.Member == nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = s.members.Withdraw(ctx) // clients pass over an address that does not answer
	}
}

// ClockOffset returns how far ahead of the wall the clock of a stored cluster is, and the last time
// that it is known to have shown.
func ClockOffset(s *store.Store) (time.Duration, time.Time) { return timeline.Offset(s) }
