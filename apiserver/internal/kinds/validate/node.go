package validate

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/miniplane/miniplane/internal/model/behaviour"
)

func (r *report) taints(at *field.Path, taints []corev1.Taint) {
	pairs := seen[[2]string]{}
	for i, taint := range taints {
		at := at.Index(i)
		r.labelKey(at.Child("key"), taint.Key)
		r.may(at.Child("value"), taint.Value, validation.IsValidLabelValue)
		r.effect(at.Child("effect"), taint.Effect)
		unique(r, at, pairs, [2]string{taint.Key, string(taint.Effect)})
	}
}

func (r *report) amounts(at *field.Path, list corev1.ResourceList) {
	for name, amount := range list {
		r.quantity(at.Child(string(name)), name, amount)
	}
}

// Node checks a Node.
func Node(node *corev1.Node) field.ErrorList {
	r := report{NodeStatus(node, nil)}
	r.taints(field.NewPath("metadata", "taints"), node.Spec.Taints)
	for i, block := range node.Spec.PodCIDRs {
		r.each(specPath.Child("podCIDRs").Index(i), block, cidr(block))
	}
	return r.errs
}

// NodeUpdate lets a node's address range and provider be set once.
func NodeUpdate(node, old *corev1.Node) field.ErrorList {
	var r report
	if len(old.Spec.PodCIDRs) > 0 {
		frozen(&r, specPath.Child("podCIDRs"), node.Spec.PodCIDRs, old.Spec.PodCIDRs, `node updates may not change podCIDR except from "" to valid`)
	}
	if old.Spec.ProviderID != "" && node.Spec.ProviderID != old.Spec.ProviderID {
		r.forbidden(specPath.Child("providerID"), `node updates may not change providerID except from "" to valid`)
	}
	return r.errs
}

// NodeStatus checks what a write to a node's status can change.
func NodeStatus(node, _ *corev1.Node) field.ErrorList {
	r := report{behaviour.ValidateNode(node.Annotations, annotationsPath)}
	r.amounts(statusPath.Child("capacity"), node.Status.Capacity)
	r.amounts(statusPath.Child("allocatable"), node.Status.Allocatable)
	return r.errs
}
