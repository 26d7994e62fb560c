// Package revision names pod templates by their hash, and keeps the templates that a StatefulSet
// or a DaemonSet has had as ControllerRevisions, in the form that `kubectl rollout` reads.
package revision

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/controllers/internal/ownership"
	"github.com/miniplane/miniplane/internal/model/podtemplate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// Keeper keeps the revisions of one kind of workload.
type Keeper[T kube.Object] struct {
	pods      ownership.Relation[T, *corev1.Pod]
	relation  ownership.Relation[T, *appsv1.ControllerRevision]
	creator   *ownership.Creator[T, *appsv1.ControllerRevision]
	hashLabel string
}

// NewKeeper returns a Keeper that puts each revision's hash in the given label, and queues a
// workload when its revisions change.
func NewKeeper[T kube.Object](r *runner.Runner, pods ownership.Relation[T, *corev1.Pod], hashLabel string, queue *runner.Queue) Keeper[T] {
	k := Keeper[T]{pods: pods, hashLabel: hashLabel, relation: ownership.Relation[T, *appsv1.ControllerRevision]{
		Kind: pods.Kind, Owners: pods.Owners, Selector: pods.Selector, Dependents: runner.CachedClient(r, kube.ControllerRevisions),
	}}
	k.creator = ownership.NewCreator(k.relation, func(wanted, created *appsv1.ControllerRevision) string {
		if template, err := podtemplate.Of(wanted); err == nil && !hasTemplate(created, template) {
			return "the template in its ControllerRevision"
		}
		return ""
	})
	k.relation.Follow(queue)
	return k
}

// History is a workload's revisions.
type History struct {
	// Latest holds the template that the workload has now.
	Latest *appsv1.ControllerRevision
	// Earlier holds the others, oldest first.
	Earlier []*appsv1.ControllerRevision
	// Collisions is the collision count for the workload's status.
	Collisions int32
}

// Sync starts the reconcile of a workload: it records the template, and claims the pods.
func (k Keeper[T]) Sync(ctx context.Context, owner T, template *corev1.PodTemplateSpec, collisions *int32) (History, []*corev1.Pod, error) {
	history, err := k.record(ctx, owner, template, collisions)
	if err != nil {
		return history, nil, err
	}
	pods, err := k.pods.Claim(ctx, owner)
	return history, pods, err
}

// record makes the template the owner's latest revision, reusing one that has it already.
func (k Keeper[T]) record(ctx context.Context, owner T, template *corev1.PodTemplateSpec, collisions *int32) (History, error) {
	revisions, err := k.relation.Claim(ctx, owner)
	if err != nil {
		return History{}, err
	}
	slices.SortStableFunc(revisions, func(a, b *appsv1.ControllerRevision) int { return cmp.Compare(a.Revision, b.Revision) })
	history := History{Earlier: revisions, Collisions: ptr.Deref(collisions, 0)}
	next := int64(1)
	if len(revisions) > 0 {
		next += revisions[len(revisions)-1].Revision
	}
	for i, candidate := range slices.Backward(revisions) {
		if !hasTemplate(candidate, template) {
			continue
		}
		if i < len(revisions)-1 {
			renumbered := *candidate
			renumbered.Revision = next
			candidate, err = k.relation.Dependents.Update(ctx, &renumbered)
		}
		history.Latest = candidate
		history.Earlier = slices.Delete(revisions, i, i+1)
		return history, err
	}
	if owner.GetDeletionTimestamp() != nil {
		history.Latest, err = k.build(owner, template, next, history.Collisions) // it would only be collected
		return history, err
	}
	for {
		wanted, err := k.build(owner, template, next, history.Collisions)
		if err != nil {
			return history, err
		}
		history.Latest, err = k.creator.Create(ctx, owner, wanted)
		if !apierrors.IsAlreadyExists(err) {
			return history, err
		}
		// One that an earlier workload of this name left behind will be adopted or collected.
		if taken, ok := k.relation.Dependents.Get(kube.KeyOf(wanted)); !ok || hasTemplate(taken, template) && k.adoptable(taken) {
			return history, err
		}
		history.Collisions++
	}
}

// adoptable reports whether a revision belongs to no workload of another kind.
func (k Keeper[T]) adoptable(revision *appsv1.ControllerRevision) bool {
	_, ours := k.relation.Kind.ControllerOf(revision)
	return ours || metav1.GetControllerOfNoCopy(revision) == nil
}

func (k Keeper[T]) build(owner T, template *corev1.PodTemplateSpec, number int64, collisions int32) (*appsv1.ControllerRevision, error) {
	data, err := podtemplate.Data(template)
	if err != nil {
		return nil, err
	}
	hash := Hash(template, &collisions)
	annotations := maps.Clone(owner.GetAnnotations())
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	return &appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: owner.GetNamespace(), Name: Name(owner.GetName(), hash),
			Labels: labels.Merge(template.Labels, labels.Set{k.hashLabel: hash}), Annotations: annotations,
			OwnerReferences: []metav1.OwnerReference{k.relation.Kind.ControllerRef(owner)},
		},
		Data: runtime.RawExtension{Raw: data}, Revision: number,
	}, nil
}

// Prune deletes the oldest of the earlier revisions that are not in use, down to the limit.
func (k Keeper[T]) Prune(ctx context.Context, history History, limit *int32, inUse func(*appsv1.ControllerRevision) bool) error {
	unused := slices.DeleteFunc(slices.Clone(history.Earlier), inUse)
	var errs []error
	for _, old := range unused[:max(len(unused)-max(int(ptr.Deref(limit, 10)), 0), 0)] {
		errs = append(errs, k.relation.Dependents.Delete(ctx, old, metav1.DeleteOptions{}))
	}
	return errors.Join(errs...)
}

func hasTemplate(revision *appsv1.ControllerRevision, template *corev1.PodTemplateSpec) bool {
	held, err := podtemplate.Of(revision)
	return err == nil && equality.Semantic.DeepEqual(held, template)
}
