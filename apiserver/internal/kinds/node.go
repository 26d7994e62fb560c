package kinds

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
)

// Nodes declares the Node.
var Nodes = resource.Declare(resource.Spec[*corev1.Node]{
	Names:          cluster(corev1.SchemeGroupVersion, "Node", "nodes", "no"),
	Rules:          resource.Rules{KeepStatusOnCreate: true},
	Default:        defaults.Node,
	Validate:       validate.Node,
	ValidateCreate: validate.NewNode,
	ValidateUpdate: validate.NodeUpdate,
	Warnings:       validate.NodeWarnings,
	Status: &resource.Status[*corev1.Node]{
		Validate: validate.NodeStatus,
	},
	Fields: map[string]func(*corev1.Node) string{
		"spec.unschedulable": func(o *corev1.Node) string { return strconv.FormatBool(o.Spec.Unschedulable) },
	},
	Columns: append(table(text("Status", nodeStatus), text("Roles", nodeRoles)),
		text("Version", func(o *corev1.Node) string { return o.Status.NodeInfo.KubeletVersion }),
		wide(text("Internal-IP", nodeAddress(corev1.NodeInternalIP))),
		wide(text("External-IP", nodeAddress(corev1.NodeExternalIP))),
		wide(text("OS-Image", func(o *corev1.Node) string { return cmp.Or(o.Status.NodeInfo.OSImage, unknown) })),
		wide(text("Kernel-Version", func(o *corev1.Node) string { return cmp.Or(o.Status.NodeInfo.KernelVersion, unknown) })),
		wide(text("Container-Runtime", func(o *corev1.Node) string { return cmp.Or(o.Status.NodeInfo.ContainerRuntimeVersion, unknown) })),
	),
})

func nodeStatus(node *corev1.Node) string {
	status := "Unknown"
	for _, condition := range node.Status.Conditions {
		switch {
		case condition.Type != corev1.NodeReady:
		case condition.Status == corev1.ConditionTrue:
			status = "Ready"
		default:
			status = "NotReady"
		}
	}
	if node.Spec.Unschedulable {
		status += ",SchedulingDisabled"
	}
	return status
}

func nodeRoles(node *corev1.Node) string {
	var roles []string
	for key, value := range node.Labels {
		if role, ok := strings.CutPrefix(key, "node-role.kubernetes.io/"); ok && role != "" {
			roles = append(roles, role)
		} else if key == "kubernetes.io/role" && value != "" {
			roles = append(roles, value)
		}
	}
	slices.Sort(roles)
	return cmp.Or(strings.Join(slices.Compact(roles), ","), none)
}

func nodeAddress(kind corev1.NodeAddressType) func(*corev1.Node) string {
	return func(node *corev1.Node) string {
		for _, address := range node.Status.Addresses {
			if address.Type == kind {
				return address.Address
			}
		}
		return none
	}
}

// PriorityClasses declares the PriorityClass.
var PriorityClasses = resource.Declare(resource.Spec[*schedulingv1.PriorityClass]{
	Names:          cluster(schedulingv1.SchemeGroupVersion, "PriorityClass", "priorityclasses", "pc"),
	Default:        defaults.PriorityClass,
	Validate:       validate.PriorityClass,
	ValidateUpdate: validate.PriorityClassUpdate,
	Changed:        func(_, _ *schedulingv1.PriorityClass) bool { return false },
	Columns: append(table(
		number("Value", func(o *schedulingv1.PriorityClass) int32 { return o.Value }),
		flag("Global-Default", func(o *schedulingv1.PriorityClass) *bool { return &o.GlobalDefault }),
	), text("PreemptionPolicy", func(o *schedulingv1.PriorityClass) string { return optional(o.PreemptionPolicy, "") })),
})

// RuntimeClasses declares the RuntimeClass.
var RuntimeClasses = resource.Declare(resource.Spec[*nodev1.RuntimeClass]{
	Names:          cluster(nodev1.SchemeGroupVersion, "RuntimeClass", "runtimeclasses"),
	Rules:          resource.Rules{CreateOnUpdate: true, RequireVersion: true},
	Validate:       validate.RuntimeClass,
	ValidateUpdate: validate.RuntimeClassUpdate,
	Warnings:       validate.RuntimeClassWarnings,
	Columns:        table(text("Handler", func(o *nodev1.RuntimeClass) string { return o.Handler })),
})
