package registry

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/store"
)

// Create stores a new object, which has its defaults and its namespace. It takes o over.
func (r *Registry) Create(ctx context.Context, op Op, o resource.Object) (Result, error) {
	for {
		attempt := o
		if op.Resource.Reservations != nil {
			attempt = o.DeepCopyObject().(resource.Object)
		}
		result, err := r.create(ctx, op, attempt)
		if errors.Is(err, errNameTaken) {
			return Result{}, r.alreadyExists(ctx, op.Resource, kube.KeyOf(result.Object))
		} else if !errors.Is(err, store.ErrConflict) {
			return result, StoreError(err)
		}
	}
}

// CheckNew returns the error that creating o would get from its kind's own rules. It leaves o as it is.
func CheckNew(res *resource.Resource, o resource.Object, now time.Time) error {
	o = o.DeepCopyObject().(resource.Object)
	o.SetUID(uuid.NewUUID())
	res.PrepareCreate(o, now)
	return validateNew(res, o)
}

var errNameTaken = errors.New("the name is taken")

func (r *Registry) alreadyExists(ctx context.Context, res *resource.Resource, key kube.Key) error {
	refusal := apierrors.NewAlreadyExists(res.GroupResource(), key.Name)
	if record := r.Table(res).Get(store.Name(key)); record != nil {
		if holder, err := Decode(ctx, res.Stored(), record); err == nil && holder.GetDeletionTimestamp() != nil {
			refusal.ErrStatus.Message = "object is being deleted: " + refusal.ErrStatus.Message
		}
	}
	return refusal
}

func (r *Registry) create(ctx context.Context, op Op, o resource.Object) (_ Result, err error) {
	res, now := op.Resource, r.now()
	op.Key = kube.KeyOf(o)
	if res.Custom != nil && res.Custom.Terminating {
		return Result{}, apierrors.NewForbidden(res.GroupResource(), o.GetName(), errors.New("create not allowed while custom resource definition is terminating"))
	}
	o.GetObjectKind().SetGroupVersionKind(res.GVK())
	a := &Admission{Op: op, Operation: admissionv1.Create, Object: o}
	defer func() { a.finish(err) }()
	if err := r.Admission.Mutate(ctx, a); err != nil {
		return Result{}, err
	}

	o = a.Object
	o.SetNamespace(op.Key.Namespace)
	o.SetUID(uuid.NewUUID())
	o.SetCreationTimestamp(metav1.NewTime(now))
	o.SetDeletionTimestamp(nil)
	o.SetDeletionGracePeriodSeconds(nil)
	o.SetSelfLink("")
	generated := o.GetName() == "" && o.GetGenerateName() != ""
	if generated {
		r.generateName(res, o)
	}
	a.Key.Name = o.GetName()
	if res.Changed != nil {
		o.SetGeneration(1)
	}
	if res.Status != nil && !res.KeepStatusOnCreate {
		res.Status.Copy(o, res.New())
	}
	res.Trim(o)
	op.warn(res.EarlyWarnings(o))
	res.PrepareCreate(o, now)
	if err := applyRules(r.Rules, res, o, nil); err != nil {
		return Result{}, err
	}
	if err := validateNew(res, o); err != nil {
		return Result{}, err
	}
	op.warn(res.Warnings(o))
	if err := r.admitValid(ctx, a); err != nil {
		return Result{}, err
	}
	if op.DryRun && res.Custom != nil {
		// A dry run encodes nothing, and so would not find that the stored version can't hold the object.
		if _, err := res.View.ToStored(ctx, o.DeepCopyObject().(resource.Object)); err != nil {
			return Result{}, err
		}
	}

	op.precondition = a.precondition
	for {
		result, err := r.insert(ctx, op, o)
		if !generated || !errors.Is(err, errNameTaken) {
			return result, err
		}
		r.generateName(res, o)
	}
}

func (r *Registry) generateName(res *resource.Resource, o resource.Object) {
	for taken := true; taken; taken = r.Table(res).Get(store.Name(kube.KeyOf(o))) != nil {
		o.SetName(r.names.next(r.Seed, o.GetNamespace(), o.GetGenerateName()))
	}
}

func (r *Registry) insert(ctx context.Context, op Op, o resource.Object) (Result, error) {
	table, name := r.Table(op.Resource), store.Name(kube.KeyOf(o))
	result := Result{Object: o, Created: true}
	if version, err := strconv.ParseUint(o.GetResourceVersion(), 10, 64); err == nil && version != 0 && !op.DryRun {
		return result, errors.New("resourceVersion should not be set on objects to be created")
	}
	if op.DryRun || table.Get(name) != nil {
		if err := r.Sync(ctx); err != nil {
			return result, err
		} else if holder := table.Get(name); holder != nil {
			return result, cmp.Or(Verify(op.Resource, holder), errNameTaken)
		} else if op.DryRun {
			return result, nil
		}
	}
	data, err := encode(ctx, op.Resource, o)
	if err != nil {
		return result, err
	}
	write := store.Write{Name: name, Object: data, Stamp: r.stamp(op, "create"), Reserve: reservations(op.Resource, o, nil), Allow: op.precondition}
	for {
		revision, err := table.Commit(ctx, write)
		switch {
		case err == nil:
			o.SetResourceVersion(Version(revision))
			result.Record = &store.Record{Name: name, Revision: revision, Object: data}
			return result, nil
		case errors.Is(err, store.ErrConflict) && table.Get(name) != nil:
			return result, errNameTaken
		case !errors.Is(err, store.ErrConflict) || len(write.Reserve) > 0:
			return result, err
		}
		// The object that was in the way has gone already.
	}
}

// reservations returns those that o holds and other does not. Either may be nil.
func reservations(res *resource.Resource, o, other resource.Object) []string {
	if res.Reservations == nil || o == nil {
		return nil
	}
	held := slices.Compact(slices.Sorted(slices.Values(res.Reservations(o))))
	if other != nil {
		kept := res.Reservations(other)
		held = slices.DeleteFunc(held, func(name string) bool { return slices.Contains(kept, name) })
	}
	return held
}
