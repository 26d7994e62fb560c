// Package bootstrap makes the objects that a cluster starts with.
package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/model/servicerange"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/internal/runtime/wire"
	"github.com/miniplane/miniplane/store"
)

// DefaultNodes is the size of a new cluster unless another is asked for.
const DefaultNodes = 3

// defaultsCreated is the setting that says that a cluster has had its first nodes and storage class.
// Users may delete those, and they then stay away. The text is a key in stored clusters.
const defaultsCreated = "furnished"

type object struct {
	resource *resource.Resource
	resource.Object
}

// Cluster is what the first objects depend on.
type Cluster struct {
	ControlNode string
	// Nodes, if set, sizes the default node group, in a new cluster or not.
	Nodes *int
	// Dump, if set, is what a new cluster has in place of our nodes.
	Dump *Dump
	// Authentication is what the servers of APIServices are told of whom to believe.
	Authentication map[string]string
	Services       servicerange.Ranges
	// Address is where the Service kubernetes leads. With the zero value it has no endpoints.
	Address netip.AddrPort
	// Serves reports whether the API has a resource.
	Serves func(schema.GroupResource) bool

	// Bare has only what upstream's apiserver makes, and nothing that its controllers would add to that.
	Bare bool
	// WithoutNodes leaves out the node group and the storage class, and WithoutRoles all of RBAC.
	WithoutNodes, WithoutRoles bool
}

// served drops the objects whose resources the API lacks.
func (c Cluster) served(objects ...[]object) []object {
	return slices.DeleteFunc(slices.Concat(objects...), func(o object) bool { return !c.Serves(o.resource.GroupResource()) })
}

// Run makes what is missing. What stored objects leave no room for is logged, since only a running
// cluster can be put right.
func Run(ctx context.Context, r *registry.Registry, log *slog.Logger, c Cluster) error {
	settings := r.Store.Table(store.Settings)
	isNew := settings.Get(defaultsCreated) == nil
	if isNew && c.Dump == nil && settings.Get(dumpBegun) != nil {
		return errHalfLoaded
	}
	first, second := c.served(namespaces()), c.served(priorityClasses(), c.rolesAndBindings(), c.descriptions(r.Clock.Now()), c.bareObjects(r.Clock.Now()))
	if isNew {
		switch err := plant(ctx, r, c.served(first, second, []object{c.kubernetesAddress()})); {
		case err == nil:
			first, second = nil, nil
		case !errors.Is(err, store.ErrConflict): // or else an earlier start, or another apiserver, has begun
			return registry.StoreError(err)
		}
		if c.Dump != nil {
			if err := c.Dump.load(ctx, r); err != nil {
				return err
			}
		}
		second = append(second, c.defaultObjects(r)...)
	}
	second = append(second, c.kubernetesService())
	if (isNew || c.Nodes != nil) && !c.WithoutNodes && c.Dump == nil {
		group := &miniplanev1.NodeGroup{ObjectMeta: metav1.ObjectMeta{Name: miniplanev1.DefaultNodeGroup}}
		group.Spec.Replicas = DefaultNodes
		if c.Nodes != nil {
			group.Spec.Replicas = int32(*c.Nodes)
		}
		second = append(second, object{kinds.NodeGroups, group})
	}
	for _, objects := range [][]object{first, c.served(second)} {
		err := runner.Parallel(slices.DeleteFunc(objects, func(o object) bool { return inOrder(r, o) }), func(o object) error {
			err := ensure(ctx, r, o)
			if err == nil || isNew || ctx.Err() != nil || apierrors.IsServiceUnavailable(err) {
				return err
			}
			log.Warn("the cluster starts without one of its own objects: remove the cause, and start it again", "error", err)
			return nil
		})
		if err != nil {
			return err
		}
	}
	if !isNew {
		return nil
	}
	return settings.Set(ctx, defaultsCreated, []byte("true"), store.Stamp{User: identity.APIServer, Time: r.Clock.Now()})
}

// plant stores a new cluster's objects in one write. One by one they would add a quarter to its start.
// They pass neither admission nor validation, which test/api shows that they would.
func plant(ctx context.Context, r *registry.Registry, objects []object) error {
	now := r.Clock.Now()
	seeds := make([]store.Seed, len(objects))
	for i, o := range objects {
		made := o.DeepCopyObject().(resource.Object)
		o.resource.Default(made)
		made.SetUID(uuid.NewUUID())
		made.SetCreationTimestamp(metav1.NewTime(now))
		if o.resource.Changed != nil {
			made.SetGeneration(1)
		}
		o.resource.PrepareCreate(made, now)
		data, err := made.(wire.Message).Marshal()
		if err != nil {
			return err
		}
		seeds[i] = store.Seed{Table: r.Table(o.resource), Name: store.Name(kube.KeyOf(o)), Object: data}
	}
	caller := request.Internal()
	return r.Store.Plant(ctx, seeds, store.Stamp{User: caller.User.Name, Agent: caller.Agent, Verb: "create", Time: now})
}

// Keep puts the system's namespaces, the Service kubernetes and what describes the apiserver right again
// a little after one has gone or been changed, as upstream does.
func Keep(loops *runner.Runner, r *registry.Registry, c Cluster) {
	const pause = 10 * time.Second
	kept := func() []object {
		return c.served(namespaces(), []object{c.kubernetesService()}, c.descriptions(r.Clock.Now()))
	}
	restore := loops.Queue(1, func(ctx context.Context, _ kube.Key) (_ time.Duration, err error) {
		for _, o := range kept() {
			if !inOrder(r, o) {
				err = errors.Join(err, ensure(ctx, r, o))
			}
		}
		return 0, err
	})
	for _, o := range kept() {
		name := store.Name(kube.KeyOf(o))
		r.Table(o.resource).Follow(func(change *store.Change) {
			if change.Old != nil && change.Old.Name == name {
				restore.AddAfter(kube.Key{}, pause)
			}
		})
	}
}

// inOrder reports whether the cache has an object, and it needs no change. That spares most starts every write.
func inOrder(r *registry.Registry, o object) bool {
	record := r.Table(o.resource).Get(store.Name(kube.KeyOf(o)))
	if record == nil {
		return false
	}
	o.resource.Default(o.Object)
	stored, err := registry.Decode(context.Background(), o.resource, record)
	return err == nil && !renew(stored, o.Object)
}

// ensure creates an object, or brings the one that exists up to date.
func ensure(ctx context.Context, r *registry.Registry, o object) (err error) {
	op := registry.Own(o.resource, kube.KeyOf(o))
	op.Caller.Bootstrap = true
	o.resource.Default(o.Object)
	edit := func(stored resource.Object) error {
		renew(stored, o.Object)
		return nil
	}
	switch {
	case r.Table(o.resource).Get(store.Name(op.Key)) == nil:
		// Another apiserver may be doing the same.
		if _, err = r.Create(ctx, op, o.Object); err != nil && r.Table(o.resource).Get(store.Name(op.Key)) != nil {
			err = nil
		}
	case o.resource.Group == rbacv1.GroupName: // a binding's role can't be changed by an update
		_, err = registry.Rewrite(ctx, r, op, edit)
	default:
		_, err = r.Update(ctx, op, func(old resource.Object) (resource.Object, error) {
			renewed := old.DeepCopyObject().(resource.Object)
			return renewed, edit(renewed)
		})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("setting up %s %s: %w", o.resource.Kind, o.GetName(), err)
	}
	return nil
}
