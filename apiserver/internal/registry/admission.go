package registry

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/store"
)

// Step looks at a write. An error refuses it, and reaches the client as it is. A write that loses a
// race goes through every step again.
type Step func(context.Context, *Admission) error

// InTurn runs steps one after the other, until one refuses.
func InTurn(steps ...Step) Step {
	return func(ctx context.Context, a *Admission) error {
		for _, step := range steps {
			if err := step(ctx, a); err != nil {
				return err
			}
		}
		return nil
	}
}

// Chain is the admission plugins.
type Chain interface {
	// Mutate may change the object, which has not been validated yet.
	Mutate(context.Context, *Admission) error
	// Validate sees the object valid and whole, and must not change it.
	Validate(context.Context, *Admission) error
}

// Admission is a write that has yet to be allowed.
type Admission struct {
	Op
	Operation admissionv1.Operation
	// Object is nil in a delete. A mutating step may change it or put another in its place.
	// For a subresource it has that one's type, such as Scale, Binding or Eviction.
	Object resource.Object
	// Old is nil in a create, and must not be changed.
	Old resource.Object
	// Reinvocation is the second round of the mutating plugins. A plugin sets Wanted, and the chain Begun.
	Reinvocation struct{ Wanted, Begun bool }

	remembered map[string]resource.Object
	finishers  []func(stored bool)
}

// Remember keeps a copy of the object as it is now, under a name, for ChangedSince.
func (a *Admission) Remember(name string) {
	if a.Object == nil {
		return
	}
	if a.remembered == nil {
		a.remembered = map[string]resource.Object{}
	}
	a.remembered[name] = a.Object.DeepCopyObject().(resource.Object)
}

// ChangedSince reports whether the object was remembered under a name, and is different now.
func (a *Admission) ChangedSince(name string) bool {
	earlier, ok := a.remembered[name]
	return ok && !resource.SemanticEqual(earlier, a.Object)
}

// BeforeStoring has allow asked at the last moment, as store.Write's Allow is. Only one step may call it.
func (a *Admission) BeforeStoring(allow func() (store.Precondition, error)) { a.precondition = allow }

// OnFinish has f called when this attempt at the write is over, to give back what a step reserved.
// If it was stored, the cache shows it by then.
func (a *Admission) OnFinish(f func(stored bool)) { a.finishers = append(a.finishers, f) }

func (a *Admission) finish(err error) {
	for _, f := range a.finishers {
		f(err == nil && !a.DryRun)
	}
}

// admit runs all of admission, for a request that has no object to validate and store.
func (r *Registry) admit(ctx context.Context, a *Admission) error {
	return InTurn(r.Admission.Mutate, r.Admission.Validate)(ctx, a)
}

// admitValid runs what is left of admission once an object has been mutated and found valid.
func (r *Registry) admitValid(ctx context.Context, a *Admission) error {
	return InTurn(r.Allocate, r.Admission.Validate, r.Establish)(ctx, a)
}

// Review runs admission for a request that stores nothing itself, such as a binding, an eviction
// or a connection, and returns the object as the mutating steps left it.
func (r *Registry) Review(ctx context.Context, op Op, operation admissionv1.Operation, o resource.Object) (resource.Object, error) {
	a := &Admission{Op: op, Operation: operation, Object: o}
	err := r.admit(ctx, a)
	a.finish(err)
	return a.Object, err
}
