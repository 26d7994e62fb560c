package validate

import (
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// sourceOrder is the order in which upstream looks at a pod's volume. All but the first are one too many.
var sourceOrder = strings.Fields(`emptyDir hostPath gitRepo gcePersistentDisk awsElasticBlockStore secret nfs iscsi glusterfs flocker
	persistentVolumeClaim rbd cinder cephfs quobyte downwardAPI fc flexVolume configMap azureFile vsphereVolume photonPersistentDisk
	portworxVolume azureDisk storageos projected scaleIO csi ephemeral`)

// source returns the name of the field that is set in a struct of pointers, such as a VolumeSource.
func source[T any](r *report, at *field.Path, union *T, order []string) string {
	var set []choice
	v := reflect.ValueOf(union).Elem()
	for i := range v.NumField() {
		if !v.Field(i).IsNil() {
			name, _, _ := strings.Cut(v.Type().Field(i).Tag.Get("json"), ",")
			set = append(set, choice{name, true})
		}
	}
	slices.SortFunc(set, func(a, b choice) int { return slices.Index(order, a.name) - slices.Index(order, b.name) })
	for i := 1; i < len(set); i++ {
		set[i].name = strings.NewReplacer("cephfs", "cephFS", "downwardAPI", "downwarAPI").Replace(set[i].name) // as upstream spells them
	}
	return r.single(at, "volume", set...)
}

// volumes checks the volumes of a pod of some name, or of a template.
func (r *report) volumes(at *field.Path, volumes []corev1.Volume, pod string) soundVolumes {
	sound := soundVolumes{}
	for i := range volumes {
		v, at, before := &volumes[i], at.Index(i), len(r.errs)
		r.volumeSource(at, v, pod)
		r.need(at.Child("name"), v.Name, dnsLabel)
		if sound[v.Name] != nil {
			r.add(field.Duplicate(at.Child("name"), v.Name))
		}
		if len(r.errs) == before {
			sound[v.Name] = &v.VolumeSource
		}
		if claim := v.PersistentVolumeClaim; claim != nil && pod != "" && slices.ContainsFunc(volumes, func(other corev1.Volume) bool {
			return other.Ephemeral != nil && pod+"-"+other.Name == claim.ClaimName
		}) {
			r.invalid(at.Child("persistentVolumeClaim", "claimName"), claim.ClaimName, "must not reference a PVC that gets created for an ephemeral volume")
		}
	}
	return sound
}

func (r *report) volumeSource(volumeAt *field.Path, v *corev1.Volume, pod string) {
	chosen := source(r, volumeAt, &v.VolumeSource, sourceOrder)
	switch at := volumeAt.Child(chosen); chosen {
	case "emptyDir":
		if limit := v.EmptyDir.SizeLimit; limit != nil && limit.Sign() < 0 {
			r.forbidden(at.Child("sizeLimit"), "SizeLimit field must be a valid resource quantity")
		}
	case "gitRepo":
		r.present(at.Child("repository"), v.GitRepo.Repository)
		r.relative(at.Child("directory"), v.GitRepo.Directory)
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
		r.projected(at, v.Projected)
	case "ephemeral":
		r.claimTemplate(at.Child("volumeClaimTemplate"), v.Ephemeral.VolumeClaimTemplate)
		for _, complaint := range dnsName(pod + "-" + v.Name) {
			if pod != "" && v.Name != "" {
				r.invalid(volumeAt.Child("name"), v.Name, `PVC name "`+pod+"-"+v.Name+`": `+complaint)
			}
		}
	case "csi":
		r.driverName(at.Child("driver"), v.CSI.Driver)
		if ref := v.CSI.NodePublishSecretRef; ref != nil && ref.Name == "" {
			r.required(at.Child("nodePublishSecretRef", "name"), "")
		} else if ref != nil {
			r.each(at.Child("name"), ref.Name, dnsName(ref.Name))
		}
	default:
		r.disk(volumeAt, chosen, &v.VolumeSource, v.Name)
	}
}

func (r *report) claimTemplate(at *field.Path, template *corev1.PersistentVolumeClaimTemplate) {
	if template == nil {
		r.required(at, "")
		return
	}
	r.add(apivalidation.ValidateAnnotations(template.Annotations, at.Child("metadata", "annotations"))...)
	r.labels(at.Child("metadata", "labels"), template.Labels)
	for declared, value := range reflect.ValueOf(&template.ObjectMeta).Elem().Fields() {
		if declared.Name != "Labels" && declared.Name != "Annotations" && !value.IsZero() {
			r.forbidden(at.Child("metadata", strings.ToLower(declared.Name[:1])+declared.Name[1:]), "cannot be set")
		}
	}
	r.claimSpec(at.Child("spec"), &template.Spec)
}

func (r *report) projected(volumeAt *field.Path, volume *corev1.ProjectedVolumeSource) {
	r.mode(volumeAt.Child("defaultMode"), volume.DefaultMode)
	paths := seen[string]{}
	add := func(owner, path string) {
		if path != "" && paths.again(path) {
			r.invalid(volumeAt, owner, "conflicting duplicate paths")
		}
	}
	keys := func(at *field.Path, name string, files []corev1.KeyToPath) {
		r.present(at.Child("name"), name)
		r.keyFiles(at, files)
		for _, file := range files {
			add(name, file.Path)
		}
	}
	for i, p := range volume.Sources {
		at := volumeAt.Child("sources").Index(i)
		if p.Secret != nil {
			keys(at.Child("secret"), p.Secret.Name, p.Secret.Items)
		}
		if p.ConfigMap != nil {
			keys(at.Child("configMap"), p.ConfigMap.Name, p.ConfigMap.Items)
		}
		if p.DownwardAPI != nil {
			r.fieldFiles(at.Child("downwardAPI"), p.DownwardAPI.Items)
			for _, file := range p.DownwardAPI.Items {
				add(file.Path, file.Path)
			}
		}
		if token := p.ServiceAccountToken; token != nil {
			at := at.Child("serviceAccountToken")
			if seconds := ptr.Deref(token.ExpirationSeconds, 0); seconds < 600 {
				r.invalid(at.Child("expirationSeconds"), seconds, "may not specify a duration less than 10 minutes")
			} else if seconds > 1<<32 {
				r.invalid(at.Child("expirationSeconds"), seconds, "may not specify a duration larger than 2^32 seconds")
			}
			r.file(volumeAt, token.Path, nil)
		}
		if given(p.Secret != nil, p.ConfigMap != nil, p.DownwardAPI != nil, p.ServiceAccountToken != nil) > 1 {
			r.forbidden(at, "may not specify more than 1 volume type per source")
		}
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
		case file.FieldRef != nil:
			r.fieldRef(at.Child("fieldRef"), file.FieldRef, "metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid")
			if file.ResourceFieldRef != nil {
				r.invalid(at, "resource", "fieldRef and resourceFieldRef can not be specified simultaneously")
			}
		case file.ResourceFieldRef != nil:
			r.resourceFieldRef(at.Child("resourceFieldRef"), file.ResourceFieldRef, true)
		default:
			r.required(at, "one of fieldRef and resourceFieldRef is required")
		}
	}
}
