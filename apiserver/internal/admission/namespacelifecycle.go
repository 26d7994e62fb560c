package admission

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/apiserver/internal/admission/match"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// namespaceLifecycle keeps the system's namespaces, writes out of one that is missing, and new objects out of one that is going.
func namespaceLifecycle(c Cluster) plugin {
	return plugin{mutate: c.checkNamespace}
}

func (c Cluster) checkNamespace(ctx context.Context, a *registry.Admission) error {
	lasting := []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic}
	if a.Operation == admissionv1.Delete && a.Resource == kinds.Namespaces && slices.Contains(lasting, a.Key.Name) {
		return forbidden(a, "this namespace may not be deleted")
	}
	if a.Operation == admissionv1.Delete || a.Key.Namespace == "" || match.IsReview(a) {
		return nil
	}
	// Our own parts must be able to finish with what a namespace has left behind.
	if a.Caller.User.In(identity.Parts) && (a.Operation != admissionv1.Create || a.Subresource != "") {
		return nil
	}
	key := kube.Key{Name: a.Key.Namespace}
	namespace, err := registry.Find[*corev1.Namespace](ctx, c.Registry, kinds.Namespaces, key)
	if err != nil || a.Operation != admissionv1.Create {
		return err
	}
	if namespace.DeletionTimestamp != nil {
		namespace, err = registry.Get[*corev1.Namespace](ctx, c.Registry, kinds.Namespaces, key) // it may have been made anew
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
