// Package garbagecollector deletes objects whose owners are gone, and carries out foreground and
// orphaning deletions. It keeps no graph of its own: the caches' owner indexes are the graph.
package garbagecollector

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/controllers/internal/inventory"
	"github.com/miniplane/miniplane/controllers/internal/ownership"
	"github.com/miniplane/miniplane/controllers/internal/syncmap"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const (
	workers = 64
	// absentOwners is how many owners are remembered as gone, to spare their dependents a look-up each.
	absentOwners = 4096
)

type collector struct {
	*runner.Runner
	inventory  *inventory.Inventory
	namespaces kube.CachedClient[*corev1.Namespace]
	queue      *runner.Queue
	absent     *lru.Cache
	// unresolved holds the keys of objects with an owner that is in no cache. A new discovery may find its kind.
	unresolved syncmap.Map[kube.Key, struct{}]
}

// Register adds the garbage collector.
func Register(r *runner.Runner, kinds *inventory.Inventory) {
	c := &collector{Runner: r, inventory: kinds, namespaces: runner.CachedClient(r, kube.Namespaces), absent: lru.New(absentOwners)}
	c.queue = r.Queue(workers, c.reconcile)
	kinds.OnChange(c.changed)
	kinds.OnRefresh(func() {
		for key := range c.unresolved.Keys() {
			c.queue.Add(key)
		}
	})
}

// keyOf folds an object's kind into its key. Neither an API version nor a kind has a space in it.
func keyOf(o inventory.Object) kube.Key {
	return kube.Key{Namespace: o.GetNamespace(), Name: o.Kind.GroupVersion().String() + " " + o.Kind.Name + " " + o.GetName()}
}

func (c *collector) lookUp(key kube.Key) (inventory.Object, bool) {
	parts := strings.SplitN(key.Name, " ", 3)
	return c.inventory.Lookup(parts[0], parts[1], kube.Key{Namespace: key.Namespace, Name: parts[2]})
}

func (c *collector) cachedOwner(dependent metav1.Object, ref metav1.OwnerReference) (inventory.Object, bool) {
	owner, ok := c.inventory.Lookup(ref.APIVersion, ref.Kind, kube.Key{Namespace: dependent.GetNamespace(), Name: ref.Name})
	return owner, ok && owner.GetUID() == ref.UID
}

func (c *collector) changed(kind *inventory.Kind, old, current metav1.Object) {
	if old != nil {
		for _, ref := range old.GetOwnerReferences() {
			if owner, ok := c.cachedOwner(old, ref); ok && (deletingDependents(owner) || orphaning(owner)) {
				c.queue.Add(keyOf(owner))
			}
		}
	}
	if current == nil {
		c.unresolved.Delete(keyOf(inventory.Object{Object: old, Kind: kind}))
		c.addDependents(old)
		return
	}
	if deletingDependents(current) && (old == nil || !deletingDependents(old)) {
		c.addDependents(current)
	}
	ownerInDoubt := current.GetDeletionTimestamp() == nil && slices.ContainsFunc(current.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		owner, ok := c.cachedOwner(current, ref)
		return !ok || deletingDependents(owner)
	})
	if ownerInDoubt || deletingDependents(current) || orphaning(current) {
		c.queue.Add(keyOf(inventory.Object{Object: current, Kind: kind}))
	}
}

func (c *collector) addDependents(owner metav1.Object) {
	for _, dependent := range c.inventory.Dependents(owner.GetUID()) {
		c.queue.Add(keyOf(dependent))
	}
}

// deletingDependents reports whether an object is being deleted in the foreground.
func deletingDependents(o metav1.Object) bool {
	return kube.HeldBy(o, metav1.FinalizerDeleteDependents)
}

func orphaning(o metav1.Object) bool { return kube.HeldBy(o, metav1.FinalizerOrphanDependents) }

func (c *collector) reconcile(ctx context.Context, key kube.Key) (_ time.Duration, err error) {
	c.unresolved.Delete(key)
	switch o, ok := c.lookUp(key); {
	case !ok:
	case orphaning(o):
		err = c.orphanDependents(ctx, o)
	case deletingDependents(o):
		if !c.blocked(o) {
			err = c.removeFinalizer(ctx, o, metav1.FinalizerDeleteDependents)
		}
	case o.GetDeletionTimestamp() == nil:
		err = c.collect(ctx, o)
	}
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return 0, nil // the change that got there first queues the object again
	}
	return 0, err
}

