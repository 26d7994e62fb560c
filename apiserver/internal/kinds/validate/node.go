package validate

import (
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/behaviour"
)

func (r *report) taints(at *field.Path, taints []corev1.Taint) {
	pairs := seen[[2]string]{}
	for i, taint := range taints {
		at := at.Index(i)
		r.labelKey(at.Child("key"), taint.Key)
		if complaints := validation.IsValidLabelValue(taint.Value); complaints != nil {
			r.invalid(at.Child("value"), taint.Value, strings.Join(complaints, ";"))
		}
		r.effect(at.Child("effect"), taint.Effect)
		if pairs.again([2]string{taint.Key, string(taint.Effect)}) {
			repeat := field.Duplicate(at, taint)
			repeat.Detail = "taints must be unique by key and effect pair"
			r.add(repeat)
		}
	}
}

func (r *report) amounts(at *field.Path, list corev1.ResourceList) {
	for name, amount := range list {
		r.quantity(at.Child(string(name)), name, amount)
	}
}

// Node checks a Node.
func Node(node *corev1.Node) field.ErrorList {
	var r report
	r.nodeAnnotations(node.Annotations)
	r.nodeAmounts(&node.Status)
	r.taints(field.NewPath("metadata", "taints"), node.Spec.Taints)
	at, blocks := specPath.Child("podCIDRs"), node.Spec.PodCIDRs
	for i, block := range blocks {
		r.cidr(at.Index(i), block)
	}
	if len(blocks) > 1 {
		dual, err := netutils.IsDualStackCIDRStrings(blocks)
		if err != nil {
			r.add(field.InternalError(at, fmt.Errorf("invalid PodCIDRs. failed to check with dual stack with error:%w", err)))
		}
		r.each(at, blocks, complain(!dual || len(blocks) > 2, "may specify no more than one CIDR for each IP family"))
	}
	return r.errs
}

func (r *report) nodeAnnotations(annotations map[string]string) {
	r.add(behaviour.ValidateNode(annotations, annotationsPath)...)
	if text := annotations[corev1.TaintsAnnotationKey]; text != "" {
		var taints []corev1.Taint
		if err := json.Unmarshal([]byte(text), &taints); err != nil {
			r.invalid(annotationsPath, corev1.TaintsAnnotationKey, err.Error())
		} else {
			r.taints(annotationsPath.Child(corev1.TaintsAnnotationKey), taints)
		}
	}
	if text := annotations[corev1.PreferAvoidPodsAnnotationKey]; text != "" {
		var avoided corev1.AvoidPods
		if err := json.Unmarshal([]byte(text), &avoided); err != nil {
			r.invalid(annotationsPath.Child("AvoidPods"), corev1.PreferAvoidPodsAnnotationKey, err.Error())
		}
		for i, entry := range avoided.PreferAvoidPods {
			at := annotationsPath.Child(corev1.PreferAvoidPodsAnnotationKey).Index(i).Child("PodSignature")
			if owner := entry.PodSignature.PodController; owner == nil {
				r.required(at, "")
			} else if !ptr.Deref(owner.Controller, false) {
				r.invalid(at.Child("PodController", "Controller"), false, "must point to a controller")
			}
		}
	}
}

func (r *report) nodeAmounts(status *corev1.NodeStatus) {
	r.amounts(statusPath.Child("capacity"), status.Capacity)
	r.amounts(statusPath.Child("allocatable"), status.Allocatable)
}

// NewNode checks what upstream looks at only in a new Node.
func NewNode(node *corev1.Node) field.ErrorList {
	var r report
	if swap := node.Status.NodeInfo.Swap; swap != nil {
		positive(&r, field.NewPath("metadata", "nodeSwapStatus", "capacity"), swap.Capacity, "must be greater than zero")
	}
	return r.errs
}

// NodeWarnings points out what is deprecated in a Node.
func NodeWarnings(node *corev1.Node) []string {
	var w warnings
	if node.Spec.DoNotUseExternalID != "" {
		w.add(specPath.Child("externalID"), "this field is deprecated, and is unused by Kubernetes")
	}
	for i, block := range node.Spec.PodCIDRs {
		w.cidr(specPath.Child("podCIDRs").Index(i), block)
	}
	return w
}

// NodeUpdate lets a node's address range and provider be set once.
func NodeUpdate(node, old *corev1.Node) field.ErrorList {
	var r report
	if len(old.Spec.PodCIDRs) > 0 {
		frozen(&r, specPath.Child("podCIDRs"), node.Spec.PodCIDRs, old.Spec.PodCIDRs, `node updates may not change podCIDR except from "" to valid`)
	}
	frozen(&r, specPath.Child("externalID"), node.Spec.DoNotUseExternalID, old.Spec.DoNotUseExternalID, "may not be updated")
	if old.Spec.ProviderID != "" && node.Spec.ProviderID != old.Spec.ProviderID {
		r.forbidden(specPath.Child("providerID"), `node updates may not change providerID except from "" to valid`)
	}
	return r.errs
}

// NodeStatus checks what a write to a node's status can change.
func NodeStatus(node, _ *corev1.Node) field.ErrorList {
	var r report
	r.nodeAnnotations(node.Annotations)
	r.nodeAmounts(&node.Status)
	addresses := seen[corev1.NodeAddress]{}
	for i, address := range node.Status.Addresses {
		unique(&r, statusPath.Child("addresses").Index(i), addresses, address)
	}
	return r.errs
}
