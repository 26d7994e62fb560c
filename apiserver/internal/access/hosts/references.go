package hosts

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
)

// references is what a pod takes from its namespace, by name, and whom its tokens are for.
type references struct{ secrets, configMaps, claims, audiences []string }

func referencesOf(pod *corev1.Pod) references {
	var r references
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

func (r *references) addVolume(pod *corev1.Pod, volume *corev1.Volume) {
	switch {
	case volume.Secret != nil:
		r.secrets = append(r.secrets, volume.Secret.SecretName)
	case volume.ConfigMap != nil:
		r.configMaps = append(r.configMaps, volume.ConfigMap.Name)
	case volume.PersistentVolumeClaim != nil:
		r.claims = append(r.claims, volume.PersistentVolumeClaim.ClaimName)
	case volume.Ephemeral != nil:
		r.claims = append(r.claims, ephemeral.VolumeClaimName(pod, volume))
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.Secret != nil {
				r.secrets = append(r.secrets, source.Secret.Name)
			}
			if source.ServiceAccountToken != nil {
				r.audiences = append(r.audiences, source.ServiceAccountToken.Audience)
			}
			if source.ConfigMap != nil {
				r.configMaps = append(r.configMaps, source.ConfigMap.Name)
			}
		}
	}
}

func (r *references) addEnv(variables []corev1.EnvVar, sources []corev1.EnvFromSource) {
	for _, variable := range variables {
		if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
			r.secrets = append(r.secrets, from.SecretKeyRef.Name)
		} else if from != nil && from.ConfigMapKeyRef != nil {
			r.configMaps = append(r.configMaps, from.ConfigMapKeyRef.Name)
		}
	}
	for _, source := range sources {
		if source.SecretRef != nil {
			r.secrets = append(r.secrets, source.SecretRef.Name)
		} else if source.ConfigMapRef != nil {
			r.configMaps = append(r.configMaps, source.ConfigMapRef.Name)
		}
	}
}
