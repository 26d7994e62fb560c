package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/later"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/store"
)

// Edit returns the object that an update asks for, with its defaults. It is given the stored one,
// in the subresource's form, and must not change it. It is called again if the write loses a race.
type Edit func(old resource.Object) (resource.Object, error)

// Update changes an object, or what the op's subresource covers.
func (r *Registry) Update(ctx context.Context, op Op, edit Edit) (Result, error) {
	return r.withRecord(ctx, op, func(record *store.Record) (Result, error) {
		if record == nil {
			return Result{}, notFound(op)
		}
		return r.update(ctx, op, record, edit)
	})
}

// Upsert is Update, but makes a missing object of what edit returns for nil.
func (r *Registry) Upsert(ctx context.Context, op Op, edit Edit) (Result, error) {
	return r.withRecord(ctx, op, func(record *store.Record) (Result, error) {
		if record != nil {
			return r.update(ctx, op, record, edit)
		}
		o, err := edit(nil)
		if err != nil {
			return Result{}, err
		}
		if o.GetUID() != "" && op.Caller.Verb == "update" {
			return Result{}, otherUID(op, o.GetUID(), "")
		} else if o.GetUID() != "" {
			return Result{}, conflict(op, "uid mismatch: the provided object specified uid %s, and no existing object was found", o.GetUID())
		}
		o.SetResourceVersion("")
		result, err := r.create(ctx, op, o)
		if errors.Is(err, errNameTaken) {
			err = store.ErrConflict
		}
		return result, err
	})
}

// Rewrite changes an object without admission or validation, for what the apiserver itself
// decides: a binding, a condition, a count. change is called again if the write loses a race.
func Rewrite[T resource.Object](ctx context.Context, r *Registry, op Op, change func(o T) error) (T, error) {
	result, err := r.withRecord(ctx, op, func(record *store.Record) (Result, error) {
		if record == nil {
			return Result{}, notFound(op)
		}
		o, err := Decode(ctx, op.Resource, record)
		if err != nil {
			return Result{}, err
		}
		if err := change(o.(T)); err != nil {
			return Result{}, err
		}
		return r.replace(ctx, op, record, o, o)
	})
	o, _ := result.Object.(T)
	return o, err
}

func (r *Registry) update(ctx context.Context, op Op, record *store.Record, edit Edit) (_ Result, err error) {
	old, err := Decode(ctx, op.Resource, record)
	if err != nil {
		return Result{}, err
	}
	later.Drop(old)
	target := targetOf(op, r.Rules)
	shown, err := target.show(old)
	if err != nil {
		return Result{}, err
	}
	requested, err := edit(shown)
	if err != nil {
		return Result{}, err
	}
	if uid := requested.GetUID(); uid != "" && uid != old.GetUID() && op.Caller.Verb != "patch" {
		return Result{}, otherUID(op, uid, old.GetUID())
	}
	a := &Admission{Op: op, Operation: admissionv1.Update, Object: requested, Old: shown}
	defer func() { a.finish(err) }()
	if err := r.Admission.Mutate(ctx, a); err != nil {
		return Result{}, err
	}
	if err := checkVersion(op, a.Object, old); err != nil {
		return Result{}, err
	}

	keepSystemFields(a.Object, shown)
	o, err := target.merge(a.Object, old, r.now())
	if err != nil {
		return Result{}, err
	}
	if a.Object, err = target.show(o); err != nil {
		return Result{}, err
	}
	if err := r.admitValid(ctx, a); err != nil {
		return Result{}, err
	}

	op.precondition = a.precondition
	result, err := r.replace(ctx, op, record, o, old)
	if err == nil && op.Subresource == scale {
		result.Record = nil
		result.Object, err = ScaleOf(op.Resource, result.Object)
	}
	return result, err
}

