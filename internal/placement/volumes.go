package placement

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

// NoProvisioner is the provisioner of a class whose volumes are all made by hand.
const NoProvisioner = "kubernetes.io/no-provisioner"

// WaitsForConsumer reports whether a class's claims are bound only once a pod is placed.
func WaitsForConsumer(class *storagev1.StorageClass) bool {
	return class != nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

// Reaches reports whether a volume's node affinity allows a node.
func Reaches(node *corev1.Node, volume *corev1.PersistentVolume) bool {
	return volumehelper.CheckNodeAffinity(volume, node.Labels) == nil
}

// Bound reports whether a claim's binding is complete.
func Bound(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName != "" && claim.Annotations[volumehelper.AnnBindCompleted] != ""
}
