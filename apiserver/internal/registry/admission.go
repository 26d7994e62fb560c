package registry

import (
	"cmp"
	"context"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime"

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
	// Connection stands in place of both in a CONNECT. It is the options of an exec or the like.
	Connection runtime.Object
	// Reinvocation is the second round of the mutating plugins. A plugin sets Wanted, and the chain Begun.
	Reinvocation struct{ Wanted, Begun bool }

	remembered map[string]runtime.Object
	finishers  []func(stored bool)
}

// Subject returns what the request carries: its object, the options of a connection, or nil.
func (a *Admission) Subject() runtime.Object {
	if a.Connection != nil {
		return a.Connection
	}
	return a.Object
}

// Remember keeps a copy of the object as it is now, under a name, for ChangedSince.
func (a *Admission) Remember(name string) {
	if a.Subject() == nil {
		return
	}
	if a.remembered == nil {
		a.remembered = map[string]runtime.Object{}
	}
	a.remembered[name] = a.Subject().DeepCopyObject()
}

// ChangedSince reports whether the object was remembered under a name, and is different now.
func (a *Admission) ChangedSince(name string) bool {
	earlier, ok := a.remembered[name]
	return ok && !resource.SemanticEqual(earlier, a.Subject())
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
	if a.Operation == admissionv1.Delete && a.Subresource != "" {
		return nil // it carries out an eviction, which has been admitted as that
	}
	return InTurn(r.Admission.Mutate, r.Admission.Validate)(ctx, a)
}

// admitValid runs what is left of admission once an object has been mutated and found valid.
func (r *Registry) admitValid(ctx context.Context, a *Admission) error {
	return InTurn(r.Allocate, r.Admission.Validate, r.Establish)(ctx, a)
}

// Review runs admission for the create of something that is not stored, such as a binding, an eviction
// or a token, and returns it as the mutating steps left it. check, which may be nil, completes and
// validates it before the validating steps.
func Review[T resource.Object](ctx context.Context, r *Registry, op Op, o T, check func(T) error) (_ T, err error) {
	if o.GetNamespace() == "" {
		o.SetNamespace(op.Key.Namespace)
	}
	op.Key.Name = cmp.Or(op.Key.Name, o.GetName())
	a := &Admission{Op: op, Operation: admissionv1.Create, Object: o}
	defer func() { a.finish(err) }()
	if err = r.Admission.Mutate(ctx, a); err == nil && check != nil {
		err = check(a.Object.(T))
	}
	if err == nil {
		err = r.Admission.Validate(ctx, a)
	}
	return a.Object.(T), err
}

// Connect runs admission for a connection, and returns its options as the mutating steps left them.
func (r *Registry) Connect(ctx context.Context, op Op, options runtime.Object) (runtime.Object, error) {
	a := &Admission{Op: op, Operation: admissionv1.Connect, Connection: options}
	err := r.admit(ctx, a)
	a.finish(err)
	return a.Connection, err
}