// otherUID is the error for an update of an object that has been deleted, and perhaps made anew. Operators
// tell it from other conflicts by the words of upstream's storage layer.
func otherUID(op Op, named, stored types.UID) error {
	key := path.Join("/registry", op.Resource.Group, op.Resource.Plural, op.Key.Namespace, op.Key.Name)
	return conflict(op, "StorageError: invalid object, Code: 4, Key: %s, ResourceVersion: 0, AdditionalErrorMsg: "+
		"Precondition failed: UID in precondition: %s, UID in object meta: %s", key, named, stored)
}

// checkVersion holds an update to the version that it names.
func checkVersion(op Op, requested, old resource.Object) error {
	switch version := requested.GetResourceVersion(); {
	case version == old.GetResourceVersion():
	case strings.Trim(version, "0123456789") != "":
		return fmt.Errorf("metadata.resourceVersion %q is not a number", version)
	case version != "" && version != "0":
		return conflict(op, "the object has been modified; please apply your changes to the latest version and try again")
	case op.Resource.RequireVersion && op.Subresource != scale:
		return apierrors.NewInvalid(schema.GroupKind{Group: op.Resource.Group, Kind: op.Resource.Plural}, op.Key.Name, field.ErrorList{
			field.Invalid(field.NewPath("metadata", "resourceVersion"), 0, "must be specified for an update"),
		})
	}
	return nil
}

// keepSystemFields undoes what a request may not change but need not repeat.
func keepSystemFields(o, old resource.Object) {
	o.SetResourceVersion(old.GetResourceVersion())
	o.SetGeneration(old.GetGeneration())
	o.SetCreationTimestamp(old.GetCreationTimestamp())
	o.SetSelfLink("")
	if o.GetUID() == "" {
		o.SetUID(old.GetUID())
	}
	if deleted := old.GetDeletionTimestamp(); deleted != nil {
		o.SetDeletionTimestamp(deleted)
	}
	if o.GetDeletionGracePeriodSeconds() == nil {
		o.SetDeletionGracePeriodSeconds(old.GetDeletionGracePeriodSeconds())
	}
}

// replace stores o in place of a record, unless they are the same. The write that lets go of a
// deleted object removes it.
func (r *Registry) replace(ctx context.Context, op Op, record *store.Record, o, old resource.Object) (Result, error) {
	if removable(op.Resource, o) {
		_, err := r.remove(ctx, op, record, old)
		return Result{Object: o, Gone: true}, err
	}
	keepOwnershipTimes(o, old)
	data, err := encode(ctx, op.Resource, o)
	switch {
	case err != nil || op.DryRun:
		return Result{Object: o}, err
	case bytes.Equal(data, record.Object):
		return Result{Object: o, Record: record}, nil
	}
	verb := "update"
	if _, deleting := op.Options.(*metav1.DeleteOptions); deleting {
		verb = "delete"
	}
	revision, err := r.Table(op.Resource).Commit(ctx, store.Write{
		Name: record.Name, Expect: record.Revision, Object: data, Stamp: r.stamp(op, verb),
		Reserve: reservations(op.Resource, o, old), Release: reservations(op.Resource, old, o), Allow: op.precondition,
	})
	if err != nil {
		return Result{}, err
	}
	o.SetResourceVersion(Version(revision))
	return Result{Object: o, Record: &store.Record{Name: record.Name, Revision: revision, Object: data}}, nil
}

// keepOwnershipTimes keeps the old managedFields if new times are all that a write would change.
func keepOwnershipTimes(o, old resource.Object) {
	entries, oldEntries := o.GetManagedFields(), old.GetManagedFields()
	if len(entries) == 0 || len(entries) != len(oldEntries) || o == old {
		return
	}
	for _, entry := range entries {
		if !slices.ContainsFunc(oldEntries, func(other metav1.ManagedFieldsEntry) bool {
			return entry.Manager == other.Manager && entry.Operation == other.Operation && entry.APIVersion == other.APIVersion &&
				entry.Subresource == other.Subresource && entry.FieldsV1.String() == other.FieldsV1.String()
		}) {
			return
		}
	}
	o.SetManagedFields(oldEntries)
	if !equalObjects(o, old) {
		o.SetManagedFields(entries)
	}
}
