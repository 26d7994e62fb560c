package podstate

// OfBuiltInWorkload reports whether a pod's controller is one of Kubernetes' own that keep pods running.
func OfBuiltInWorkload(pod *corev1.Pod) bool {
	ref := metav1.GetControllerOfNoCopy(pod)
	if ref == nil {
		return false
	}
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	return kind.Group == appsv1.GroupName && kind.Kind != kube.Deployments.Name || kind == kube.ReplicationControllers.GVK()
}

// DesiredHealthy returns how many of the expected pods a budget wants to be healthy.
func DesiredHealthy(budget *policyv1.PodDisruptionBudget, expected int32) int32 {
	// Validation has checked both, so neither fails.
	desired, _ := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MinAvailable, int(expected), true)
	if budget.Spec.MaxUnavailable != nil {
		unavailable, _ := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MaxUnavailable, int(expected), true)
		desired = max(int(expected)-unavailable, 0)
	}
	return int32(desired)
}
