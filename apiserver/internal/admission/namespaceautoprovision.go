package admission

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// namespaceAutoProvision makes the namespace that a new object names, if it is missing.
func namespaceAutoProvision(c Cluster) plugin {
	return plugin{mutate: c.provisionNamespace}
}

func (c Cluster) provisionNamespace(ctx context.Context, a *registry.Admission) error {
	key := kube.Key{Name: a.Key.Namespace}
	if a.Operation != admissionv1.Create || key.Name == "" || a.DryRun {
		return nil
	}
	if _, ok := registry.Cached[*corev1.Namespace](c.Registry, kinds.Namespaces, key); ok {
		return nil
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: key.Name}}
	kinds.Namespaces.Default(namespace)
	if _, err := c.Create(ctx, registry.Own(kinds.Namespaces, key), namespace); err != nil && !apierrors.IsAlreadyExists(err) {
		return forbidden(a, "%v", err)
	}
	return nil
}
