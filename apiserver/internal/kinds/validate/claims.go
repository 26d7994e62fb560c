package validate

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/internalform"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

func (r *report) accessModes(at *field.Path, modes []corev1.PersistentVolumeAccessMode, ifNone string) {
	at = at.Child("accessModes")
	if len(modes) == 0 {
		r.required(at, ifNone)
	}
	for _, mode := range modes {
		oneOf(r, at, mode, corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOnce, corev1.ReadWriteOncePod)
	}
	shared := func(m corev1.PersistentVolumeAccessMode) bool {
		return m == corev1.ReadOnlyMany || m == corev1.ReadWriteMany || m == corev1.ReadWriteOnce
	}
	if slices.Contains(modes, corev1.ReadWriteOncePod) && slices.ContainsFunc(modes, shared) {
		r.forbidden(at, "may not use ReadWriteOncePod with other access modes")
	}
}

func (r *report) capacity(at *field.Path, amount apiresource.Quantity) {
	r.each(at, amount.Value(), complain(amount.Sign() < 0, "must be a valid resource quantity"))
}

func (r *report) size(at *field.Path, size apiresource.Quantity) {
	if size.Sign() <= 0 {
		r.invalid(at, size.String(), "must be greater than zero")
	}
}

// Claim checks a PersistentVolumeClaim.
func Claim(claim *corev1.PersistentVolumeClaim) field.ErrorList {
	return check(func(r *report) { r.claimSpec(specPath, &claim.Spec) })
}

func (r *report) claimSpec(at *field.Path, spec *corev1.PersistentVolumeClaimSpec) {
	r.accessModes(at, spec.AccessModes, "at least 1 access mode is required")
	r.selector(at.Child("selector"), spec.Selector)
	if size, ok := spec.Resources.Requests[corev1.ResourceStorage]; ok {
		r.size(at.Child("resources").Key("storage"), size)
	} else {
		r.required(at.Child("resources").Key("storage"), "")
	}
	r.may(at.Child("storageClassName"), ptr.Deref(spec.StorageClassName, ""), dnsName)
	oneOfIfSet(r, at.Child("volumeMode"), spec.VolumeMode, corev1.PersistentVolumeBlock, corev1.PersistentVolumeFilesystem)
	r.may(at.Child("volumeAttributesClassName"), ptr.Deref(spec.VolumeAttributesClassName, ""), dnsName)

	source, ref := spec.DataSource, spec.DataSourceRef
	if source != nil {
		r.dataSource(at.Child("dataSource"), ptr.Deref(source.APIGroup, ""), source.Kind, source.Name)
	}
	if ref == nil {
		return
	}
	r.dataSource(at.Child("dataSourceRef"), ptr.Deref(ref.APIGroup, ""), ref.Kind, ref.Name)
	r.may(at.Child("dataSourceRef", "namespace"), ptr.Deref(ref.Namespace, ""), dnsLabel)
	switch {
	case source == nil:
	case ptr.Deref(ref.Namespace, "") != "":
		r.invalid(at, at.Child("dataSource"), "may not be specified when dataSourceRef.namespace is specified")
	case !ptr.Equal(source.APIGroup, ref.APIGroup) || source.Kind != ref.Kind || source.Name != ref.Name:
		r.invalid(at, at.Child("dataSource"), "must match dataSourceRef")
	}
}

func (r *report) dataSource(at *field.Path, group, kind, name string) {
	r.allPresent(at, "name", name, "kind", kind)
	if group == "" && kind != "PersistentVolumeClaim" {
		r.invalid(at, kind, "must be 'PersistentVolumeClaim' when referencing the default apiGroup")
	}
	r.may(at.Child("apiGroup"), group, dnsName)
}

