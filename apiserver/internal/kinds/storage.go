package kinds

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
)

// PersistentVolumeClaims declares the PersistentVolumeClaim.
var PersistentVolumeClaims = resource.Declare(resource.Spec[*corev1.PersistentVolumeClaim]{
	Names:   namespaced(corev1.SchemeGroupVersion, "PersistentVolumeClaim", "persistentvolumeclaims", "pvc"),
	Rules:   resource.Rules{ReturnDeleted: true},
	Default: defaults.Claim,
	PrepareCreate: func(o *corev1.PersistentVolumeClaim, _ time.Time) {
		o.Status.Phase = corev1.ClaimPending
		mirrorDataSource(&o.Spec, &corev1.PersistentVolumeClaimSpec{})
	},
	PrepareUpdate:  func(o, old *corev1.PersistentVolumeClaim, _ time.Time) { mirrorDataSource(&o.Spec, &old.Spec) },
	Validate:       validate.Claim,
	ValidateUpdate: validate.ClaimUpdate,
	Warnings:       validate.ClaimWarnings,
	Status:         &resource.Status[*corev1.PersistentVolumeClaim]{Validate: validate.ClaimStatus},
	Columns: table(
		text("Status", func(o *corev1.PersistentVolumeClaim) string { return unlessTerminating(o, string(o.Status.Phase)) }),
		text("Volume", func(o *corev1.PersistentVolumeClaim) string { return o.Spec.VolumeName }),
		text("Capacity", func(o *corev1.PersistentVolumeClaim) string {
			if o.Spec.VolumeName == "" {
				return ""
			}
			return o.Status.Capacity.Storage().String()
		}),
		text("Access Modes", func(o *corev1.PersistentVolumeClaim) string {
			return accessModes(o.Status.AccessModes)
		}),
		text("StorageClass", volume.GetPersistentVolumeClaimClass),
		text("VolumeAttributesClass", func(o *corev1.PersistentVolumeClaim) string { return optional(o.Spec.VolumeAttributesClassName, unset) }),
		wide(text("VolumeMode", func(o *corev1.PersistentVolumeClaim) string { return optional(o.Spec.VolumeMode, unset) })),
	),
})

// mirrorDataSource fills in whichever of the two fields for a claim's source is missing.
func mirrorDataSource(spec, old *corev1.PersistentVolumeClaimSpec) {
	if ref := spec.DataSourceRef; ref != nil && ptr.Deref(ref.Namespace, "") != "" && old.DataSourceRef == nil { // its feature gate is off
		spec.DataSourceRef = nil
	}
	if source := spec.DataSource; source != nil && spec.DataSourceRef == nil && old.DataSource == nil {
		// The older field takes only these two, and others are dropped without a word.
		if kind := ptr.Deref(source.APIGroup, "") + "/" + source.Kind; kind != "/PersistentVolumeClaim" && kind != "snapshot.storage.k8s.io/VolumeSnapshot" {
			spec.DataSource = nil
		}
	}
	switch source, ref := spec.DataSource, spec.DataSourceRef; {
	case source != nil && ref == nil:
		spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: source.APIGroup, Kind: source.Kind, Name: source.Name}
	case source == nil && ref != nil && ptr.Deref(ref.Namespace, "") == "":
		spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: ref.APIGroup, Kind: ref.Kind, Name: ref.Name}
	}
}

func unlessTerminating(o resource.Object, phase string) string {
	if o.GetDeletionTimestamp() != nil {
		return "Terminating"
	}
	return phase
}

