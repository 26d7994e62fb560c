package apiserver

import (
	"net/http"
	"net/http/pprof"
	"slices"
	"strings"

	"github.com/gorilla/mux"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/access/auth"
	"github.com/miniplane/miniplane/apiserver/internal/access/hosts"
	"github.com/miniplane/miniplane/apiserver/internal/control/trace"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/apiserver/internal/rest/openapi"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/version"
	"github.com/miniplane/miniplane/store"
)

// addRoutes adds the paths that name no resource. Those that do are served from the catalog.
func (s *Server) addRoutes() {
	for _, root := range []string{"/api", "/apis"} {
		s.route(s.api.Serve).Path(root)
		s.route(s.api.Serve).PathPrefix(root + "/")
	}
	s.route(plain(openapi.New(s.catalog.Resources, s.aggregator))).PathPrefix("/openapi/").Methods(http.MethodGet, http.MethodHead)
	s.get("/", s.serveIndex)
	s.get("/version", serveVersion)
	s.get("/version/", serveVersion)
	s.addHealthRoutes()
	if s.authenticator.Discoverable() {
		for _, slash := range []string{"", "/"} {
			s.get(auth.PathOpenIDConfiguration+slash, s.authenticator.OpenIDConfiguration(s.setup.URL))
			s.get(auth.PathKeys+slash, s.authenticator.ServeKeys)
		}
	}
	s.setup.Registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "miniplane_store_revision", Help: "The etcd revision that the cache has reached.",
	}, func() float64 { return float64(s.setup.Store.Revision()) }))
	s.get("/metrics", plain(promhttp.HandlerFor(s.setup.Registry, promhttp.HandlerOpts{})))

	s.get(controlapi.PathClock, s.timeline.ServeClock)
	s.route(s.timeline.ServeSkip).Path(controlapi.PathSkip).Methods(http.MethodPost)
	s.addJournalRoutes()
	answers := &hosts.Answers{Registry: s.objects, Authorize: s.authorizer.Authorize, Caches: s.loops.Caches}
	s.get(controlapi.PathSharers, answers.ServeSharers)
	s.route(answers.ServeDNS).Path(controlapi.PathDNS).Methods(http.MethodPost)
	s.route(s.authenticator.ServeSecretToken).Path(controlapi.PathSecretToken).Methods(http.MethodPost)
	s.route(s.authenticator.ServeCertificate).Path(controlapi.PathCertificate).Methods(http.MethodPost)
	s.get(controlapi.PathServers, s.members.ServeServers)
	if s.setup.StandIn == nil {
		s.addFolderRoutes()
	}

	if s.options.Pprof {
		s.get("/debug/pprof/profile", plain(http.HandlerFunc(pprof.Profile)))
		s.get("/debug/pprof/trace", plain(http.HandlerFunc(pprof.Trace)))
		s.route(plain(http.HandlerFunc(pprof.Index))).PathPrefix("/debug/pprof/")
	}
}

func (s *Server) addJournalRoutes() {
	tracer := trace.Tracer{Registry: s.objects, Catalog: s.catalog, Authorizer: s.authorizer}
	// All that a skip leaves out of nodes is heartbeats, which the journal lacks anyway.
	traced := func(resource schema.GroupResource) bool { return store.Journaled(resource) && resource != store.Nodes }
	s.get(controlapi.PathTrace, s.timeline.Showing(traced, tracer.Serve))
	s.get(controlapi.PathJournal, tracer.ServeJournal)
	s.get(controlapi.PathPastObject, tracer.ServePastObject)
}

// addFolderRoutes adds those that only a node with a data folder can serve.
func (s *Server) addFolderRoutes() {
	s.get(controlapi.PathSnapshot, s.timeline.Showing(func(schema.GroupResource) bool { return true }, s.serveSnapshot))
	s.get(controlapi.PathMembers, s.members.ServeMembers)
	s.route(s.members.ServeRemove).PathPrefix(controlapi.PathMembers + "/").Methods(http.MethodDelete)
	s.route(s.members.ServeToken).Path(controlapi.PathTokens).Methods(http.MethodPost)
	for _, role := range []controlapi.Role{controlapi.Compute, controlapi.Control} {
		s.route(s.members.ServeJoin).Path(controlapi.PathJoin + string(role)).Methods(http.MethodPost)
	}
}

func (s *Server) route(handle rest.Handler) *mux.Route {
	return s.handler.router.NewRoute().Handler(route{handle: handle})
}

func (s *Server) get(path string, handle rest.Handler) {
	s.route(handle).Path(path).Methods(http.MethodGet, http.MethodHead)
}

// plain adapts a handler that needs to know nothing of the caller.
func plain(handler http.Handler) rest.Handler {
	return func(c *rest.Call) error {
		handler.ServeHTTP(c.W, c.R)
		return nil
	}
}

func (s *Server) serveIndex(c *rest.Call) error {
	var paths []string
	err := s.handler.router.Walk(func(r *mux.Route, _ *mux.Router, _ []*mux.Route) error {
		path, err := r.GetPathTemplate()
		path = strings.TrimSuffix(path, "/")
		if path != "" {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil {
		return err
	}
	slices.Sort(paths)
	return rest.ReplyJSON(c, http.StatusOK, metav1.RootPaths{Paths: slices.Compact(paths)})
}

func serveVersion(c *rest.Call) error { return rest.ReplyJSON(c, http.StatusOK, version.API()) }