// ClaimUpdate lets a claim be bound once, be given a class once, and grow while it is bound.
func ClaimUpdate(claim, old *corev1.PersistentVolumeClaim) field.ErrorList {
	const classKey = corev1.BetaStorageClassAnnotation
	var r report
	spec, had := claim.Spec.DeepCopy(), old.Spec.DeepCopy()
	if had.VolumeName == "" {
		had.VolumeName = spec.VolumeName
	}
	annotated, wasAnnotated := old.Annotations[classKey]
	still, isAnnotated := claim.Annotations[classKey]
	moved := wasAnnotated && had.StorageClassName == nil && ptr.Equal(spec.StorageClassName, &annotated) && (!isAnnotated || still == annotated)
	if !moved {
		immutable(&r, field.NewPath("metadata", "annotations", classKey), still, annotated)
	}
	if moved || had.StorageClassName == nil && !wasAnnotated {
		had.StorageClassName = spec.StorageClassName
	}
	size, before := claim.Spec.Resources.Requests.Storage(), old.Spec.Resources.Requests.Storage()
	if claim.Status.Phase == corev1.ClaimBound {
		spec.VolumeAttributesClassName = had.VolumeAttributesClassName
		if spec.Resources.Requests != nil {
			spec.Resources.Requests[corev1.ResourceStorage] = *before
		}
	}
	if !resource.SemanticEqual(spec, had) {
		r.forbidden(specPath, "spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims\n"+internalform.Diff(had, spec))
	}
	if size.Cmp(*before) < 0 && size.Cmp(*old.Status.Capacity.Storage()) <= 0 {
		r.forbidden(specPath.Child("resources", "requests", "storage"), "field can not be less than status.capacity")
	}
	immutable(&r, field.NewPath("volumeMode"), claim.Spec.VolumeMode, old.Spec.VolumeMode)
	class := claim.Spec.VolumeAttributesClassName
	if old.Status.CurrentVolumeAttributesClassName != nil && !ptr.Equal(class, old.Spec.VolumeAttributesClassName) && ptr.Deref(class, "") == "" {
		to := "empty string"
		if class == nil {
			to = "nil"
		}
		r.forbidden(specPath.Child("volumeAttributesClassName"), "update to "+to+" is forbidden when status.currentVolumeAttributesClassName is not nil")
	}
	return r.errs
}

// ClaimStatus checks a write to a claim's status.
func ClaimStatus(claim, _ *corev1.PersistentVolumeClaim) field.ErrorList {
	var r report
	status := &claim.Status
	for name, amount := range status.Capacity {
		r.capacity(statusPath.Child("capacity").Key(string(name)), amount)
	}
	known := func(at *field.Path, name corev1.ResourceName) bool {
		return r.passes(func() {
			r.each(at, name, validation.IsQualifiedName(string(name)))
			if validation.IsQualifiedName(string(name)) == nil && isNative(name) {
				oneOf(&r, at, name, corev1.ResourceStorage)
			}
		})
	}
	for name, state := range status.AllocatedResourceStatuses {
		at := statusPath.Child("allocatedResourceStatuses")
		known(at, name)
		if states := []string{"ControllerResizeInProgress", "ControllerResizeInfeasible", "NodeResizeInProgress", "NodeResizeInfeasible", "NodeResizePending"}; !slices.Contains(states, string(state)) {
			r.add(field.NotSupported(at, name, states))
		}
	}
	for name, amount := range status.AllocatedResources {
		if at := statusPath.Child("allocatedResources"); known(at, name) {
			r.nonNegativeAmount(at.Key(string(name)), amount)
		}
	}
	return r.errs
}

// ClaimWarnings points out what is allowed in a claim, but likely a mistake.
func ClaimWarnings(claim *corev1.PersistentVolumeClaim) []string {
	var w warnings
	if _, ok := claim.Annotations[corev1.BetaStorageClassAnnotation]; ok {
		w.add(annotationsPath.Key(corev1.BetaStorageClassAnnotation), `deprecated since v1.8; use "storageClassName" attribute instead`)
	}
	w.claimSpec(specPath, &claim.Spec)
	return w
}

