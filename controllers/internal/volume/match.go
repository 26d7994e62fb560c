package volume

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
	helper "k8s.io/component-helpers/storage/volume"

	"github.com/miniplane/miniplane/controllers/internal/selecting"
)

func bigEnough(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	return volume.Spec.Capacity.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) >= 0
}

// unusable says why a volume could not serve a claim whatever its class, or returns "".
func unusable(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) string {
	switch {
	case volume.DeletionTimestamp != nil:
		return "the volume is marked for deletion"
	case !bigEnough(volume, claim):
		return "requested PV is too small"
	case helper.CheckVolumeModeMismatches(&claim.Spec, &volume.Spec):
		return "incompatible volumeMode"
	case !helper.CheckAccessModes(claim, volume):
		return "incompatible accessMode"
	}
	return ""
}

// mismatch says why a free volume does not suit a claim, or returns "".
func mismatch(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) string {
	if helper.GetPersistentVolumeClass(volume) != helper.GetPersistentVolumeClaimClass(claim) {
		return "storageClassName does not match"
	}
	return unusable(volume, claim)
}

// reservedFor picks, of the volumes that name a claim, one that is this very claim's and can serve it.
func reservedFor(claim *corev1.PersistentVolumeClaim, volumes []*corev1.PersistentVolume) *corev1.PersistentVolume {
	for _, volume := range volumes {
		if helper.IsVolumeBoundToClaim(volume, claim) && unusable(volume, claim) == "" {
			return volume
		}
	}
	return nil
}

// bestFree picks the free volume that wastes least: the fewest access modes, then the smallest.
func bestFree(claim *corev1.PersistentVolumeClaim, volumes []*corev1.PersistentVolume) *corev1.PersistentVolume {
	selector := labels.Everything()
	if claim.Spec.Selector != nil {
		selector = selecting.Selector(claim.Spec.Selector)
	}
	volumes = slices.DeleteFunc(volumes, func(volume *corev1.PersistentVolume) bool {
		return mismatch(volume, claim) != "" || !selector.Matches(labels.Set(volume.Labels))
	})
	if len(volumes) == 0 {
		return nil
	}
	return slices.MinFunc(volumes, func(a, b *corev1.PersistentVolume) int {
		return cmp.Or(cmp.Compare(len(a.Spec.AccessModes), len(b.Spec.AccessModes)), a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage()))
	})
}

// defaultClass returns the newest class that is marked as the default, or nil.
func defaultClass(classes []*storagev1.StorageClass) (newest *storagev1.StorageClass) {
	for _, class := range classes {
		marked := class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
			class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
		if marked && (newest == nil || newest.CreationTimestamp.Before(&class.CreationTimestamp)) {
			newest = class
		}
	}
	return newest
}
