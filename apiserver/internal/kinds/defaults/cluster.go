package defaults

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
)

// Namespace fills in a Namespace.
func Namespace(namespace *corev1.Namespace) {
	value(&namespace.Status.Phase, corev1.NamespaceActive)
	if namespace.Name != "" {
		delete(namespace.Labels, corev1.LabelMetadataName)
		entry(&namespace.Labels, corev1.LabelMetadataName, namespace.Name)
	}
}

// Node fills in a Node.
func Node(node *corev1.Node) {
	spec, status := &node.Spec, &node.Status
	if spec.PodCIDR != "" && (len(spec.PodCIDRs) == 0 || spec.PodCIDRs[0] != spec.PodCIDR) {
		spec.PodCIDRs = []string{spec.PodCIDR}
	} else if len(spec.PodCIDRs) > 0 {
		spec.PodCIDR = spec.PodCIDRs[0]
	}
	quantities(status.Capacity, status.Allocatable)
	if len(status.Allocatable) == 0 {
		status.Allocatable = maps.Clone(status.Capacity)
	}
	spec.ConfigSource, status.Config = nil, nil
}

// Secret fills in a Secret, and moves stringData into data.
func Secret(secret *corev1.Secret) {
	value(&secret.Type, corev1.SecretTypeOpaque)
	for key, text := range secret.StringData {
		delete(secret.Data, key)
		entry(&secret.Data, key, []byte(text))
	}
	secret.StringData = nil
}

// LimitRange derives a container's default limit from the maximum, and its default request from
// that limit or else from the minimum.
func LimitRange(limits *corev1.LimitRange) {
	Absent(&limits.Spec.Limits)
	for i := range limits.Spec.Limits {
		item := &limits.Spec.Limits[i]
		quantities(item.Max, item.Min, item.Default, item.DefaultRequest, item.MaxLimitRequestRatio)
		if item.Type != corev1.LimitTypeContainer {
			continue
		}
		for name, amount := range item.Max {
			entry(&item.Default, name, amount)
		}
		for _, list := range []corev1.ResourceList{item.Default, item.Min} {
			for name, amount := range list {
				entry(&item.DefaultRequest, name, amount)
			}
		}
	}
}

// ResourceQuota rounds a quota's amounts.
func ResourceQuota(quota *corev1.ResourceQuota) {
	quantities(quota.Spec.Hard, quota.Status.Hard, quota.Status.Used)
}

// PriorityClass fills in a PriorityClass.
func PriorityClass(class *schedulingv1.PriorityClass) {
	pointer(&class.PreemptionPolicy, corev1.PreemptLowerPriority)
}

// Binding fills in the API groups of a role binding.
func Binding(role *rbacv1.RoleRef, subjects []rbacv1.Subject) {
	value(&role.APIGroup, rbacv1.GroupName)
	for i := range subjects {
		if kind := subjects[i].Kind; kind == rbacv1.UserKind || kind == rbacv1.GroupKind {
			value(&subjects[i].APIGroup, rbacv1.GroupName)
		}
	}
}

// FlowSchema fills in a FlowSchema.
func FlowSchema(schema *flowcontrolv1.FlowSchema) { value(&schema.Spec.MatchingPrecedence, 1000) }

// PriorityLevel fills in a PriorityLevelConfiguration.
func PriorityLevel(level *flowcontrolv1.PriorityLevelConfiguration) {
	if exempt := level.Spec.Exempt; exempt != nil {
		pointer(&exempt.NominalConcurrencyShares, 0)
		pointer(&exempt.LendablePercent, 0)
	}
	limited := level.Spec.Limited
	if limited == nil {
		return
	}
	pointer(&limited.NominalConcurrencyShares, 30)
	pointer(&limited.LendablePercent, 0)
	if queuing := limited.LimitResponse.Queuing; queuing != nil {
		value(&queuing.Queues, 64)
		value(&queuing.HandSize, 8)
		value(&queuing.QueueLengthLimit, 50)
	}
}
