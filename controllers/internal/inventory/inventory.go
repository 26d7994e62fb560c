// Package inventory knows every kind that the apiserver serves, custom ones as they come and go,
// and keeps a cache of each for the controllers that work on all kinds alike.
package inventory

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/controllers/internal/syncmap"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const (
	// firstListTimeout bounds the wait for a new kind's first list, so that one broken kind does not
	// hide the others. It waits for the network, so it is wall time.
	firstListTimeout = kube.Patience / 2
	// rediscoveryDelay allows for an apiserver whose discovery lags behind its definitions.
	rediscoveryDelay = 2 * time.Second
	// automanaged labels the APIServices that the apiserver makes for what it serves itself.
	automanaged = "kube-aggregator.kubernetes.io/automanaged"
)

// The kinds whose objects add other kinds.
var (
	definitions = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	apiServices = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}

	apiServiceKind = kube.MetadataKind(schema.GroupVersionResource{Group: apiServices.Group, Version: "v1", Resource: "apiservices"}, apiServices.Kind)
)

// Kind is one served kind, in its preferred version.
type Kind struct {
	kube.Kind[*metav1.PartialObjectMetadata]
	Namespaced bool
	// Cache is nil for Events, which are many and own nothing.
	Cache kube.Metadata

	custom bool
	stop   func()
}

// Handler is told of a change to an object, as a cache's handler is.
type Handler func(kind *Kind, old, current metav1.Object)

// Inventory follows the apiserver's discovery.
type Inventory struct {
	runner    *runner.Runner
	discovery *discovery.DiscoveryClient
	task      *runner.Task
	// later asks for one more discovery.
	later     *runner.Queue
	handlers  []Handler
	refreshed []func()

	// defined holds the names of the definitions that are new since the last refresh. outdated says that
	// more than that may have changed.
	defined  syncmap.Map[string, struct{}]
	outdated atomic.Bool
	// aggregates is set once an APIService has been seen that may name a server.
	aggregates atomic.Bool
	view       atomic.Pointer[view]
	removed    syncmap.Map[schema.GroupKind, struct{}]
}

// view is the result of one discovery. It does not change.
type view struct {
	kinds  map[schema.GroupKind]*Kind
	sorted []*Kind
	err    error
}

// New returns an inventory, which is filled once the runner runs.
func New(r *runner.Runner) (*Inventory, error) {
	config := rest.CopyConfig(r.Config)
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	i := &Inventory{runner: r, discovery: client}
	i.view.Store(&view{})
	i.task = r.Task(i.refresh)
	i.later = r.Queue(1, func(context.Context, kube.Key) (time.Duration, error) {
		i.outdated.Store(true)
		i.task.Wake()
		return 0, nil
	})
	i.OnChange(func(kind *Kind, old, current metav1.Object) {
		groupKind := kind.GVK().GroupKind()
		aggregated := groupKind == apiServices && cmp.Or(current, old).GetLabels()[automanaged] == ""
		if aggregated {
			i.aggregates.Store(true)
		}
		switch {
		case groupKind == definitions && old == nil:
			i.defined.Store(current.GetName(), struct{}{})
		case groupKind == definitions || aggregated:
			i.outdated.Store(true)
			i.later.AddAfter(kube.Key{}, rediscoveryDelay)
		default:
			return
		}
		i.task.Wake()
	})
	return i, nil
}

// OnChange adds a handler for the objects of all kinds. Call it before the runner runs.
func (i *Inventory) OnChange(handle Handler) { i.handlers = append(i.handlers, handle) }

// OnRefresh has f called after each discovery. Call it before the runner runs.
func (i *Inventory) OnRefresh(f func()) { i.refreshed = append(i.refreshed, f) }

// Kinds returns the kinds that can be listed, watched and deleted. There are none before the first discovery.
func (i *Inventory) Kinds() []*Kind { return i.view.Load().sorted }

