package admission

import (
	"cmp"
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
)

// step is a step for objects of one Go type.
type step[T resource.Object] func(context.Context, *registry.Admission, T) error

// onWrite runs a step whenever an object of its type is written, but for its status.
func onWrite[T resource.Object](f step[T]) registry.Step {
	return func(ctx context.Context, a *registry.Admission) error {
		if o, ok := a.Object.(T); ok && a.Subresource != "status" {
			return f(ctx, a, o)
		}
		return nil
	}
}

// onCreate runs a step whenever an object of its type is created.
func onCreate[T resource.Object](f step[T]) registry.Step {
	return func(ctx context.Context, a *registry.Admission) error {
		if o, ok := a.Object.(T); ok && a.Operation == admissionv1.Create {
			return f(ctx, a, o)
		}
		return nil
	}
}

func forbidden(a *registry.Admission, format string, args ...any) *apierrors.StatusError {
	name := a.Key.Name
	if a.Object != nil {
		name = cmp.Or(name, a.Object.GetGenerateName())
	}
	return apierrors.NewForbidden(a.Resource.GroupResource(), name, fmt.Errorf(format, args...))
}
