package validate

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// Seccomp and AppArmor profiles are named by fields, and by the annotations that came before those.
const (
	podSeccompKey      = corev1.SeccompPodAnnotationKey
	seccompKeyPrefix   = corev1.SeccompContainerAnnotationKeyPrefix
	appArmorKeyPrefix  = corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix
	localProfilePrefix = corev1.SeccompLocalhostProfileNamePrefix
)

func (r *report) seccomp(at *field.Path, profile *corev1.SeccompProfile) {
	if profile == nil {
		return
	}
	if profile.Type == "" {
		r.required(at.Child("type"), "type is required when seccompProfile is set")
	} else {
		oneOf(r, at.Child("type"), profile.Type, corev1.SeccompProfileTypeLocalhost, corev1.SeccompProfileTypeRuntimeDefault, corev1.SeccompProfileTypeUnconfined)
	}
	switch at, local := at.Child("localhostProfile"), profile.Type == corev1.SeccompProfileTypeLocalhost; {
	case local && profile.LocalhostProfile == nil:
		r.required(at, "must be set when seccomp type is Localhost")
	case local:
		r.relative(at, *profile.LocalhostProfile)
	case profile.LocalhostProfile != nil:
		r.invalid(at, profile, "can only be set when seccomp type is Localhost")
	}
}

func (r *report) appArmor(at *field.Path, profile *corev1.AppArmorProfile) {
	if profile == nil {
		return
	}
	name, nameAt := ptr.Deref(profile.LocalhostProfile, ""), at.Child("localhostProfile")
	switch profile.Type {
	case corev1.AppArmorProfileTypeLocalhost:
		if strings.TrimSpace(name) != name {
			r.invalid(nameAt, name, "must not be padded with whitespace")
		} else if name == "" {
			r.required(nameAt, "must be set when AppArmor type is Localhost")
		}
		r.tooLong(nameAt, name, 4095)
	case corev1.AppArmorProfileTypeRuntimeDefault, corev1.AppArmorProfileTypeUnconfined:
		if profile.LocalhostProfile != nil {
			r.invalid(nameAt, name, "can only be set when AppArmor type is Localhost")
		}
	case "":
		r.required(at.Child("type"), "type is required when appArmorProfile is set")
	default:
		oneOf(r, at.Child("type"), profile.Type, corev1.AppArmorProfileTypeLocalhost, corev1.AppArmorProfileTypeRuntimeDefault, corev1.AppArmorProfileTypeUnconfined)
	}
}

func (r *report) profileAnnotations(at *field.Path, annotations map[string]string, spec *corev1.PodSpec) {
	for key, profile := range annotations {
		path, local := strings.CutPrefix(profile, localProfilePrefix)
		known := local || profile == "runtime/default" || profile == "unconfined"
		if name, ok := strings.CutPrefix(key, appArmorKeyPrefix); ok {
			if !hasContainer(spec, name) {
				r.invalid(at.Key(key), name, "container not found")
			}
			if !known && profile != "" {
				r.invalid(at.Key(key), profile, fmt.Sprintf("invalid AppArmor profile name: %q", profile))
			}
		}
		switch {
		case key != podSeccompKey && !strings.HasPrefix(key, seccompKeyPrefix):
		case local:
			r.relative(at.Child(key), path)
		case !known && profile != "docker/default":
			r.invalid(at.Child(key), profile, "must be a valid seccomp profile")
		}
	}
}

// profilesAgree refuses an annotation and a field that name different profiles.
func (r *report) profilesAgree(at *field.Path, annotations map[string]string, spec *corev1.PodSpec) {
	if len(annotations) == 0 {
		return
	}
	seccomp := func(at *field.Path, key string, profile *corev1.SeccompProfile) {
		if annotation, ok := annotations[key]; ok && profile != nil {
			if annotation == "docker/default" {
				annotation = "runtime/default"
			}
			r.sameProfile(at.Child("securityContext", "seccompProfile"), "seccomp", annotation, string(profile.Type), profile.LocalhostProfile)
		}
	}
	seccomp(at, podSeccompKey, spec.SecurityContext.SeccompProfile)
	for c, at := range containersOf(spec, at) {
		own := ptr.Deref(c.SecurityContext, corev1.SecurityContext{})
		seccomp(at, seccompKeyPrefix+c.Name, own.SeccompProfile)
		profile := own.AppArmorProfile
		if profile == nil {
			profile = spec.SecurityContext.AppArmorProfile
		}
		if annotation, ok := annotations[appArmorKeyPrefix+c.Name]; ok && profile != nil && (spec.OS == nil || spec.OS.Name != corev1.Windows) {
			r.sameProfile(at.Child("securityContext", "appArmorProfile"), "apparmor", annotation, string(profile.Type), profile.LocalhostProfile)
		}
	}
}

func (r *report) sameProfile(at *field.Path, system, annotation, kind string, name *string) {
	path, local := strings.CutPrefix(annotation, localProfilePrefix)
	switch {
	case kind == "Unconfined" && annotation != "unconfined", kind == "RuntimeDefault" && annotation != "runtime/default", kind == "Localhost" && !local:
		r.forbidden(at.Child("type"), system+" type in annotation and field must match")
	case kind == "Localhost" && (name == nil || *name != path):
		r.forbidden(at.Child("localhostProfile"), system+" profile in annotation and field must match")
	}
}