// Discovered reports whether the first discovery is over.
func (i *Inventory) Discovered() bool { return i.view.Load().kinds != nil }

// Kind finds a kind by the fields of a reference to it.
func (i *Inventory) Kind(apiVersion, kind string) (*Kind, bool) {
	found, ok := i.view.Load().kinds[schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind()]
	return found, ok
}

// Removed reports whether a kind went with its definition, and so has no objects any more.
func (i *Inventory) Removed(apiVersion, kind string) bool {
	_, removed := i.removed.Load(schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind())
	return removed
}

// Object is an object of any kind.
type Object struct {
	metav1.Object
	Kind *Kind
}

// Lookup finds a cached object. The key's namespace is ignored for a kind that has none.
func (i *Inventory) Lookup(apiVersion, kindName string, key kube.Key) (Object, bool) {
	kind, ok := i.Kind(apiVersion, kindName)
	if !ok || kind.Cache == nil {
		return Object{}, false
	}
	if !kind.Namespaced {
		key.Namespace = ""
	}
	o, ok := kind.Cache.Lookup(key)
	return Object{o, kind}, ok
}

// Dependents returns the objects of all kinds that name the owner.
func (i *Inventory) Dependents(owner types.UID) (dependents []Object) {
	for _, kind := range i.view.Load().sorted {
		if kind.Cache != nil {
			for _, o := range kind.Cache.Dependents(owner) {
				dependents = append(dependents, Object{o, kind})
			}
		}
	}
	return dependents
}

func (i *Inventory) refresh(ctx context.Context) (time.Duration, error) {
	names := slices.Collect(i.defined.Keys())
	for _, name := range names {
		i.defined.Delete(name)
	}
	if before := i.view.Load(); !i.outdated.Swap(false) && before.kinds != nil && before.err == nil {
		if after, added := i.extend(ctx, before, names); after != nil {
			i.startCaches(ctx, added, nil)
			i.adopt(after, added, nil)
			return 0, nil
		}
	}
	if len(names) > 0 {
		i.later.AddAfter(kube.Key{}, rediscoveryDelay)
	}
	err := i.discover(ctx)
	if err != nil {
		i.outdated.Store(true)
	}
	return 0, err
}

func (i *Inventory) discover(ctx context.Context) error {
	lists, err := i.discovery.ServerPreferredResourcesWithContext(ctx)
	var partial *discovery.ErrGroupDiscoveryFailed
	if err != nil && !errors.As(err, &partial) {
		return err
	}
	before := i.view.Load()
	after := &view{kinds: served(lists, "list", "watch", "delete"), err: err}
	var dropped, added []*Kind
	for groupKind, old := range before.kinds {
		current, ok := after.kinds[groupKind]
		if ok && current.Kind == old.Kind || !ok && partial != nil && partial.Groups[old.GroupVersion()] != nil {
			after.kinds[groupKind] = old
		} else {
			dropped = append(dropped, old)
		}
	}
	after.sorted = slices.SortedFunc(maps.Values(after.kinds), byResource)
	for _, kind := range after.sorted {
		if kind.stop == nil {
			added = append(added, kind)
		}
	}

	if len(added) > 0 {
		// The cache of APIServices may be behind discovery, or not there yet.
		registered, err := kube.For(i.runner.Client, apiServiceKind).List(ctx, "", metav1.ListOptions{LabelSelector: "!" + automanaged})
		if err != nil {
			return err
		}
		i.startCaches(ctx, added, registered)
	}
	i.adopt(after, added, dropped)
	if before.err != nil && partial != nil {
		return nil // a server that stays down costs no timer: its APIService changes when it returns
	}
	return err
}

func byResource(a, b *Kind) int { return strings.Compare(a.String(), b.String()) }

