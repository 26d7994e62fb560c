package podstate

import corev1 "k8s.io/api/core/v1"

// OtherSystem returns the reason and the message with which a kubelet of that operating system refuses a pod
// that needs another, or "" if the pod does not.
func OtherSystem(pod *corev1.Pod, system string) (reason, message string) {
	if label, ok := pod.Labels[corev1.LabelOSStable]; ok && label != system {
		return "PodOSSelectorNodeLabelDoesNotMatch", "Failed to admit pod as the `kubernetes.io/os` label doesn't match node label"
	}
	if pod.Spec.OS != nil && string(pod.Spec.OS.Name) != system {
		return "PodOSNotSupported", "Failed to admit pod as the OS field doesn't match node OS"
	}
	return "", ""
}
