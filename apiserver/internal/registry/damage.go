package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/wire"
	"github.com/miniplane/miniplane/store"
)

// Verify returns a store.ErrDamaged unless a record can be decoded. Call it before stored bytes go
// out as they are. It decodes a record once at most, and never one that has just been written.
func Verify(res *resource.Resource, record *store.Record) error {
	return record.Verify(func() error {
		_, err := unmarshal(res.Stored(), record)
		return err
	})
}

// VerifyMetadata is Verify for a reader that decodes a built-in kind itself, and so finds any other fault.
func VerifyMetadata(res *resource.Resource, record *store.Record) error {
	if record.Untried() {
		var o metav1.PartialObjectMetadata
		if o.Unmarshal(record.Object) == nil && checkMetadata(&o, record) == nil {
			return nil
		}
	}
	return Verify(res, record)
}

// unmarshal returns a record's object as it is stored, or a store.ErrDamaged.
func unmarshal(stored *resource.Resource, record *store.Record) (resource.Object, error) {
	err := record.Damage()
	if err != nil {
		return nil, err
	}
	o := stored.New()
	if message, ok := o.(wire.Message); ok {
		err = message.Unmarshal(record.Object)
	} else {
		err = kjson.Unmarshal(record.Object, o)
	}
	if err != nil {
		return nil, record.MarkDamaged(err)
	}
	return o, record.Verify(func() error { return checkMetadata(o, record) })
}

// checkMetadata finds the faults that decoding lets through, and that would trip up a whole list.
func checkMetadata(o resource.Object, record *store.Record) error {
	if key := kube.KeyOf(o); key != record.Key() {
		return fmt.Errorf("it calls itself %q", store.Name(key))
	}
	for _, entry := range o.GetManagedFields() {
		if _, err := json.Marshal(entry.FieldsV1); err != nil {
			return err
		}
	}
	return nil
}

func damageStatus(err error) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Reason: metav1.StatusReasonStoreReadError, Message: err.Error(),
	}}
}

// Damage returns a function that gives the error of a damaged object of the resource in a namespace,
// or with "" outside all namespaces, if there is one. It looks again only after a change.
func Damage(r *Registry, res *resource.Resource) func(namespace string) error {
	table := r.Table(res)
	var mu sync.Mutex
	var found map[string]error
	lookedAt := int64(0)
	return func(namespace string) error {
		mu.Lock()
		defer mu.Unlock()
		if changes := table.Changes(); changes != lookedAt {
			found, lookedAt = map[string]error{}, changes
			table.Now().Range("", "", func(record *store.Record) bool {
				if err := Verify(res, record); err != nil {
					found[record.Key().Namespace] = err
				}
				return true
			})
		}
		return found[namespace]
	}
}

// discard deletes a damaged object. Its finalizers and its grace period are lost with the rest.
func (r *Registry) discard(ctx context.Context, op Op, record *store.Record, options *metav1.DeleteOptions) (_ Result, err error) {
	if p := options.Preconditions; p != nil && p.UID != nil {
		return Result{}, record.Damage()
	}
	o := op.Resource.New()
	o.GetObjectKind().SetGroupVersionKind(op.Resource.GVK())
	o.SetNamespace(op.Key.Namespace)
	o.SetName(op.Key.Name)
	o.SetResourceVersion(Version(record.Revision))
	if err := CheckPreconditions(op, o, options.Preconditions); err != nil {
		return Result{}, err
	}
	// Admission sees only the name, and may well refuse for that. An administrator must get through.
	if !op.Caller.User.In(identity.Masters) {
		a := &Admission{Op: op, Operation: admissionv1.Delete, Old: o}
		defer func() { a.finish(err) }()
		if err := r.admit(ctx, a); err != nil {
			return Result{}, err
		}
	}
	if !op.DryRun {
		if err := r.Salvage(ctx, op); err != nil {
			return Result{}, err
		}
		_, err = r.Table(op.Resource).Commit(ctx, record.Discard(r.stamp(op, "delete")))
	}
	return Result{Object: o, Gone: true, Damaged: true}, err
}

// discardWithin deletes the damaged objects of a namespace that is about to be removed, and those
// whose definition is damaged or gone. No list shows them, so the controller that has emptied it has left them.
func (r *Registry) discardWithin(ctx context.Context, op Op, namespace *store.Record) error {
	if op.Resource.GroupResource() != corev1.Resource("namespaces") {
		return nil
	}
	for table, records := range r.Store.UnlistedIn(namespace.Name, r.Served) {
		for _, record := range records {
			if _, err := table.Commit(ctx, record.Discard(r.stamp(op, "delete"))); err != nil && !errors.Is(err, store.ErrConflict) {
				return err
			}
		}
	}
	return nil
}
