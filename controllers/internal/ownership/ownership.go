// Package ownership decides which objects a controller controls. An owner adopts the orphans that
// its selector matches, releases what no longer matches, and leaves other owners' objects alone.
package ownership

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/controllers/internal/selecting"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// Relation ties a kind of owner, O, to a kind of dependent, D.
type Relation[O, D kube.Object] struct {
	Kind       kube.Kind[O]
	Owners     kube.CachedClient[O]
	Dependents kube.CachedClient[D]
	Selector   func(O) *metav1.LabelSelector
	// Adoptable, if set, must also be true of an orphan.
	Adoptable func(O, D) bool
	// Relevant, if set, picks the changes to a dependent that its owner has to look at. Changes to
	// its labels or its controller are always relevant.
	Relevant func(old, current D) bool
}

// Follow queues an owner whenever one of its dependents changes, or an orphan that it might adopt.
func (f Relation[O, D]) Follow(queue *runner.Queue) {
	finder := selecting.NewFinder(f.Owners.Cache, f.Selector)
	f.Dependents.Observe(func(old, current metav1.Object) {
		ownerMayChange := old == nil || current == nil ||
			controllerUID(old) != controllerUID(current) || !maps.Equal(old.GetLabels(), current.GetLabels())
		if !ownerMayChange && f.Relevant != nil && !f.Relevant(old.(D), current.(D)) {
			return
		}
		for _, o := range [...]metav1.Object{old, current} {
			if o == nil {
				continue
			}
			if key, ok := f.Kind.ControllerOf(o); ok {
				queue.Add(key)
			} else if ownerMayChange && controllerUID(o) == "" {
				for _, owner := range finder.Selecting(o) {
					queue.AddObject(owner)
				}
			}
		}
	})
}

// Claim adopts and releases as need be, and returns the owner's dependents. An owner that is being
// deleted does neither.
func (f Relation[O, D]) Claim(ctx context.Context, owner O) ([]D, error) {
	selector := selecting.Selector(f.Selector(owner))
	var unmatched []D
	controlled := Controlled(f.Dependents.Cache, owner)
	claimed := controlled[:0] // in place, since there may be thousands
	for _, o := range controlled {
		if selector.Matches(labels.Set(o.GetLabels())) {
			claimed = append(claimed, o)
		} else {
			unmatched = append(unmatched, o)
		}
	}
	if owner.GetDeletionTimestamp() != nil {
		return claimed, nil
	}
	if err := f.replaceOwnerRefs(ctx, unmatched, owner); err != nil {
		return nil, err
	}
	orphans := f.orphans(owner, selector)
	if len(orphans) == 0 {
		return claimed, nil
	}
	// The orphans may be this very owner's, orphaned by a deletion that the cache has yet to show.
	live, err := f.Owners.API.Get(ctx, kube.KeyOf(owner))
	if err != nil {
		return nil, err
	}
	if live.GetUID() != owner.GetUID() || live.GetDeletionTimestamp() != nil {
		return nil, apierrors.NewNotFound(f.Kind.GroupResource(), owner.GetName())
	}
	if err := f.replaceOwnerRefs(ctx, orphans, owner, f.Kind.ControllerRef(owner)); err != nil {
		return nil, err
	}
	return Controlled(f.Dependents.Cache, owner), nil
}

func (f Relation[O, D]) orphans(owner O, selector labels.Selector) []D {
	free := kube.Index[D]{Name: "orphans", Values: func(o D) []string {
		if controllerUID(o) != "" {
			return nil
		}
		return []string{o.GetNamespace()}
	}}
	if f.Dependents.Count(free, owner.GetNamespace()) == 0 {
		return nil
	}
	return slices.DeleteFunc(f.Dependents.Select(owner.GetNamespace(), selector), func(o D) bool {
		return controllerUID(o) != "" || o.GetDeletionTimestamp() != nil || f.Adoptable != nil && !f.Adoptable(owner, o)
	})
}

// replaceOwnerRefs replaces the objects' references to the owner with the given ones.
func (f Relation[O, D]) replaceOwnerRefs(ctx context.Context, objects []D, owner O, refs ...metav1.OwnerReference) error {
	return runner.Parallel(objects, func(o D) error {
		changed := o.DeepCopyObject().(D)
		changed.SetOwnerReferences(append(Without(o.GetOwnerReferences(), owner.GetUID()), refs...))
		_, err := f.Dependents.Update(ctx, changed)
		return kube.IgnoreNotFound(err)
	})
}

// Controlled returns the cached objects whose controller is the owner.
func Controlled[D kube.Object](cache *kube.Cache[D], owner metav1.Object) []D {
	return slices.DeleteFunc(cache.OwnedBy(owner.GetUID()), func(o D) bool {
		return o.GetNamespace() != owner.GetNamespace() || controllerUID(o) != owner.GetUID()
	})
}

// Without returns a copy of refs that names none of the owners.
func Without(refs []metav1.OwnerReference, owners ...types.UID) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(refs), func(ref metav1.OwnerReference) bool { return slices.Contains(owners, ref.UID) })
}

func controllerUID(o metav1.Object) types.UID {
	if ref := metav1.GetControllerOfNoCopy(o); ref != nil {
		return ref.UID
	}
	return ""
}
