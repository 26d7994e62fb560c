package defaults

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

const fileMode = 0o644

func volume(v *corev1.VolumeSource) {
	if *v == (corev1.VolumeSource{}) {
		v.EmptyDir = &corev1.EmptyDirVolumeSource{}
	}
	if s := v.HostPath; s != nil {
		pointer(&s.Type, corev1.HostPathUnset)
	}
	if s := v.Secret; s != nil {
		pointer(&s.DefaultMode, fileMode)
	}
	if s := v.ConfigMap; s != nil {
		pointer(&s.DefaultMode, fileMode)
	}
	if s := v.DownwardAPI; s != nil {
		pointer(&s.DefaultMode, fileMode)
		fieldFiles(s.Items)
	}
	if s := v.Projected; s != nil {
		pointer(&s.DefaultMode, fileMode)
		Absent(&s.Sources)
		for i := range s.Sources {
			projection(&s.Sources[i])
		}
	}
	if s := v.Ephemeral; s != nil && s.VolumeClaimTemplate != nil {
		claimSpec(&s.VolumeClaimTemplate.Spec)
	}
	if s := v.ISCSI; s != nil {
		value(&s.ISCSIInterface, "default")
	}
	if s := v.RBD; s != nil {
		rbd(&s.RBDPool, &s.RadosUser, &s.Keyring)
	}
	if s := v.ScaleIO; s != nil {
		scaleIO(&s.StorageMode, &s.FSType)
	}
	azureDisk(v.AzureDisk)
}

func projection(p *corev1.VolumeProjection) {
	if p.DownwardAPI != nil {
		fieldFiles(p.DownwardAPI.Items)
	}
	if token := p.ServiceAccountToken; token != nil {
		pointer(&token.ExpirationSeconds, 3600)
	}
}

func fieldFiles(files []corev1.DownwardAPIVolumeFile) {
	for i := range files {
		fieldRef(files[i].FieldRef)
	}
}

func rbd(pool, user, keyring *string) {
	value(pool, "rbd")
	value(user, "admin")
	value(keyring, "/etc/ceph/keyring")
}

func scaleIO(mode, fileSystem *string) {
	value(mode, "ThinProvisioned")
	value(fileSystem, "xfs")
}

func azureDisk(disk *corev1.AzureDiskVolumeSource) {
	if disk != nil {
		pointer(&disk.CachingMode, corev1.AzureDataDiskCachingReadWrite)
		pointer(&disk.Kind, corev1.AzureSharedBlobDisk)
		pointer(&disk.FSType, "ext4")
		pointer(&disk.ReadOnly, false)
	}
}

// Claim fills in a PersistentVolumeClaim.
func Claim(claim *corev1.PersistentVolumeClaim) {
	claimSpec(&claim.Spec)
	value(&claim.Status.Phase, corev1.ClaimPending)
	quantities(claim.Status.Capacity, claim.Status.AllocatedResources)
}

func claimSpec(spec *corev1.PersistentVolumeClaimSpec) {
	pointer(&spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	quantities(spec.Resources.Requests, spec.Resources.Limits)
}

// PersistentVolume fills in a PersistentVolume.
func PersistentVolume(pv *corev1.PersistentVolume) {
	value(&pv.Status.Phase, corev1.VolumePending)
	value(&pv.Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
	pointer(&pv.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	volumeSpec(&pv.Spec)
}

// VolumeAttachment fills in a VolumeAttachment.
func VolumeAttachment(attachment *storagev1.VolumeAttachment) {
	if spec := attachment.Spec.Source.InlineVolumeSpec; spec != nil {
		volumeSpec(spec)
	}
	for _, failure := range []*storagev1.VolumeError{attachment.Status.AttachError, attachment.Status.DetachError} {
		if failure != nil {
			failure.ErrorCode = nil
		}
	}
}

func volumeSpec(spec *corev1.PersistentVolumeSpec) {
	quantities(spec.Capacity)
	if s := spec.HostPath; s != nil {
		pointer(&s.Type, corev1.HostPathUnset)
	}
	if s := spec.ISCSI; s != nil {
		value(&s.ISCSIInterface, "default")
	}
	if s := spec.RBD; s != nil {
		rbd(&s.RBDPool, &s.RadosUser, &s.Keyring)
	}
	if s := spec.ScaleIO; s != nil {
		scaleIO(&s.StorageMode, &s.FSType)
	}
	azureDisk(spec.AzureDisk)
}

// StorageClass fills in a StorageClass.
func StorageClass(class *storagev1.StorageClass) {
	pointer(&class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
	pointer(&class.VolumeBindingMode, storagev1.VolumeBindingImmediate)
}

// CSIDriver fills in a CSIDriver.
func CSIDriver(driver *storagev1.CSIDriver) {
	spec := &driver.Spec
	spec.NodeAllocatableUpdatePeriodSeconds = nil
	pointer(&spec.AttachRequired, true)
	pointer(&spec.PodInfoOnMount, false)
	pointer(&spec.StorageCapacity, false)
	pointer(&spec.RequiresRepublish, false)
	pointer(&spec.SELinuxMount, false)
	pointer(&spec.FSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
	if len(spec.VolumeLifecycleModes) == 0 {
		spec.VolumeLifecycleModes = []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecyclePersistent}
	}
}

// CSINode fills in a CSINode.
func CSINode(node *storagev1.CSINode) {
	Absent(&node.Spec.Drivers)
	for i := range node.Spec.Drivers {
		Absent(&node.Spec.Drivers[i].TopologyKeys)
	}
}
