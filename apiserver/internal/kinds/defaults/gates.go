package defaults

import (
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
		trimContainer(&spec.InitContainers[i])
	}
	for i := range spec.Containers {
		trimContainer(&spec.Containers[i])
		spec.Containers[i].RestartPolicy = nil
	}
	for i := range spec.Volumes {
		volume := &spec.Volumes[i]
		volume.Image = nil
		for j := 0; volume.Projected != nil && j < len(volume.Projected.Sources); j++ {
			source := &volume.Projected.Sources[j]
			source.ClusterTrustBundle, source.PodCertificate = nil, nil
		}
	}
}

func trimContainer(c *corev1.Container) {
	c.RestartPolicyRules = nil
	if c.Lifecycle != nil {
		c.Lifecycle.StopSignal = nil
	}
	for _, env := range c.Env {
		if env.ValueFrom != nil {
			env.ValueFrom.FileKeyRef = nil
		}
	}
}
