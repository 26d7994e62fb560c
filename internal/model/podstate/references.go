package podstate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
)

// References is what a pod takes from its namespace, by name, and whom its tokens are for.
type References struct{ Secrets, ConfigMaps, Claims, Audiences []string }

// ReferencesOf returns those of a pod.
func ReferencesOf(pod *corev1.Pod) References {
	var r References
	for i := range pod.Spec.Volumes {
		r.addVolume(pod, &pod.Spec.Volumes[i])
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		r.addEnv(container.Env, container.EnvFrom)
	}
	for _, container := range pod.Spec.EphemeralContainers {
		r.addEnv(container.Env, container.EnvFrom)
	}
	return r
}

func (r *References) addVolume(pod *corev1.Pod, volume *corev1.Volume) {
	switch {
	case volume.Secret != nil:
		r.Secrets = append(r.Secrets, volume.Secret.SecretName)
	case volume.ConfigMap != nil:
		r.ConfigMaps = append(r.ConfigMaps, volume.ConfigMap.Name)
	case volume.PersistentVolumeClaim != nil:
		r.Claims = append(r.Claims, volume.PersistentVolumeClaim.ClaimName)
	case volume.Ephemeral != nil:
		r.Claims = append(r.Claims, ephemeral.VolumeClaimName(pod, volume))
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.Secret != nil {
				r.Secrets = append(r.Secrets, source.Secret.Name)
			}
			if source.ServiceAccountToken != nil {
				r.Audiences = append(r.Audiences, source.ServiceAccountToken.Audience)
			}
			if source.ConfigMap != nil {
				r.ConfigMaps = append(r.ConfigMaps, source.ConfigMap.Name)
			}
		}
	}
}

func (r *References) addEnv(variables []corev1.EnvVar, sources []corev1.EnvFromSource) {
	for _, variable := range variables {
		if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
			r.Secrets = append(r.Secrets, from.SecretKeyRef.Name)
		} else if from != nil && from.ConfigMapKeyRef != nil {
			r.ConfigMaps = append(r.ConfigMaps, from.ConfigMapKeyRef.Name)
		}
	}
	for _, source := range sources {
		if source.SecretRef != nil {
			r.Secrets = append(r.Secrets, source.SecretRef.Name)
		} else if source.ConfigMapRef != nil {
			r.ConfigMaps = append(r.ConfigMaps, source.ConfigMapRef.Name)
		}
	}
}