// PersistentVolumes declares the PersistentVolume.
var PersistentVolumes = resource.Declare(resource.Spec[*corev1.PersistentVolume]{
	Names:   cluster(corev1.SchemeGroupVersion, "PersistentVolume", "persistentvolumes", "pv"),
	Rules:   resource.Rules{ReturnDeleted: true},
	Default: defaults.PersistentVolume,
	PrepareCreate: func(o *corev1.PersistentVolume, now time.Time) {
		o.Status = corev1.PersistentVolumeStatus{Phase: corev1.VolumePending, LastPhaseTransitionTime: ptr.To(metav1.NewTime(now))}
	},
	Validate:       validate.PersistentVolume,
	ValidateUpdate: validate.PersistentVolumeUpdate,
	Warnings:       validate.PersistentVolumeWarnings,
	Status: &resource.Status[*corev1.PersistentVolume]{Prepare: func(o, old *corev1.PersistentVolume, now time.Time) {
		changed := &o.Status.LastPhaseTransitionTime
		if o.Status.Phase == old.Status.Phase {
			*changed = cmp.Or(*changed, old.Status.LastPhaseTransitionTime)
		} else if *changed == nil || (*changed).Equal(old.Status.LastPhaseTransitionTime) {
			*changed = ptr.To(metav1.NewTime(now))
		}
	}},
	Columns: table(
		text("Capacity", func(o *corev1.PersistentVolume) string { return o.Spec.Capacity.Storage().String() }),
		text("Access Modes", func(o *corev1.PersistentVolume) string { return accessModes(o.Spec.AccessModes) }),
		text("Reclaim Policy", func(o *corev1.PersistentVolume) string { return string(o.Spec.PersistentVolumeReclaimPolicy) }),
		text("Status", func(o *corev1.PersistentVolume) string { return unlessTerminating(o, string(o.Status.Phase)) }),
		text("Claim", func(o *corev1.PersistentVolume) string {
			if o.Spec.ClaimRef == nil {
				return ""
			}
			return o.Spec.ClaimRef.Namespace + "/" + o.Spec.ClaimRef.Name
		}),
		text("StorageClass", volume.GetPersistentVolumeClass),
		text("VolumeAttributesClass", func(o *corev1.PersistentVolume) string { return optional(o.Spec.VolumeAttributesClassName, unset) }),
		text("Reason", func(o *corev1.PersistentVolume) string { return o.Status.Reason }),
		wide(text("VolumeMode", func(o *corev1.PersistentVolume) string { return optional(o.Spec.VolumeMode, unset) })),
	),
})

// StorageClasses declares the StorageClass.
var StorageClasses = resource.Declare(resource.Spec[*storagev1.StorageClass]{
	Names:          cluster(storagev1.SchemeGroupVersion, "StorageClass", "storageclasses", "sc"),
	Rules:          resource.Rules{ReturnDeleted: true},
	Default:        defaults.StorageClass,
	Validate:       validate.StorageClass,
	ValidateUpdate: validate.StorageClassUpdate,
	Warnings:       validate.StorageClassWarnings,
	Columns: []resource.Column[*storagev1.StorageClass]{
		{Name: "Name", Format: "name", Cell: func(o *storagev1.StorageClass, _ time.Time) resource.Cell {
			if IsDefaultClass(o) {
				return o.Name + " (default)"
			}
			return o.Name
		}},
		text("Provisioner", func(o *storagev1.StorageClass) string { return o.Provisioner }),
		text("ReclaimPolicy", func(o *storagev1.StorageClass) string { return optional(o.ReclaimPolicy, "") }),
		text("VolumeBindingMode", func(o *storagev1.StorageClass) string { return optional(o.VolumeBindingMode, "") }),
		{Name: "AllowVolumeExpansion", Cell: func(o *storagev1.StorageClass, _ time.Time) resource.Cell {
			return ptr.Deref(o.AllowVolumeExpansion, false)
		}},
		age[*storagev1.StorageClass](),
	},
})

// IsDefaultClass reports whether claims that name no class may be given this one.
func IsDefaultClass(class *storagev1.StorageClass) bool {
	return class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
		class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
}

var csiDrivers = resource.Declare(resource.Spec[*storagev1.CSIDriver]{
	Names:   cluster(storagev1.SchemeGroupVersion, "CSIDriver", "csidrivers"),
	Rules:   resource.Rules{ReturnDeleted: true, RequireVersion: true},
	Default: defaults.CSIDriver,
	PrepareUpdate: func(o, old *storagev1.CSIDriver, _ time.Time) {
		if specChanged(o, old) { // it has no generation until then
			o.Generation++
		}
	},
	Validate:       validate.CSIDriver,
	ValidateUpdate: validate.CSIDriverUpdate,
	Columns: table(
		flag("AttachRequired", func(o *storagev1.CSIDriver) *bool { return o.Spec.AttachRequired }),
		flag("PodInfoOnMount", func(o *storagev1.CSIDriver) *bool { return o.Spec.PodInfoOnMount }),
		flag("StorageCapacity", func(o *storagev1.CSIDriver) *bool { return o.Spec.StorageCapacity }),
		text("TokenRequests", func(o *storagev1.CSIDriver) string {
			return cmp.Or(join(o.Spec.TokenRequests, func(t storagev1.TokenRequest) string { return t.Audience }), unset)
		}),
		flag("RequiresRepublish", func(o *storagev1.CSIDriver) *bool { return o.Spec.RequiresRepublish }),
		text("Modes", func(o *storagev1.CSIDriver) string {
			modes := each(o.Spec.VolumeLifecycleModes, func(mode storagev1.VolumeLifecycleMode) string { return string(mode) })
			return strings.Join(slices.Compact(modes), ",")
		}),
	),
})

