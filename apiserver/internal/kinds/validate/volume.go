package validate

import (
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

// sources lists the fields that are set in a struct of pointers, such as a VolumeSource.
func sources[T any](union *T) []choice {
	var set []choice
	v := reflect.ValueOf(union).Elem()
	for i := range v.NumField() {
		if !v.Field(i).IsNil() {
			name, _, _ := strings.Cut(v.Type().Field(i).Tag.Get("json"), ",")
			set = append(set, choice{name, true})
		}
	}
	return set
}

// volumes returns the names of the volumes that are sound.
func (r *report) volumes(at *field.Path, volumes []corev1.Volume) seen[string] {
	names := seen[string]{}
	for i := range volumes {
		v, at, before := &volumes[i], at.Index(i), len(r.errs)
		r.volumeSource(at, &v.VolumeSource)
		r.need(at.Child("name"), v.Name, dnsLabel)
		if len(r.errs) == before {
			unique(r, at.Child("name"), names, v.Name)
		}
	}
	return names
}

func (r *report) volumeSource(at *field.Path, v *corev1.VolumeSource) {
	set := sources(v)
	// Upstream looks at emptyDir first, so that any other source is the one too many.
	if i := slices.Index(set, choice{"emptyDir", true}); i > 0 {
		set[0], set[i] = set[i], set[0]
	}
	chosen := r.single(at, "volume", set...)
	at = at.Child(chosen)
	switch chosen {
	case "emptyDir":
		if limit := v.EmptyDir.SizeLimit; limit != nil && limit.Sign() < 0 {
			r.forbidden(at.Child("sizeLimit"), "SizeLimit field must be a valid resource quantity")
		}
	case "hostPath":
		r.hostPath(at, v.HostPath)
	case "persistentVolumeClaim":
		r.present(at.Child("claimName"), v.PersistentVolumeClaim.ClaimName)
	case "secret":
		r.present(at.Child("secretName"), v.Secret.SecretName)
		r.mode(at.Child("defaultMode"), v.Secret.DefaultMode)
		r.keyFiles(at, v.Secret.Items)
	case "configMap":
		r.present(at.Child("name"), v.ConfigMap.Name)
		r.mode(at.Child("defaultMode"), v.ConfigMap.DefaultMode)
		r.keyFiles(at, v.ConfigMap.Items)
	case "downwardAPI":
		r.mode(at.Child("defaultMode"), v.DownwardAPI.DefaultMode)
		r.fieldFiles(at, v.DownwardAPI.Items)
	case "projected":
		r.mode(at.Child("defaultMode"), v.Projected.DefaultMode)
		for i := range v.Projected.Sources {
			r.projection(at.Child("sources").Index(i), &v.Projected.Sources[i])
		}
	case "ephemeral":
		if template := v.Ephemeral.VolumeClaimTemplate; template == nil {
			r.required(at.Child("volumeClaimTemplate"), "")
		} else {
			r.claimSpec(at.Child("volumeClaimTemplate", "spec"), &template.Spec)
		}
	case "nfs":
		r.nfs(at, v.NFS)
	case "csi":
		r.present(at.Child("driver"), v.CSI.Driver)
	}
}

func (r *report) nfs(at *field.Path, nfs *corev1.NFSVolumeSource) {
	r.present(at.Child("server"), nfs.Server)
	r.present(at.Child("path"), nfs.Path)
	if !strings.HasPrefix(nfs.Path, "/") {
		r.invalid(at.Child("path"), nfs.Path, "must be an absolute path")
	}
}

func (r *report) hostPath(at *field.Path, source *corev1.HostPathVolumeSource) {
	if !r.present(at.Child("path"), source.Path) {
		return
	}
	r.noBacksteps(at.Child("path"), source.Path)
	oneOfIfSet(r, at.Child("type"), source.Type, corev1.HostPathUnset, corev1.HostPathBlockDev, corev1.HostPathCharDev, corev1.HostPathDirectory,
		corev1.HostPathDirectoryOrCreate, corev1.HostPathFile, corev1.HostPathFileOrCreate, corev1.HostPathSocket)
}

func (r *report) projection(at *field.Path, p *corev1.VolumeProjection) {
	if p.Secret != nil {
		r.present(at.Child("secret", "name"), p.Secret.Name)
		r.keyFiles(at.Child("secret"), p.Secret.Items)
	}
	if p.ConfigMap != nil {
		r.present(at.Child("configMap", "name"), p.ConfigMap.Name)
		r.keyFiles(at.Child("configMap"), p.ConfigMap.Items)
	}
	if p.DownwardAPI != nil {
		r.fieldFiles(at.Child("downwardAPI"), p.DownwardAPI.Items)
	}
	if token := p.ServiceAccountToken; token != nil {
		if seconds := ptr.Deref(token.ExpirationSeconds, 0); seconds < 600 {
			r.invalid(at.Child("serviceAccountToken", "expirationSeconds"), seconds, "may not specify a duration less than 10 minutes")
		}
		r.file(at.Child("serviceAccountToken"), token.Path, nil)
	}
	if given(p.Secret != nil, p.ConfigMap != nil, p.DownwardAPI != nil, p.ServiceAccountToken != nil) > 1 {
		r.forbidden(at, "may not specify more than 1 volume type per source")
	}
}

func (r *report) mode(at *field.Path, mode *int32) {
	if mode != nil && (*mode < 0 || *mode > 0o777) {
		r.invalid(at, *mode, "must be a number between 0 and 0777 (octal), both inclusive")
	}
}

func (r *report) file(at *field.Path, path string, mode *int32) {
	r.present(at.Child("path"), path)
	r.relative(at.Child("path"), path)
	if strings.HasPrefix(path, "..") && !strings.HasPrefix(path, "../") {
		r.invalid(at.Child("path"), path, "must not start with '..'")
	}
	r.mode(at.Child("mode"), mode)
}

func (r *report) keyFiles(at *field.Path, files []corev1.KeyToPath) {
	for i, file := range files {
		at := at.Child("items").Index(i)
		r.present(at.Child("key"), file.Key)
		r.file(at, file.Path, file.Mode)
	}
}

func (r *report) fieldFiles(at *field.Path, files []corev1.DownwardAPIVolumeFile) {
	for _, file := range files {
		r.file(at, file.Path, file.Mode)
		switch {
		case file.FieldRef != nil && file.ResourceFieldRef != nil:
			r.invalid(at, "resource", "fieldRef and resourceFieldRef can not be specified simultaneously")
		case file.FieldRef != nil:
			r.fieldRef(at.Child("fieldRef"), file.FieldRef, "metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid")
		case file.ResourceFieldRef != nil:
			r.present(at.Child("resourceFieldRef", "containerName"), file.ResourceFieldRef.ContainerName)
			r.resourceFieldRef(at.Child("resourceFieldRef"), file.ResourceFieldRef)
		default:
			r.required(at, "one of fieldRef and resourceFieldRef is required")
		}
	}
}

func (r *report) access(at *field.Path, modes []corev1.PersistentVolumeAccessMode, mode *corev1.PersistentVolumeMode) {
	oneOfIfSet(r, at.Child("volumeMode"), mode, corev1.PersistentVolumeBlock, corev1.PersistentVolumeFilesystem)
	at = at.Child("accessModes")
	if len(modes) == 0 {
		r.required(at, "at least 1 access mode is required")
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

// Claim checks a PersistentVolumeClaim.
func Claim(claim *corev1.PersistentVolumeClaim) field.ErrorList {
	return check(func(r *report) { r.claimSpec(specPath, &claim.Spec) })
}

func (r *report) claimSpec(at *field.Path, spec *corev1.PersistentVolumeClaimSpec) {
	r.access(at, spec.AccessModes, spec.VolumeMode)
	r.selector(at.Child("selector"), spec.Selector)
	r.may(at.Child("storageClassName"), ptr.Deref(spec.StorageClassName, ""), dnsName)
	if size, ok := spec.Resources.Requests[corev1.ResourceStorage]; !ok {
		r.required(at.Child("resources").Key("storage"), "")
	} else if size.Sign() <= 0 {
		r.invalid(at.Child("resources").Key("storage"), size.String(), "must be greater than zero")
	}
}

// ClaimUpdate lets a claim be bound once, be given a class once, and grow while it is bound.
func ClaimUpdate(claim, old *corev1.PersistentVolumeClaim) field.ErrorList {
	var r report
	rest := claim.Spec.DeepCopy()
	if old.Spec.VolumeName == "" {
		rest.VolumeName = ""
	}
	if old.Spec.StorageClassName == nil {
		rest.StorageClassName = nil
	}
	size, had := claim.Spec.Resources.Requests.Storage(), old.Spec.Resources.Requests.Storage()
	if old.Status.Phase == corev1.ClaimBound && rest.Resources.Requests != nil {
		rest.Resources.Requests[corev1.ResourceStorage], rest.VolumeAttributesClassName = *had, old.Spec.VolumeAttributesClassName
	}
	if !resource.SemanticEqual(rest, &old.Spec) {
		r.forbidden(specPath, "spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims\n"+diff.Diff(&old.Spec, rest))
	}
	if size.Cmp(*had) < 0 && size.Cmp(*old.Status.Capacity.Storage()) <= 0 {
		r.forbidden(specPath.Child("resources", "requests", "storage"), "field can not be less than status.capacity")
	}
	immutable(&r, field.NewPath("volumeMode"), claim.Spec.VolumeMode, old.Spec.VolumeMode)
	return r.errs
}

// PersistentVolume checks a PersistentVolume.
func PersistentVolume(pv *corev1.PersistentVolume) field.ErrorList {
	var r report
	spec := &pv.Spec
	r.access(specPath, spec.AccessModes, spec.VolumeMode)
	if len(spec.Capacity) == 0 {
		r.required(specPath.Child("capacity"), "")
	}
	if size, ok := spec.Capacity[corev1.ResourceStorage]; !ok || len(spec.Capacity) > 1 {
		r.add(field.NotSupported(specPath.Child("capacity"), spec.Capacity, []string{"storage"}))
	} else if size.Sign() <= 0 {
		r.invalid(specPath.Child("capacity").Key("storage"), size.String(), "must be greater than zero")
	}
	oneOf(&r, specPath.Child("persistentVolumeReclaimPolicy"), spec.PersistentVolumeReclaimPolicy,
		corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRecycle, corev1.PersistentVolumeReclaimRetain)
	r.may(specPath.Child("storageClassName"), spec.StorageClassName, dnsName)
	if affinity := spec.NodeAffinity; affinity != nil && affinity.Required == nil {
		r.required(specPath.Child("nodeAffinity", "required"), "must specify required node constraints")
	} else if affinity != nil {
		r.nodeSelector(specPath.Child("nodeAffinity", "required"), affinity.Required)
	}
	switch r.single(specPath, "volume", sources(&spec.PersistentVolumeSource)...) {
	case "hostPath":
		r.hostPath(specPath.Child("hostPath"), spec.HostPath)
	case "nfs":
		r.nfs(specPath.Child("nfs"), spec.NFS)
	case "local":
		r.present(specPath.Child("local", "path"), spec.Local.Path)
		r.noBacksteps(specPath.Child("local", "path"), spec.Local.Path)
		if spec.NodeAffinity == nil {
			r.required(specPath.Child("nodeAffinity"), "Local volume requires node affinity")
		}
	case "csi":
		r.present(specPath.Child("csi", "driver"), spec.CSI.Driver)
		r.present(specPath.Child("csi", "volumeHandle"), spec.CSI.VolumeHandle)
	}
	return r.errs
}

// PersistentVolumeUpdate keeps what and where the volume is.
func PersistentVolumeUpdate(pv, old *corev1.PersistentVolume) field.ErrorList {
	var r report
	frozen(&r, specPath.Child("persistentvolumesource"), &pv.Spec.PersistentVolumeSource, &old.Spec.PersistentVolumeSource,
		"spec.persistentvolumesource is immutable after creation")
	immutable(&r, field.NewPath("volumeMode"), pv.Spec.VolumeMode, old.Spec.VolumeMode)
	if old.Spec.NodeAffinity != nil {
		immutable(&r, field.NewPath("nodeAffinity"), pv.Spec.NodeAffinity, old.Spec.NodeAffinity)
	}
	return r.errs
}

// StorageClass checks a StorageClass.
func StorageClass(class *storagev1.StorageClass) field.ErrorList {
	return check(func(r *report) {
		r.need(field.NewPath("provisioner"), strings.ToLower(class.Provisioner), validation.IsQualifiedName)
		oneOfIfSet(r, field.NewPath("reclaimPolicy"), class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRetain)
		oneOfIfSet(r, field.NewPath("volumeBindingMode"), class.VolumeBindingMode, storagev1.VolumeBindingImmediate, storagev1.VolumeBindingWaitForFirstConsumer)
	})
}

// StorageClassUpdate keeps what volumes were made from.
func StorageClassUpdate(class, old *storagev1.StorageClass) field.ErrorList {
	return check(func(r *report) {
		frozen(r, field.NewPath("parameters"), class.Parameters, old.Parameters, "updates to parameters are forbidden.")
		frozen(r, field.NewPath("provisioner"), class.Provisioner, old.Provisioner, "updates to provisioner are forbidden.")
		frozen(r, field.NewPath("reclaimPolicy"), class.ReclaimPolicy, old.ReclaimPolicy, "updates to reclaimPolicy are forbidden.")
		immutable(r, field.NewPath("volumeBindingMode"), class.VolumeBindingMode, old.VolumeBindingMode)
	})
}
