package admission

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// namespaceExists refuses writes in a namespace that is missing. One that is going may still be filled.
func namespaceExists(c Cluster) plugin {
	return plugin{validate: func(ctx context.Context, a *registry.Admission) error {
		if a.Key.Namespace == "" || a.Operation == admissionv1.Connect {
			return nil
		}
		_, err := registry.Find[*corev1.Namespace](ctx, c.Registry, kinds.Namespaces, kube.Key{Name: a.Key.Namespace})
		return err
	}}
}