var csiNodes = resource.Declare(resource.Spec[*storagev1.CSINode]{
	Names:          cluster(storagev1.SchemeGroupVersion, "CSINode", "csinodes"),
	Rules:          resource.Rules{ReturnDeleted: true, RequireVersion: true},
	Default:        defaults.CSINode,
	Validate:       validate.CSINode,
	ValidateUpdate: validate.CSINodeUpdate,
	Columns:        table(number("Drivers", func(o *storagev1.CSINode) int { return len(o.Spec.Drivers) })),
})

var csiStorageCapacities = resource.Declare(resource.Spec[*storagev1.CSIStorageCapacity]{
	Names:          namespaced(storagev1.SchemeGroupVersion, "CSIStorageCapacity", "csistoragecapacities"),
	Rules:          resource.Rules{RequireVersion: true},
	Validate:       validate.CSIStorageCapacity,
	ValidateUpdate: validate.CSIStorageCapacityUpdate,
	Warnings:       validate.CSIStorageCapacityWarnings,
})

var volumeAttachments = resource.Declare(resource.Spec[*storagev1.VolumeAttachment]{
	Names:          cluster(storagev1.SchemeGroupVersion, "VolumeAttachment", "volumeattachments"),
	Rules:          resource.Rules{ReturnDeleted: true, RequireVersion: true},
	Default:        defaults.VolumeAttachment,
	Validate:       validate.VolumeAttachment,
	ValidateCreate: validate.NewVolumeAttachment,
	ValidateUpdate: validate.VolumeAttachmentUpdate,
	Status:         &resource.Status[*storagev1.VolumeAttachment]{Validate: validate.VolumeAttachmentStatus},
	Columns: table(
		resource.Column[*storagev1.VolumeAttachment]{Name: "Attacher", Format: "name", Cell: func(o *storagev1.VolumeAttachment, _ time.Time) resource.Cell {
			return o.Spec.Attacher
		}},
		text("PV", func(o *storagev1.VolumeAttachment) string { return optional(o.Spec.Source.PersistentVolumeName, "") }),
		text("Node", func(o *storagev1.VolumeAttachment) string { return o.Spec.NodeName }),
		flag("Attached", func(o *storagev1.VolumeAttachment) *bool { return &o.Status.Attached }),
	),
})

var volumeAttributesClasses = resource.Declare(resource.Spec[*storagev1.VolumeAttributesClass]{
	Names:          cluster(storagev1.SchemeGroupVersion, "VolumeAttributesClass", "volumeattributesclasses", "vac"),
	Rules:          resource.Rules{ReturnDeleted: true},
	Validate:       validate.VolumeAttributesClass,
	ValidateUpdate: validate.VolumeAttributesClassUpdate,
	Columns:        table(text("DriverName", func(o *storagev1.VolumeAttributesClass) string { return o.DriverName })),
})

// accessModes returns the modes as tables abbreviate them.
func accessModes(modes []corev1.PersistentVolumeAccessMode) string {
	var short []string
	for _, known := range []struct {
		mode corev1.PersistentVolumeAccessMode
		name string
	}{{corev1.ReadWriteOnce, "RWO"}, {corev1.ReadOnlyMany, "ROX"}, {corev1.ReadWriteMany, "RWX"}, {corev1.ReadWriteOncePod, "RWOP"}} {
		if slices.Contains(modes, known.mode) {
			short = append(short, known.name)
		}
	}
	return strings.Join(short, ",")
}
