package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/store"
)

// Delete removes an object or, while finalizers or a grace period keep it, marks it as deleted.
func (r *Registry) Delete(ctx context.Context, op Op, options *metav1.DeleteOptions) (Result, error) {
	op.Options = options
	// Once this call has marked an object, a kubelet may remove it and a controller reuse its name.
	var marked resource.Object
	return r.withRecord(ctx, op, func(record *store.Record) (Result, error) {
		switch {
		case record == nil && marked == nil:
			return Result{}, notFound(op)
		case record == nil:
			return Result{Object: marked, Gone: true}, nil
		case Verify(op.Resource, record) != nil:
			return r.discard(ctx, op, record, options)
		}
		return r.delete(ctx, op, record, options, &marked)
	})
}

func (r *Registry) delete(ctx context.Context, op Op, record *store.Record, options *metav1.DeleteOptions, marked *resource.Object) (_ Result, err error) {
	res := op.Resource
	old, err := Decode(ctx, res, record)
	if err != nil {
		return Result{}, err
	}
	if *marked != nil && (*marked).GetUID() != old.GetUID() {
		return Result{Object: *marked, Gone: true}, nil
	}
	if err := CheckPreconditions(op, old, options.Preconditions); err != nil {
		return Result{}, err
	}
	if grace, asked := graceOf(old), options.GracePeriodSeconds; grace > 0 && (asked == nil || *asked >= grace) {
		return Result{Object: old, Record: record}, nil // it is on its way, and this would not hasten it
	}
	a := &Admission{Op: op, Operation: admissionv1.Delete, Old: old}
	defer func() { a.finish(err) }()
	if err := r.admit(ctx, a); err != nil {
		return Result{}, err
	}

	first, graceBefore := old.GetDeletionTimestamp() == nil, graceOf(old)
	o := old // admission is done with it
	o.SetFinalizers(finalizersFor(res, o, options))
	if first {
		res.PrepareDelete(o, r.now())
	}
	if res.Grace == nil && len(o.GetFinalizers()) == 0 && !res.Held(o) {
		return r.remove(ctx, op, record, o)
	}
	markDeleted(res, o, options.GracePeriodSeconds, r.now())
	if !removable(res, o) {
		return r.replace(ctx, op, record, o, o)
	}
	if (first || graceBefore > 0) && !op.DryRun {
		// Watchers of a kind with a grace period see each object marked before it goes. That takes two
		// writes, and a client that hangs up must not part them. If the apiserver dies in between, the
		// pod collector deletes the pod again.
		ctx = context.WithoutCancel(ctx)
		data, err := encode(ctx, res, o)
		if err != nil {
			return Result{}, err
		}
		revision, err := r.Table(res).Commit(ctx, store.Write{Name: record.Name, Expect: record.Revision, Object: data, Stamp: r.stamp(op, "delete")})
		if err == nil {
			record, *marked = &store.Record{Name: record.Name, Revision: revision}, o
			if r.Linger != nil {
				r.Linger()
			}
		} else if !errors.Is(err, store.ErrFull) { // a full etcd takes the delete alone
			return Result{}, err
		}
	}
	return r.remove(ctx, op, record, o)
}

// CheckPreconditions refuses a delete that names another object or version than o.
func CheckPreconditions(op Op, o resource.Object, p *metav1.Preconditions) error {
	failed := func(format string, args ...any) error {
		// Here alone, upstream names the kind where it otherwise names the resource.
		return apierrors.NewConflict(schema.GroupResource{Group: op.Resource.Group, Resource: op.Resource.Kind}, op.Key.Name, fmt.Errorf(format, args...))
	}
	switch {
	case p == nil:
	case p.UID != nil && *p.UID != o.GetUID():
		return failed("the UID in the precondition (%s) does not match the UID in record (%s). The object might have been deleted and then recreated", *p.UID, o.GetUID())
	case p.ResourceVersion != nil && *p.ResourceVersion != o.GetResourceVersion():
		return failed("the ResourceVersion in the precondition (%s) does not match the ResourceVersion in record (%s). The object might have been modified", *p.ResourceVersion, o.GetResourceVersion())
	}
	return nil
}

