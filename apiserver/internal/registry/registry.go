// Package registry is the life of an object: what create, update and delete do to it, from
// admission through validation to the store. It knows nothing of HTTP, so the apiserver's own
// writes take the same path as a client's.
package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/seed"
	"github.com/miniplane/miniplane/store"
)

// Registry reads and writes the objects of one store.
type Registry struct {
	Store *store.Store
	Clock *clock.Clock
	Seed  seed.Seed

	// The rest is set before serving.

	Admission Chain
	// Rules are those that depend on the cluster's settings. They come before a kind's own.
	Rules []Rule
	// Allocate gives a valid object what only the cluster can, such as a Service's address, before the
	// validating plugins see it. Establish gives it the status that it is stored with, after them.
	Allocate, Establish Step
	// Salvage runs before a damaged object is deleted.
	Salvage func(context.Context, Op) error
	// Linger, if set, runs between the two writes that mark an object as deleted and remove it.
	Linger func()
	// Served reports whether clients can reach the objects that are stored under a name.
	Served func(schema.GroupResource) bool

	names nameGenerator
}

// Op is one write: by whom, and to what.
type Op struct {
	Caller      *request.Info
	Resource    *resource.Resource
	Subresource string
	// Key lacks the name in a create, which takes it from the object.
	Key    kube.Key
	DryRun bool
	// Options are the request's CreateOptions, UpdateOptions or DeleteOptions, for webhooks.
	Options runtime.Object

	precondition func() (store.Precondition, error)
}

// Own returns a write by the apiserver itself.
func Own(r *resource.Resource, key kube.Key) Op {
	return Op{Caller: request.Internal(), Resource: r, Key: key}
}

// Result is what a write leaves.
type Result struct {
	// Object is in the form of the resource or subresource that was written.
	Object resource.Object
	// Record is Object as it is stored. It is nil after a dry run, and where Object is something else.
	Record *store.Record
	// Created and Gone say that the write made the object, or removed it.
	Created, Gone bool
	// Damaged says that what was removed could not be read, so that Object has only its name.
	Damaged bool
}

// Table returns the table that holds a resource's objects.
func (r *Registry) Table(res *resource.Resource) *store.Table {
	return r.Store.Table(res.Stored().GroupResource())
}

// Reserved reports whether some object holds the reservation.
func (r *Registry) Reserved(name string) bool {
	return r.Store.Table(store.Reservations).Get(name) != nil
}

// Sync waits until the cache holds every write that has been answered.
func (r *Registry) Sync(ctx context.Context) error { return StoreError(r.Store.Sync(ctx)) }

// now is cluster time as timestamps hold it.
func (r *Registry) now() time.Time { return r.Clock.Now().Truncate(time.Second) }

func (r *Registry) stamp(op Op, verb string) store.Stamp {
	if op.Caller.Verb == "patch" && verb == "update" || op.Caller.Verb == "deletecollection" {
		verb = op.Caller.Verb
	}
	return store.Stamp{User: op.Caller.User.Name, Agent: op.Caller.Agent, Verb: verb, Subresource: op.Subresource, Time: r.Clock.Now()}
}

// withRecord calls attempt with the cached version of an object, or nil, until it does not lose a
// race. The cache may be behind another apiserver's write, so an outcome that wrote nothing, which
// etcd had no chance to refuse, stands only once the cache is known to be current.
func (r *Registry) withRecord(ctx context.Context, op Op, attempt func(*store.Record) (Result, error)) (Result, error) {
	table, name := r.Table(op.Resource), store.Name(op.Key)
	for synced := false; ; {
		record := table.Get(name)
		result, err := attempt(record)
		if errors.Is(err, store.ErrConflict) {
			continue
		}
		wrote := err == nil && !op.DryRun && table.Get(name) != record && result.Record != record
		if wrote || synced || errors.Is(err, store.ErrUnavailable) || ctx.Err() != nil {
			return result, StoreError(err)
		}
		if syncErr := r.Sync(ctx); syncErr != nil {
			return Result{}, syncErr
		}
		synced = true
		if table.Get(name) == record {
			return result, StoreError(err)
		}
	}
}

// StoreError gives the store's errors their API status, and leaves others as they are.
func StoreError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, store.ErrUnavailable):
		return apierrors.NewServiceUnavailable(err.Error())
	case errors.Is(err, store.ErrDamaged):
		return damageStatus(err)
	case errors.Is(err, store.ErrTooLarge):
		return apierrors.NewRequestEntityTooLargeError(err.Error())
	case errors.Is(err, store.ErrFull):
		return &apierrors.StatusError{ErrStatus: metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusInsufficientStorage, Reason: "InsufficientStorage", Message: err.Error(),
		}}
	}
	return err
}

func notFound(op Op) error { return apierrors.NewNotFound(op.Resource.GroupResource(), op.Key.Name) }

func conflict(op Op, format string, args ...any) error {
	return apierrors.NewConflict(op.Resource.GroupResource(), op.Key.Name, fmt.Errorf(format, args...))
}
