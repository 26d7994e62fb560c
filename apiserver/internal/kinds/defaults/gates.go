package defaults

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// TrimPod clears the fields of a pod whose feature gates are off.
func TrimPod(pod *corev1.Pod) { trim(&pod.Spec) }

// TrimTemplate is TrimPod for a template, which may be nil.
func TrimTemplate(template *corev1.PodTemplateSpec) {
	if template != nil {
		trim(&template.Spec)
	}
}

// TrimStatefulSet is TrimPod for a StatefulSet.
func TrimStatefulSet(set *appsv1.StatefulSet) {
	if rolling := set.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
		rolling.MaxUnavailable = nil
	}
	trim(&set.Spec.Template.Spec)
}

func trim(spec *corev1.PodSpec) {
	spec.HostnameOverride = nil
	for i := range spec.InitContainers {
		trimContainer(&spec.InitContainers[i], spec)
	}
	for i := range spec.Containers {
		trimContainer(&spec.Containers[i], spec)
		spec.Containers[i].RestartPolicy = nil
	}
	for i := range spec.EphemeralContainers {
		trimContainer((*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon), spec)
		spec.EphemeralContainers[i].RestartPolicy = nil
	}
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(volume corev1.Volume) bool { return volume.Image != nil })
	Absent(&spec.Volumes)
	for i := range spec.Volumes {
		volume := &spec.Volumes[i]
		for j := 0; volume.Projected != nil && j < len(volume.Projected.Sources); j++ {
			source := &volume.Projected.Sources[j]
			source.ClusterTrustBundle, source.PodCertificate = nil, nil
		}
	}
}

func trimContainer(c *corev1.Container, spec *corev1.PodSpec) {
	for _, volume := range spec.Volumes {
		if volume.Image != nil {
			c.VolumeMounts = slices.DeleteFunc(c.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume.Name })
		}
	}
	Absent(&c.VolumeMounts)
	c.RestartPolicyRules = nil
	if c.RestartPolicy != nil && *c.RestartPolicy != corev1.ContainerRestartPolicyAlways {
		c.RestartPolicy = nil
	}
	if c.Lifecycle != nil && c.Lifecycle.StopSignal != nil {
		c.Lifecycle.StopSignal = nil
		if *c.Lifecycle == (corev1.Lifecycle{}) {
			c.Lifecycle = nil
		}
	}
	for _, env := range c.Env {
		if env.ValueFrom != nil {
			env.ValueFrom.FileKeyRef = nil
		}
	}
}
