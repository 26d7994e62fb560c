package registry

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/store"
)

// Admit is one step of admission. An error refuses the write, and reaches the client as it is.
// A write that loses a race is admitted again from the start.
type Admit func(context.Context, *Admission) error

// Admission is a write that has yet to be allowed.
type Admission struct {
	Op
	Operation admissionv1.Operation
	// Object is nil in a delete. A mutating step may change it or put another in its place.
	// For a subresource it has that one's type, such as Scale, Binding or Eviction.
	Object resource.Object
	// Old is nil in a create, and must not be changed.
	Old resource.Object

	finishers []func(stored bool)
}

// BeforeStoring has allow asked at the last moment, as store.Write's Allow is. Only one step may call it.
func (a *Admission) BeforeStoring(allow func() (store.Premise, error)) { a.allow = allow }

// OnFinish has f called when this attempt at the write is over, to give back what a step reserved.
// If it was stored, the cache shows it by then.
func (a *Admission) OnFinish(f func(stored bool)) { a.finishers = append(a.finishers, f) }

func (a *Admission) finish(err error) {
	for _, f := range a.finishers {
		f(err == nil && !a.DryRun)
	}
}

func admit(ctx context.Context, steps []Admit, a *Admission) error {
	for _, step := range steps {
		if err := step(ctx, a); err != nil {
			return err
		}
	}
	return nil
}

// Review runs admission for a request that stores nothing itself, such as a binding, an eviction
// or a connection, and returns the object as the mutating steps left it.
func (r *Registry) Review(ctx context.Context, op Op, operation admissionv1.Operation, o resource.Object) (resource.Object, error) {
	a := &Admission{Op: op, Operation: operation, Object: o}
	err := admit(ctx, r.Mutating, a)
	if err == nil {
		err = admit(ctx, r.Validating, a)
	}
	a.finish(err)
	return a.Object, err
}
