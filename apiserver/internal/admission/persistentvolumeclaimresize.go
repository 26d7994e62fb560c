package admission

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// persistentVolumeClaimResize lets a claim grow only if its class says so.
func persistentVolumeClaimResize(c Cluster) plugin {
	return plugin{validate: onWrite(c.checkResize)}
}

func (c Cluster) checkResize(ctx context.Context, a *registry.Admission, claim *corev1.PersistentVolumeClaim) error {
	old, ok := a.Old.(*corev1.PersistentVolumeClaim)
	if !ok || claim.Spec.Resources.Requests.Storage().Cmp(*old.Spec.Resources.Requests.Storage()) <= 0 {
		return nil
	}
	class, err := registry.Find[*storagev1.StorageClass](ctx, c.Registry, kinds.StorageClasses, kube.Key{Name: volume.GetPersistentVolumeClaimClass(old)})
	if err != nil || !ptr.Deref(class.AllowVolumeExpansion, false) {
		return forbidden(a, "only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize")
	}
	return nil
}
