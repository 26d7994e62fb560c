package podstate

import (
	corev1 "k8s.io/api/core/v1"
)

// Request returns, in thousandths, the request against which the use of a resource is measured: that
// of one container or, with "", of the whole pod. If a container has none, it is named instead.
func Request(pod *corev1.Pod, resource corev1.ResourceName, container string) (milli int64, missingIn string) {
	if container == "" && pod.Spec.Resources != nil {
		if request, ok := pod.Spec.Resources.Requests[resource]; ok {
			return request.MilliValue(), ""
		}
	}
	for init, containers := range [...][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			c := &containers[i]
			if init == 1 && !Sidecar(c) || container != "" && c.Name != container {
				continue
			}
			request, ok := c.Resources.Requests[resource]
			if !ok {
				return 0, c.Name
			}
			milli += request.MilliValue()
		}
	}
	return milli, ""
}
