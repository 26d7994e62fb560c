// Package crd serves what CustomResourceDefinitions declare.
//
// A definition is established in the write that stores it, and served from the next request on.
// Its schemas and rules are compiled when one of its objects is first handled.
package crd

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/apiserver/internal/extension/backend"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/store"
)

type definition = apiextensionsv1.CustomResourceDefinition

// Definitions keeps a catalog in step with the stored definitions.
type Definitions struct {
	objects *registry.Registry
	catalog *rest.Catalog
	caller  *backend.Caller
	queue   *runner.Queue

	// The catalog is current while these two counts agree.
	changes, refreshed atomic.Int64
	// changed holds the names of the definitions that the next refresh must look at.
	changedMu sync.Mutex
	changed   sets.Set[string]
	// convertsByService is set once a Service has a say in how a definition is served.
	convertsByService atomic.Bool
	servicesChanged   atomic.Bool

	mu     sync.Mutex
	served map[string]servedState
	names  nameIndex
	// behindService holds the names of the definitions whose conversion webhook is a Service.
	behindService sets.Set[string]

	// emptying holds the tables whose deletes are followed, by the name of their definition.
	emptying sync.Map
	// naming makes the writes of definitions take turns, so that no two take one name.
	naming sync.Mutex
}

// servedState tells apart the states of a definition that are served differently.
type servedState struct {
	uid         types.UID
	generation  int64
	names       string
	terminating bool
	// skips says that its conversion webhook is a Service that forwards nowhere.
	skips bool
}

// Register starts following the definitions.
func Register(r *runner.Runner, catalog *rest.Catalog, caller *backend.Caller) *Definitions {
	d := &Definitions{
		objects: caller.Registry, catalog: catalog, caller: caller,
		changed: sets.New[string](), served: map[string]servedState{}, names: newNameIndex(), behindService: sets.New[string](),
	}
	d.queue = r.Queue(4, d.reconcile)
	d.objects.Table(kinds.CustomResourceDefinitions).Follow(func(change *store.Change) {
		d.changedMu.Lock()
		d.changed.Insert(change.Latest().Name)
		d.changedMu.Unlock()
		d.changes.Add(1)
		d.queue.Add(change.Latest().Key())
	})
	d.objects.Table(kinds.Services).Follow(func(*store.Change) {
		if d.convertsByService.Load() {
			d.servicesChanged.Store(true)
			d.changes.Add(1)
		}
	})
	return d
}

// Refresh updates the catalog if a definition has changed.
func (d *Definitions) Refresh() {
	if d.changes.Load() == d.refreshed.Load() {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	changes := d.changes.Load()
	d.changedMu.Lock()
	changed := d.changed
	d.changed = sets.New[string]()
	d.changedMu.Unlock()
	if d.servicesChanged.Swap(false) {
		maps.Copy(changed, d.behindService)
	}
	for name := range changed {
		d.serve(name)
	}
	d.refreshed.Store(changes)
}

func (d *Definitions) cached(name string) (*definition, bool) {
	return registry.Cached[*definition](d.objects, kinds.CustomResourceDefinitions, kube.Key{Name: name})
}

// serve brings the catalog and the index of names up to date with one definition.
func (d *Definitions) serve(name string) {
	d.names.remove(name)
	d.behindService.Delete(name)
	crd, ok := d.cached(name)
	if ok {
		d.names.add(crd)
	}
	if !ok || !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
		delete(d.served, name)
		d.catalog.SetCustom(schema.ParseGroupResource(name), nil)
		return
	}
	state := servedState{crd.UID, crd.Generation, crd.Status.AcceptedNames.String(), crd.DeletionTimestamp != nil, d.skips(crd)}
	if d.served[name] != state {
		d.served[name] = state
		d.catalog.SetCustom(schema.ParseGroupResource(name), declare(crd, d.caller, state.skips))
	}
}

func (d *Definitions) skips(crd *definition) bool {
	webhook := webhookOf(crd)
	if webhook == nil || webhook.URL != "" {
		return false
	}
	d.convertsByService.Store(true)
	d.behindService.Insert(crd.Name)
	return !d.caller.Forwards(*webhook)
}

// giveStatus establishes a definition among those that are stored.
func (d *Definitions) giveStatus(crd *definition) {
	d.Refresh()
	d.mu.Lock()
	defer d.mu.Unlock()
	crd.Status = establish(crd, d.names, d.objects.Clock.Now())
}

// waiting returns the names of the definitions that lack one of their names.
func (d *Definitions) waiting() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return sets.List(d.names.waiting)
}

// Establish is the registry's step that gives a definition its accepted names and its conditions.
// A dry run shows the definition as upstream does, before its controllers have seen it.
func (d *Definitions) Establish(_ context.Context, a *registry.Admission) error {
	if crd, ok := a.Object.(*definition); ok && a.Subresource == "" && !a.DryRun {
		d.naming.Lock()
		a.OnFinish(func(bool) { d.naming.Unlock() })
		d.giveStatus(crd)
	}
	return nil
}

func (d *Definitions) reconcile(ctx context.Context, key kube.Key) (time.Duration, error) {
	d.Refresh() // ends the watches on what is no longer served
	if crd, ok := d.cached(key.Name); ok && crd.DeletionTimestamp != nil {
		return 0, d.finalize(ctx, crd)
	}
	// The change may have freed a name that another definition waits for.
	for _, name := range d.waiting() {
		waiting, ok := d.cached(name)
		if !ok || apihelpers.IsCRDConditionTrue(waiting, apiextensionsv1.NamesAccepted) {
			continue
		}
		d.naming.Lock()
		err := d.rewrite(ctx, waiting, d.giveStatus)
		d.naming.Unlock()
		if err != nil {
			return 0, err
		}
	}
	return 0, nil
}

func (d *Definitions) rewrite(ctx context.Context, crd *definition, change func(*definition)) error {
	_, err := registry.Rewrite(ctx, d.objects, registry.Own(kinds.CustomResourceDefinitions, kube.KeyOf(crd)), func(current *definition) error {
		if current.UID == crd.UID {
			change(current)
		}
		return nil
	})
	return kube.IgnoreNotFound(err)
}

// finalize deletes a definition's objects, and lets it go once they have gone.
func (d *Definitions) finalize(ctx context.Context, crd *definition) error {
	stored := storedAs(crd)
	if !isBuiltIn(stored.GroupResource()) {
		table := d.objects.Table(stored)
		if _, followed := d.emptying.LoadOrStore(crd.Name, table); !followed {
			key := kube.KeyOf(crd)
			table.Follow(func(change *store.Change) {
				if change.New == nil {
					d.queue.Add(key)
				}
			})
		}
		var records []*store.Record
		table.Now().Range("", "", func(record *store.Record) bool {
			records = append(records, record)
			return true
		})
		err := runner.Parallel(records, func(record *store.Record) error {
			_, err := d.objects.Delete(ctx, registry.Own(asInRecord(crd, record), record.Key()), &metav1.DeleteOptions{})
			return kube.IgnoreNotFound(err)
		})
		if err != nil || table.Len() > 0 {
			return err
		}
	}
	return d.rewrite(ctx, crd, func(crd *definition) {
		apihelpers.CRDRemoveFinalizer(crd, apiextensionsv1.CustomResourceCleanupFinalizer)
	})
}

// isBuiltIn reports whether the objects under a name are not a definition's to delete.
func isBuiltIn(name schema.GroupResource) bool {
	return name.Group == store.Reservations.Group || slices.ContainsFunc(kinds.All(), func(res *resource.Resource) bool { return res.GroupResource() == name })
}
