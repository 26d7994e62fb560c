package defaults

import corev1 "k8s.io/api/core/v1"

// QOSClass returns the class that a pod's CPU and memory put it in.
func QOSClass(spec *corev1.PodSpec) corev1.PodQOSClass {
	anySet, guaranteed := false, true
	judge := func(resources *corev1.ResourceRequirements) {
		for _, name := range [...]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := resources.Requests[name], resources.Limits[name]
			anySet = anySet || request.Sign() > 0 || limit.Sign() > 0
			guaranteed = guaranteed && limit.Sign() > 0 && request.Cmp(limit) == 0
		}
	}
	if spec.Resources != nil {
		judge(spec.Resources) // the pod's own take the place of its containers'
	} else {
		for _, containers := range [...][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range containers {
				judge(&containers[i].Resources)
			}
		}
	}
	switch {
	case !anySet:
		return corev1.PodQOSBestEffort
	case guaranteed:
		return corev1.PodQOSGuaranteed
	}
	return corev1.PodQOSBurstable
}