func (w *warnings) claimSpec(at *field.Path, spec *corev1.PersistentVolumeClaimSpec) {
	w.wholeBytes(at.Child("resources", "requests"), spec.Resources.Requests, corev1.ResourceStorage)
	w.wholeBytes(at.Child("resources", "limits"), spec.Resources.Limits, corev1.ResourceStorage)
}

// PersistentVolume checks a PersistentVolume.
func PersistentVolume(pv *corev1.PersistentVolume) field.ErrorList {
	var r report
	spec := &pv.Spec
	if len(spec.Capacity) == 0 {
		r.required(specPath.Child("capacity"), "")
	}
	if _, ok := spec.Capacity[corev1.ResourceStorage]; !ok || len(spec.Capacity) > 1 {
		r.add(field.NotSupported(specPath.Child("capacity"), spec.Capacity, []string{"storage"}))
	}
	for name, size := range spec.Capacity {
		r.capacity(specPath.Child("capacity").Key(string(name)), size)
		r.size(specPath.Child("capacity").Key(string(name)), size)
	}
	oneOf(&r, specPath.Child("persistentVolumeReclaimPolicy"), spec.PersistentVolumeReclaimPolicy,
		corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRecycle, corev1.PersistentVolumeReclaimRetain)
	r.may(specPath.Child("storageClassName"), spec.StorageClassName, dnsName)
	oneOfIfSet(&r, specPath.Child("volumeMode"), spec.VolumeMode, corev1.PersistentVolumeBlock, corev1.PersistentVolumeFilesystem)
	if affinity := spec.NodeAffinity; affinity != nil && affinity.Required == nil {
		r.required(specPath.Child("nodeAffinity", "required"), "must specify required node constraints")
	} else if affinity != nil {
		r.nodeSelector(specPath.Child("nodeAffinity", "required"), affinity.Required)
	}
	r.volumeSpec(specPath, spec, pv.Name)
	if spec.VolumeAttributesClassName != nil {
		r.attributesClass(specPath, spec)
	}
	r.mountOptions(pv)
	return r.errs
}

// mountOptions refuses the older annotation on a volume that is not mounted with options.
func (r *report) mountOptions(pv *corev1.PersistentVolume) {
	s := &pv.Spec
	mounted := given(s.GCEPersistentDisk != nil, s.AWSElasticBlockStore != nil, s.Glusterfs != nil, s.NFS != nil, s.RBD != nil, s.Quobyte != nil, s.ISCSI != nil,
		s.Cinder != nil, s.CephFS != nil, s.AzureFile != nil, s.VsphereVolume != nil, s.AzureDisk != nil, s.PhotonPersistentDisk != nil) > 0
	if _, ok := pv.Annotations[corev1.MountOptionAnnotation]; ok && !mounted {
		r.forbidden(field.NewPath("metadata", "annotations", corev1.MountOptionAnnotation), "may not specify mount options for this volume type")
	}
}

// volumeSpec checks what a PersistentVolume shares with the one that a VolumeAttachment holds.
func (r *report) volumeSpec(at *field.Path, spec *corev1.PersistentVolumeSpec, name string) {
	r.accessModes(at, spec.AccessModes, "")
	r.persistentSource(at, spec, name)
	if spec.HostPath != nil && path.Clean(spec.HostPath.Path) == "/" && spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRecycle {
		r.forbidden(at.Child("persistentVolumeReclaimPolicy"), "may not be 'recycle' for a hostPath mount of '/'")
	}
}

func (r *report) attributesClass(at *field.Path, spec *corev1.PersistentVolumeSpec) {
	if *spec.VolumeAttributesClassName == "" {
		r.required(at.Child("volumeAttributesClassName"), "an empty string is disallowed")
	}
	r.may(at.Child("volumeAttributesClassName"), *spec.VolumeAttributesClassName, dnsName)
	if spec.CSI == nil {
		r.required(at.Child("csi"), "has to be specified when using volumeAttributesClassName")
	}
}