// adopt makes a view the current one, and tells the handlers of what it adds and drops.
func (i *Inventory) adopt(after *view, added, dropped []*Kind) {
	for _, kind := range added {
		kind.custom = after.defines(kind)
		i.removed.Delete(kind.GVK().GroupKind())
	}
	i.view.Store(after)
	for _, kind := range added {
		i.observe(kind)
	}
	for _, kind := range dropped {
		i.drop(kind, after)
	}
	for _, f := range i.refreshed {
		f()
	}
}

// Deletable returns the namespaced kinds that can be listed and deleted, and an error if some API groups did not
// answer. Where there are extension apiservers it asks anew: they come and go, and need not serve watches.
func (i *Inventory) Deletable(ctx context.Context) ([]*Kind, error) {
	v := i.view.Load()
	kinds, err := v.sorted, v.err
	if err != nil || i.aggregates.Load() {
		var lists []*metav1.APIResourceList
		lists, err = i.discovery.ServerPreferredResourcesWithContext(ctx)
		kinds = nil
		for groupKind, kind := range served(lists, "list", "delete") {
			kinds = append(kinds, cmp.Or(v.kinds[groupKind], kind))
		}
	}
	return slices.DeleteFunc(slices.Clone(kinds), func(kind *Kind) bool { return !kind.Namespaced }), err
}

func served(lists []*metav1.APIResourceList, verbs ...string) map[schema.GroupKind]*Kind {
	kinds := map[schema.GroupKind]*Kind{}
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: verbs}, lists) {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil || version.Group == "events.k8s.io" { // those are the core group's Events once more
			continue
		}
		for _, r := range list.APIResources {
			kinds[version.WithKind(r.Kind).GroupKind()] = &Kind{Kind: kube.MetadataKind(version.WithResource(r.Name), r.Kind), Namespaced: r.Namespaced}
		}
	}
	return kinds
}

func (v *view) defines(kind *Kind) bool {
	crds, ok := v.kinds[definitions]
	if ok {
		_, ok = crds.Cache.Lookup(kube.Key{Name: kind.GroupResource().String()})
	}
	return ok
}

func (i *Inventory) startCaches(ctx context.Context, kinds []*Kind, registered []*metav1.PartialObjectMetadata) {
	for _, kind := range kinds {
		foreign := slices.ContainsFunc(registered, func(s *metav1.PartialObjectMetadata) bool { return s.Name == kind.Version+"."+kind.Group })
		kind.stop = func() {}
		if kind.GroupVersionResource != kube.Events.GroupVersionResource {
			kind.Cache, kind.stop = i.runner.Caches.Metadata(kind.GroupVersionResource, foreign)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, firstListTimeout)
	defer cancel()
	for _, kind := range kinds {
		if kind.Cache == nil {
			continue
		}
		if err := kind.Cache.Reach(ctx, 0); errors.Is(err, context.DeadlineExceeded) {
			i.runner.Log.Warn("a kind cannot be listed yet; its objects are collected once it can", "resource", kind.GroupResource())
		}
	}
}

func (i *Inventory) observe(kind *Kind) {
	if kind.Cache == nil {
		return
	}
	release := kind.stop
	cancel := kind.Cache.Observe(func(old, current metav1.Object) { i.notify(kind, old, current) })
	kind.stop = func() {
		cancel()
		release()
	}
}

// drop ends a kind's watch. If its definition is gone, so are the objects whose deletion the watch has yet to report.
func (i *Inventory) drop(kind *Kind, current *view) {
	kind.stop()
	if kind.custom && !current.defines(kind) {
		i.removed.Store(kind.GVK().GroupKind(), struct{}{})
		// A new handler is first told of every object that is cached.
		cancel := kind.Cache.Observe(func(_, o metav1.Object) {
			if o != nil {
				i.notify(kind, o, nil)
			}
		})
		cancel()
	}
}

func (i *Inventory) notify(kind *Kind, old, current metav1.Object) {
	for _, handle := range i.handlers {
		handle(kind, old, current)
	}
}
