package podcontrol

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// alteredIdentity names the revision label or index annotation of a pod, if admission has changed it.
// A workload tells its pods apart by those.
func alteredIdentity(wanted, made *corev1.Pod) string {
	const revision, index = appsv1.ControllerRevisionHashLabelKey, batchv1.JobCompletionIndexAnnotation
	if value, ok := wanted.Labels[revision]; ok && made.Labels[revision] != value {
		return "its label " + revision
	}
	if value, ok := wanted.Annotations[index]; ok && made.Annotations[index] != value {
		return "its annotation " + index
	}
	return ""
}