// PersistentVolumeUpdate keeps what and where the volume is.
func PersistentVolumeUpdate(pv, old *corev1.PersistentVolume) field.ErrorList {
	var r report
	source, had := pv.Spec.PersistentVolumeSource.DeepCopy(), &old.Spec.PersistentVolumeSource
	if source.CSI != nil && had.CSI != nil && had.CSI.ControllerExpandSecretRef == nil {
		source.CSI.ControllerExpandSecretRef = nil
	}
	if !resource.SemanticEqual(source, had) {
		r.forbidden(specPath.Child("persistentvolumesource"), "spec.persistentvolumesource is immutable after creation\n"+internalform.Diff(had, source))
	}
	immutable(&r, field.NewPath("volumeMode"), pv.Spec.VolumeMode, old.Spec.VolumeMode)
	if affinity := pv.Spec.NodeAffinity; old.Spec.NodeAffinity != nil && (affinity == nil || !resource.SemanticEqual(withNewerLabels(old.Spec.NodeAffinity, affinity), affinity)) {
		r.invalid(field.NewPath("nodeAffinity"), affinity, "field is immutable, except for updating from beta label to GA")
	}
	if old.Spec.VolumeAttributesClassName != nil && pv.Spec.VolumeAttributesClassName == nil {
		r.forbidden(specPath.Child("volumeAttributesClassName"), "update from non-nil value to nil is forbidden")
	}
	return r.errs
}

// withNewerLabels returns an affinity with the newer name of each label where another affinity has that.
func withNewerLabels(old, other *corev1.VolumeNodeAffinity) *corev1.VolumeNodeAffinity {
	old = old.DeepCopy()
	if old.Required == nil || other.Required == nil {
		return old
	}
	for i, term := range old.Required.NodeSelectorTerms[:min(len(old.Required.NodeSelectorTerms), len(other.Required.NodeSelectorTerms))] {
		others := other.Required.NodeSelectorTerms[i].MatchExpressions
		for j := range min(len(term.MatchExpressions), len(others)) {
			if key := &term.MatchExpressions[j].Key; newerLabels[*key] == others[j].Key {
				*key = others[j].Key
			}
		}
	}
	return old
}

// PersistentVolumeWarnings points out what is deprecated in a volume.
func PersistentVolumeWarnings(pv *corev1.PersistentVolume) []string {
	var w warnings
	spec := &pv.Spec
	for key, use := range map[string]string{
		corev1.BetaStorageClassAnnotation: `deprecated since v1.8; use "storageClassName" attribute instead`,
		corev1.MountOptionAnnotation:      `deprecated since v1.31; use "mountOptions" attribute instead`,
	} {
		if _, ok := pv.Annotations[key]; ok {
			w.add(annotationsPath.Key(key), use)
		}
	}
	if spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRecycle {
		w.add(specPath.Child("persistentVolumeReclaimPolicy"), "The Recycle reclaim policy is deprecated. Instead, the recommended approach is to use dynamic provisioning.")
	}
	if spec.NodeAffinity != nil && spec.NodeAffinity.Required != nil {
		for i, term := range spec.NodeAffinity.Required.NodeSelectorTerms {
			w.nodeTerm(specPath.Child("nodeAffinity", "required", "nodeSelectorTerms").Index(i), term)
		}
	}
	w.removedPlugins(specPath, choice{"cephfs", spec.CephFS != nil}, choice{"photonPersistentDisk", spec.PhotonPersistentDisk != nil},
		choice{"scaleIO", spec.ScaleIO != nil}, choice{"storageOS", spec.StorageOS != nil}, choice{"glusterfs", spec.Glusterfs != nil}, choice{"rbd", spec.RBD != nil})
	return w
}
