package podcontrol

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// alteredMark names a mark, by which a workload tells its pods apart, that a pod has lost in admission.
func alteredMark(wanted, made *corev1.Pod) string {
	const revision, index = appsv1.ControllerRevisionHashLabelKey, batchv1.JobCompletionIndexAnnotation
	if value, ok := wanted.Labels[revision]; ok && made.Labels[revision] != value {
		return "its label " + revision
	}
	if value, ok := wanted.Annotations[index]; ok && made.Annotations[index] != value {
		return "its annotation " + index
	}
	return ""
}
