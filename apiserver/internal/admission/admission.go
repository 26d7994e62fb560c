// Package admission holds the built-in steps that complete or refuse a write.
//
// It differs from Kubernetes in two ways. A pod may use the service account "default" before that
// exists, so a new namespace is usable at once. And quota is judged by the objects that there are,
// not by the quota's status, so it holds from the moment it is stored.
package admission

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/registry/allocate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// steps are the built-in steps, which read the cluster through its registry.
type steps struct{ *registry.Registry }

// Mutating returns the built-in mutating steps, in order.
func Mutating(r *registry.Registry) []registry.Admit {
	s := steps{r}
	return []registry.Admit{
		s.namespaceLifecycle,
		onCreate(s.defaultLimits),
		onCreate(s.serviceAccount),
		onCreate(s.priority),
		onWrite(keepPriority),
		onWrite(defaultTolerations),
		onCreate(s.runtimeClass),
		onCreate(taintNewNode),
		onCreate(s.completeClaim),
		onCreate(protectVolume),
		onCreate(protectAttributesClass),
		onCreate(s.defaultIngressClass),
		onCreate(noteRequester),
	}
}

// Validating returns the built-in validating steps, in order. Quota is not among them, since it
// must come after all others.
func Validating(r *registry.Registry) []registry.Admit {
	s := steps{r}
	return []registry.Admit{
		allocate.Services(r),
		onWrite(s.podWithinLimits),
		onWrite(s.claimWithinLimits),
		onWrite(s.claimResize),
		onWrite(s.oneDefaultPriority),
		s.keepSystemPriorities,
		onCreate((&nodeLimit{steps: s}).admit),
		onWrite(s.groupsWithinLimit),
	}
}

// step is a step for objects of one Go type.
type step[T resource.Object] func(context.Context, *registry.Admission, T) error

// onWrite runs a step whenever an object of its type is written, but for its status.
func onWrite[T resource.Object](f step[T]) registry.Admit {
	return func(ctx context.Context, a *registry.Admission) error {
		if o, ok := a.Object.(T); ok && a.Subresource != "status" {
			return f(ctx, a, o)
		}
		return nil
	}
}

// onCreate runs a step whenever an object of its type is created.
func onCreate[T resource.Object](f step[T]) registry.Admit {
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

// namespaceLifecycle keeps the system's namespaces, and new objects out of one that is going.
func (s steps) namespaceLifecycle(ctx context.Context, a *registry.Admission) error {
	lasting := []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic}
	if a.Operation == admissionv1.Delete && a.Resource == kinds.Namespaces && slices.Contains(lasting, a.Key.Name) {
		return forbidden(a, "this namespace may not be deleted")
	}
	if a.Operation != admissionv1.Create || a.Key.Namespace == "" || a.Subresource != "" {
		return nil
	}
	key := kube.Key{Name: a.Key.Namespace}
	namespace, err := registry.Find[*corev1.Namespace](ctx, s.Registry, kinds.Namespaces, key)
	if err == nil && namespace.DeletionTimestamp != nil {
		namespace, err = registry.Get[*corev1.Namespace](ctx, s.Registry, kinds.Namespaces, key) // it may have been made anew
	}
	if err != nil || namespace.DeletionTimestamp == nil {
		return err
	}
	refusal := forbidden(a, "unable to create new content in namespace %s because it is being terminated", key.Name)
	refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{
		Type: corev1.NamespaceTerminatingCause, Message: fmt.Sprintf("namespace %s is being terminated", key.Name), Field: "metadata.namespace",
	}}
	return refusal
}
