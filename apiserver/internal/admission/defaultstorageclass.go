package admission

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
)

// defaultStorageClass gives the default class to a claim that names none.
func defaultStorageClass(c Cluster) plugin {
	return plugin{mutate: onCreate(c.giveStorageClass)}
}

func (c Cluster) giveStorageClass(_ context.Context, _ *registry.Admission, claim *corev1.PersistentVolumeClaim) error {
	if !volume.PersistentVolumeClaimHasClass(claim) {
		claim.Spec.StorageClassName = newestDefault(c, kinds.StorageClasses, kinds.IsDefaultClass)
	}
	return nil
}

// newestDefault returns the name of the newest class that is marked as the default, or nil.
func newestDefault[T resource.Object](c Cluster, res *resource.Resource, isDefault func(T) bool) *string {
	defaults := slices.DeleteFunc(registry.List[T](c.Registry, res, ""), func(class T) bool { return !isDefault(class) })
	if len(defaults) == 0 {
		return nil
	}
	return ptr.To(slices.MaxFunc(defaults, func(a, b T) int { return a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time) }).GetName())
}
