package behaviour

import (
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
)

// Faults lists the values of a node's fault annotation.
func Faults() []miniplanev1.NodeFault {
	return []miniplanev1.NodeFault{
		miniplanev1.FaultPartition, miniplanev1.FaultDown, miniplanev1.FaultNotReady, miniplanev1.FaultMemoryPressure,
		miniplanev1.FaultDiskPressure, miniplanev1.FaultPIDPressure, miniplanev1.FaultNetworkUnavailable,
	}
}

// ValidatePod checks the miniplane.dev annotations of a pod or a pod template. path leads to the annotations.
func ValidatePod(annotations map[string]string, spec *corev1.PodSpec, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	for _, key := range ourKeys(annotations) {
		container, name := split(key)
		known := slices.IndexFunc(settings, func(s setting) bool { return s.key == name })
		var err error
		switch {
		case key == miniplanev1.AnnotationFixedIP:
			err = checkBool(annotations[key])
		case key == miniplanev1.AnnotationAbsentOwners:
		case key == miniplanev1.AnnotationDumped:
			if value := annotations[key]; value != "true" && value != miniplanev1.DumpedHeld {
				err = errors.New(`must be "true" or "held"`)
			}
		case known < 0:
			errs = append(errs, field.NotSupported(path, key, podKeys()))
		case container != "" && !slices.Contains(containerNames(spec), container):
			errs = append(errs, field.NotSupported(path.Key(key), container, containerNames(spec)))
		default:
			err = settings[known].parse(&Container{}, annotations[key])
		}
		if err != nil {
			value := annotations[key]
			errs = append(errs, field.Invalid(path.Key(key), value[:min(len(value), 64)], err.Error()))
		}
	}
	return errs
}

// ValidateProfile checks the behavior of a PodProfile, to which path leads.
func ValidateProfile(behavior map[string]string, path *field.Path) field.ErrorList {
	var known []string
	for _, s := range settings {
		known = append(known, ProfileKey(s.key))
	}
	var errs field.ErrorList
	for _, key := range slices.Sorted(maps.Keys(behavior)) {
		value := behavior[key]
		if i := slices.Index(known, key); i < 0 {
			errs = append(errs, field.NotSupported(path.Key(key), key, known))
		} else if err := settings[i].parse(&Container{}, value); err != nil {
			errs = append(errs, field.Invalid(path.Key(key), value[:min(len(value), 64)], err.Error()))
		}
	}
	return errs
}

// ValidateNode checks the miniplane.dev annotations of a node. path leads to the annotations.
func ValidateNode(annotations map[string]string, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	for _, key := range ourKeys(annotations) {
		switch key {
		case kubeletapi.AnnotationAddress, kubeletapi.AnnotationFingerprint, miniplanev1.AnnotationDumped, miniplanev1.AnnotationAbsentOwners:
		case miniplanev1.AnnotationFault:
			if !slices.Contains(Faults(), miniplanev1.NodeFault(annotations[key])) {
				errs = append(errs, field.NotSupported(path.Key(key), annotations[key], Faults()))
			}
		default:
			errs = append(errs, field.NotSupported(path, key, []string{miniplanev1.AnnotationFault}))
		}
	}
	return errs
}

// ourKeys returns the sorted keys in miniplane's domain.
func ourKeys(annotations map[string]string) []string {
	var keys []string
	for key := range annotations {
		if _, name := split(key); strings.HasPrefix(name, miniplanev1.GroupName+"/") {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// split parts "web.miniplane.dev/cpu" into the container that it aims at and "miniplane.dev/cpu".
func split(key string) (container, name string) {
	if dot := strings.Index(key, "."+miniplanev1.GroupName+"/"); dot > 0 {
		return key[:dot], key[dot+1:]
	}
	return "", key
}

func podKeys() []string {
	var keys []string
	for _, s := range settings {
		keys = append(keys, s.key)
	}
	return append(keys, miniplanev1.AnnotationFixedIP)
}

func containerNames(spec *corev1.PodSpec) []string {
	var names []string
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		names = append(names, c.Name)
	}
	for _, c := range spec.EphemeralContainers {
		names = append(names, c.Name)
	}
	return names
}
