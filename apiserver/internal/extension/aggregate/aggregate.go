// Package aggregate forwards the API groups that APIServices name to the servers behind them.
//
// The server learns who calls from the headers X-Remote-User, X-Remote-Group and X-Remote-Extra-*,
// sent under the apiserver's certificate; it never sees the caller's credentials. An APIService
// whose Service forwards nowhere is not Available, and hides nothing: metrics-server's manifest
// leaves our own metrics API in place.
package aggregate

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/extension/backend"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/store"
)

const (
	discoveryTimeout = 5 * time.Second
	// secondLook is the cluster time after which a server that did not answer is tried again.
	secondLook = 30 * time.Second
)

type apiService = apiregistrationv1.APIService

// Aggregator keeps the catalog's forwarded groups, and the APIServices' conditions.
type Aggregator struct {
	caller  *backend.Caller
	catalog *rest.Catalog

	changes, served atomic.Int64
	mu              sync.Mutex
}

// Register starts following the APIServices.
func Register(r *runner.Runner, catalog *rest.Catalog, caller *backend.Caller) *Aggregator {
	g := &Aggregator{caller: caller, catalog: catalog}
	task := r.Task(g.report)
	var inUse atomic.Bool
	changed := func(*store.Change) {
		if inUse.Load() {
			g.changes.Add(1)
			task.Wake()
		}
	}
	caller.Registry.Table(kinds.Services).Follow(changed)
	caller.Registry.Table(kinds.APIServices).Follow(func(change *store.Change) {
		inUse.Store(true)
		changed(change)
	})
	return g
}

// Refresh updates the catalog if an APIService or a Service has changed.
func (g *Aggregator) Refresh() {
	if g.changes.Load() == g.served.Load() {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	changes := g.changes.Load()
	var groups []rest.Group
	for _, s := range g.all() {
		if g.obstacle(s) == nil {
			groups = append(groups, rest.Group{
				GroupVersion: versionOf(s),
				Resources:    func(ctx context.Context) ([]metav1.APIResource, error) { return g.discover(ctx, s) },
				Handle:       func(c *rest.Call) error { return g.forward(c, s) },
			})
		}
	}
	g.catalog.SetForwarded(groups)
	g.served.Store(changes)
}

func (g *Aggregator) all() []*apiService {
	return registry.List[*apiService](g.caller.Registry, kinds.APIServices, "")
}

func versionOf(s *apiService) schema.GroupVersion {
	return schema.GroupVersion{Group: s.Spec.Group, Version: s.Spec.Version}
}

func targetOf(s *apiService) backend.Target {
	return backend.Target{
		Service: kube.Key{Namespace: s.Spec.Service.Namespace, Name: s.Spec.Service.Name}, Path: "/apis/" + versionOf(s).String(),
		Port: ptr.Deref(s.Spec.Service.Port, backend.DefaultPort), CABundle: s.Spec.CABundle, Insecure: s.Spec.InsecureSkipTLSVerify, Identify: true,
	}
}

// obstacle says why an APIService is not forwarded, if it is not.
func (g *Aggregator) obstacle(s *apiService) error {
	if s.Spec.Service == nil || slices.ContainsFunc(kinds.All(), func(res *resource.Resource) bool { return res.GroupVersion() == versionOf(s) }) {
		return fmt.Errorf("%s is served by this apiserver", versionOf(s))
	}
	if target := targetOf(s); !g.caller.Forwards(target) {
		return fmt.Errorf("the Service %s forwards nowhere: %s", target.Service, target.HowToForward())
	}
	return nil
}

// Warn is the validating step that tells a client of an APIService that will be skipped.
func (g *Aggregator) Warn(_ context.Context, a *registry.Admission) error {
	if s, ok := a.Object.(*apiService); ok && s.Spec.Service != nil && a.Subresource == "" {
		if err := g.obstacle(s); err != nil {
			a.Caller.Warn(fmt.Sprintf("APIService %q is skipped: %v", s.Name, err))
		}
	}
	return nil
}

func (g *Aggregator) discover(ctx context.Context, s *apiService) ([]metav1.APIResource, error) {
	header := http.Header{}
	identify(header, request.Internal().User)
	list, err := backend.Exchange[metav1.APIResourceList](ctx, g.caller, targetOf(s), discoveryTimeout, nil, header)
	if err != nil {
		return nil, unavailable(s, err)
	}
	return list.APIResources, nil
}

func unavailable(s *apiService, cause error) error {
	return apierrors.NewServiceUnavailable(fmt.Sprintf("APIService %q is unavailable: %v", s.Name, cause))
}

func (g *Aggregator) forward(c *rest.Call, s *apiService) error {
	address, err := g.caller.Locate(targetOf(s))
	if err != nil {
		return unavailable(s, err)
	}
	transport, err := g.caller.Transport(targetOf(s))
	if err != nil {
		return unavailable(s, err)
	}
	proxy := &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: address.Scheme, Host: address.Host})
			identify(r.Out.Header, c.User)
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, cause error) { err = unavailable(s, cause) },
	}
	proxy.ServeHTTP(c.W, c.R)
	return err
}

// identify puts a user in place of whatever the headers say of one.
func identify(header http.Header, user *request.User) {
	for name := range header {
		if name == "Authorization" || strings.HasPrefix(name, "Impersonate-") || strings.HasPrefix(name, "X-Remote-") {
			delete(header, name)
		}
	}
	header["X-Remote-User"], header["X-Remote-Group"] = []string{user.Name}, user.Groups
	for key, values := range user.Extra {
		header["X-Remote-Extra-"+url.QueryEscape(key)] = values
	}
}

// report gives each APIService its condition Available.
func (g *Aggregator) report(ctx context.Context) (again time.Duration, err error) {
	for _, s := range g.all() {
		available := apiregistrationv1.APIServiceCondition{
			Type: apiregistrationv1.Available, Status: apiregistrationv1.ConditionTrue, Reason: "Passed", Message: "all checks passed",
			LastTransitionTime: metav1.NewTime(g.caller.Registry.Clock.Now()),
		}
		if s.Spec.Service == nil {
			available.Reason, available.Message = "Local", "Local APIServices are always available"
		} else if err := g.obstacle(s); err != nil {
			available.Status, available.Reason, available.Message = apiregistrationv1.ConditionFalse, "NotForwarded", err.Error()
		} else if _, err := g.discover(ctx, s); err != nil {
			available.Status, available.Reason, available.Message = apiregistrationv1.ConditionFalse, "FailedDiscoveryCheck", err.Error()
			again = secondLook
		}
		op := registry.Own(kinds.APIServices, kube.KeyOf(s))
		op.Subresource = "status"
		_, err := registry.Rewrite(ctx, g.caller.Registry, op, func(s *apiService) error {
			// A message may differ from try to try, and each write would bring on the next try.
			if had := s.Status.Conditions; len(had) != 1 || had[0].Reason != available.Reason {
				s.Status.Conditions = []apiregistrationv1.APIServiceCondition{available}
			}
			return nil
		})
		if kube.IgnoreNotFound(err) != nil {
			return 0, err
		}
	}
	return again, nil
}