// finalizersFor returns an object's finalizers, with the one that tells the garbage collector what
// to do with its dependents.
func finalizersFor(res *resource.Resource, o resource.Object, options *metav1.DeleteOptions) []string {
	finalizers := o.GetFinalizers()
	policy := options.PropagationPolicy
	if orphan := options.OrphanDependents; orphan != nil && *orphan {
		policy = new(metav1.DeletePropagationOrphan)
	} else if orphan != nil {
		policy = new(metav1.DeletePropagationBackground)
	}
	ofCollector := func(f string) bool {
		return f == metav1.FinalizerOrphanDependents || f == metav1.FinalizerDeleteDependents
	}
	var wanted string
	switch {
	case policy == nil && (!res.OrphanByDefault || slices.ContainsFunc(finalizers, ofCollector)):
		return finalizers
	case policy == nil || *policy == metav1.DeletePropagationOrphan:
		wanted = metav1.FinalizerOrphanDependents
	case *policy == metav1.DeletePropagationForeground:
		wanted = metav1.FinalizerDeleteDependents
	}
	finalizers = slices.DeleteFunc(finalizers, func(f string) bool { return ofCollector(f) && f != wanted })
	if wanted != "" && !slices.Contains(finalizers, wanted) {
		finalizers = append(finalizers, wanted)
	}
	if len(finalizers) == 0 {
		return nil
	}
	return finalizers
}

// markDeleted starts an object's deletion, or shortens the grace of one that has started.
func markDeleted(res *resource.Resource, o resource.Object, requested *int64, now time.Time) {
	if requested != nil && *requested < 0 {
		requested = new(int64(1))
	}
	var grace int64
	var due time.Time
	switch marked := o.GetDeletionTimestamp(); {
	case marked == nil:
		if res.Grace != nil {
			grace = res.Grace(o, requested)
		}
		due = now.Add(time.Duration(grace) * time.Second)
		if o.GetGeneration() > 0 {
			o.SetGeneration(o.GetGeneration() + 1)
		}
	case requested == nil || *requested >= graceOf(o):
		return
	default:
		grace = *requested
		due = marked.Add(time.Duration(grace-graceOf(o)) * time.Second)
		if due.Before(now) {
			due, grace = now, min(grace, 1)
		}
	}
	o.SetDeletionTimestamp(&metav1.Time{Time: due})
	if res.Grace != nil || len(o.GetFinalizers()) > 0 && !res.Held(o) {
		o.SetDeletionGracePeriodSeconds(&grace)
	}
}

func graceOf(o resource.Object) int64 {
	if grace := o.GetDeletionGracePeriodSeconds(); grace != nil {
		return *grace
	}
	return 0
}

// removable reports whether an object is deleted, and nothing keeps it any longer.
func removable(res *resource.Resource, o resource.Object) bool {
	return o.GetDeletionTimestamp() != nil && graceOf(o) == 0 && len(o.GetFinalizers()) == 0 && !res.Held(o)
}

func (r *Registry) remove(ctx context.Context, op Op, record *store.Record, o resource.Object) (Result, error) {
	if !op.DryRun {
		if err := r.discardWithin(ctx, op, record); err != nil {
			return Result{}, err
		}
		revision, err := r.Table(op.Resource).Commit(ctx, store.Write{
			Name: record.Name, Expect: record.Revision, Stamp: r.stamp(op, "delete"), Release: reservations(op.Resource, o, nil),
		})
		if err != nil {
			return Result{}, err
		}
		o.SetResourceVersion(Version(revision))
	}
	return Result{Object: o, Gone: true}, nil
}