func (c *collector) orphanDependents(ctx context.Context, owner inventory.Object) error {
	err := runner.Parallel(c.inventory.Dependents(owner.GetUID()), func(dependent inventory.Object) error {
		return kube.IgnoreNotFound(c.setOwners(ctx, dependent, ownership.Without(dependent.GetOwnerReferences(), owner.GetUID())))
	})
	if err != nil {
		return err
	}
	return c.removeFinalizer(ctx, owner, metav1.FinalizerOrphanDependents)
}

func (c *collector) blocked(owner inventory.Object) bool {
	return slices.ContainsFunc(c.inventory.Dependents(owner.GetUID()), func(dependent inventory.Object) bool {
		if owner.Kind.Namespaced && dependent.GetNamespace() != owner.GetNamespace() {
			return false
		}
		return slices.ContainsFunc(dependent.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
			return ref.UID == owner.GetUID() && ptr.Deref(ref.BlockOwnerDeletion, false)
		})
	})
}

// collect deletes an object that no owner keeps, and drops the references to those that do not.
func (c *collector) collect(ctx context.Context, o inventory.Object) error {
	var dangling []types.UID
	var inForeground bool
	for _, ref := range o.GetOwnerReferences() {
		switch state, err := c.ownerState(ctx, o, ref); {
		case err != nil:
			return err
		case state != ownerPresent:
			dangling = append(dangling, ref.UID)
			inForeground = inForeground || state == ownerDeletingDependents
		}
	}
	if len(dangling) == 0 {
		return nil
	}
	if len(dangling) < len(o.GetOwnerReferences()) {
		return c.setOwners(ctx, o, ownership.Without(o.GetOwnerReferences(), dangling...))
	}

	var dependents []inventory.Object
	if inForeground {
		dependents = c.inventory.Dependents(o.GetUID())
	}
	// A dependent that is being deleted in the foreground may be waiting for this very object.
	if slices.ContainsFunc(dependents, func(d inventory.Object) bool { return deletingDependents(d) }) {
		if refs, changed := unblocked(o.GetOwnerReferences()); changed {
			return c.setOwners(ctx, o, refs)
		}
	}
	policy := metav1.DeletePropagationBackground
	if len(dependents) > 0 || slices.Contains(o.GetFinalizers(), metav1.FinalizerDeleteDependents) {
		policy = metav1.DeletePropagationForeground
	} else if slices.Contains(o.GetFinalizers(), metav1.FinalizerOrphanDependents) {
		policy = metav1.DeletePropagationOrphan
	}
	return kube.For(c.Client, o.Kind.Kind).Delete(ctx, kube.KeyOf(o), metav1.DeleteOptions{
		PropagationPolicy: &policy,
		Preconditions:     &metav1.Preconditions{UID: new(o.GetUID()), ResourceVersion: new(o.GetResourceVersion())},
	})
}

func unblocked(refs []metav1.OwnerReference) (_ []metav1.OwnerReference, changed bool) {
	refs = slices.Clone(refs)
	for i := range refs {
		if ptr.Deref(refs[i].BlockOwnerDeletion, false) {
			refs[i].BlockOwnerDeletion = new(false)
			changed = true
		}
	}
	return refs, changed
}

// metadataPatch replaces the lists that are set, if the object is still at that version.
type metadataPatch struct {
	ResourceVersion string                   `json:"resourceVersion"`
	OwnerReferences *[]metav1.OwnerReference `json:"ownerReferences,omitempty"`
	Finalizers      *[]string                `json:"finalizers,omitempty"`
}

func (c *collector) setOwners(ctx context.Context, o inventory.Object, refs []metav1.OwnerReference) error {
	return c.patch(ctx, o, metadataPatch{OwnerReferences: &refs})
}

func (c *collector) removeFinalizer(ctx context.Context, o inventory.Object, finalizer string) error {
	finalizers := slices.DeleteFunc(slices.Clone(o.GetFinalizers()), func(f string) bool { return f == finalizer })
	return c.patch(ctx, o, metadataPatch{Finalizers: &finalizers})
}

func (c *collector) patch(ctx context.Context, o inventory.Object, change metadataPatch) error {
	change.ResourceVersion = o.GetResourceVersion()
	body, err := json.Marshal(map[string]metadataPatch{"metadata": change})
	if err == nil {
		_, err = kube.For(c.Client, o.Kind.Kind).Patch(ctx, kube.KeyOf(o), types.MergePatchType, body)
	}
	return err
}
