// Package aggregate forwards the API groups that APIServices name to the servers behind them.
//
// The server learns who calls from the headers X-Remote-User, X-Remote-Group and X-Remote-Extra-*,
// sent under the apiserver's certificate; it never sees the caller's credentials. An APIService
// whose Service forwards nowhere is not Available, and hides nothing: metrics-server's manifest
// leaves our own metrics API in place.
package aggregate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/extension/backend"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/store"
)

type apiService = apiregistrationv1.APIService

// Aggregator keeps the catalog's forwarded groups, the APIServices' conditions, and the Local APIServices.
type Aggregator struct {
	objects *registry.Registry
	caller  *backend.Caller
	catalog *rest.Catalog
	task    *runner.Task

	// The catalog is current while these two counts agree.
	changes, served atomic.Int64
	mu              sync.Mutex
	// namespaces holds those of the Services that APIServices have named.
	namespaces sync.Map

	// checked tells the monitor that the task has run.
	checked chan struct{}
	// checkedAt is the cluster time of the last check, in nanoseconds.
	checkedAt atomic.Int64
	// silent holds the names of the APIServices whose last check timed out.
	silent sync.Map

	// askedFor is set once a client has used the resource apiservices.
	askedFor atomic.Bool
	keeping  sync.Mutex
	keptOnce bool
}

// Register starts following the APIServices.
func Register(r *runner.Runner, catalog *rest.Catalog, caller *backend.Caller) *Aggregator {
	g := &Aggregator{objects: caller.Registry, caller: caller, catalog: catalog, checked: make(chan struct{}, 1)}
	g.task = r.Task(func(ctx context.Context) (time.Duration, error) {
		err := errors.Join(g.keepLocal(ctx), g.report(ctx))
		select {
		case g.checked <- struct{}{}:
		default:
		}
		return 0, err
	})
	r.Serve(g.monitor)
	changed := func(*store.Change) {
		g.changes.Add(1)
		g.task.Wake()
	}
	g.objects.Table(kinds.APIServices).Follow(changed)
	for _, res := range []*resource.Resource{kinds.Services, kinds.EndpointSlices} {
		g.objects.Table(res).Follow(func(change *store.Change) {
			if _, named := g.namespaces.Load(change.Latest().Key().Namespace); named {
				changed(change)
			}
		})
	}
	g.objects.Table(kinds.CustomResourceDefinitions).Follow(func(*store.Change) { g.task.Wake() })
	return g
}

// Around brings the APIServices up to date before a client uses them.
func (g *Aggregator) Around(c *rest.Call, next rest.Handler) error {
	if c.GVR() == kinds.APIServices.GVR() && !c.User.In(identity.Parts) {
		g.askedFor.Store(true)
		if errors.Join(g.keepLocal(c.Context()), g.reportIfDue(c.Context())) != nil {
			g.task.Wake() // which logs the cause, and tries again
		}
	}
	return next(c)
}

// Refresh updates the catalog if an APIService, or what it leads to, has changed.
func (g *Aggregator) Refresh() {
	if g.changes.Load() == g.served.Load() {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	changes := g.changes.Load()
	var groups []rest.Group
	for _, s := range g.all() {
		if isBuiltIn(s) {
			continue
		}
		if fault := g.serviceFault(s); fault != nil {
			groups = append(groups, broken(s, fault))
		} else if g.obstacle(s) == nil {
			groups = append(groups, g.forwarded(s))
		}
	}
	g.catalog.SetForwarded(groups)
	g.served.Store(changes)
}

// all returns the APIServices, and sees to it that a change to one of their Services is noticed.
func (g *Aggregator) all() []*apiService {
	all := registry.List[*apiService](g.objects, kinds.APIServices, "")
	for _, s := range all {
		if s.Spec.Service != nil {
			g.namespaces.LoadOrStore(s.Spec.Service.Namespace, nil)
		}
	}
	return all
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

func isBuiltIn(s *apiService) bool {
	return s.Spec.Service == nil || slices.ContainsFunc(kinds.All(), func(res *resource.Resource) bool { return res.GroupVersion() == versionOf(s) })
}

// obstacle says why an APIService is not forwarded, if it is not.
func (g *Aggregator) obstacle(s *apiService) error {
	if isBuiltIn(s) {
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
