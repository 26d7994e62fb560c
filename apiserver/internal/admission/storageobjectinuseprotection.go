package admission

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// storageObjectInUseProtection adds the finalizers that keep claims, volumes and attribute classes
// while they are in use.
func storageObjectInUseProtection(Cluster) plugin {
	return plugin{mutate: registry.InTurn(
		onCreate(addFinalizer[*corev1.PersistentVolumeClaim](kube.ClaimProtection)),
		onCreate(addFinalizer[*corev1.PersistentVolume](kube.VolumeProtection)),
		onCreate(addFinalizer[*storagev1.VolumeAttributesClass](kube.AttributesClassProtection)),
	)}
}

func addFinalizer[T resource.Object](name string) step[T] {
	return func(_ context.Context, _ *registry.Admission, o T) error {
		if !slices.Contains(o.GetFinalizers(), name) {
			o.SetFinalizers(append(o.GetFinalizers(), name))
		}
		return nil
	}
}
