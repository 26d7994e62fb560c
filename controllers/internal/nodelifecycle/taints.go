package nodelifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type conditionTaint struct {
	condition corev1.NodeConditionType
	status    corev1.ConditionStatus
	key       string
}

// conditionTaints are the NoSchedule taints that follow a node's conditions.
var conditionTaints = []conditionTaint{
	{corev1.NodeReady, corev1.ConditionFalse, corev1.TaintNodeNotReady},
	{corev1.NodeReady, corev1.ConditionUnknown, corev1.TaintNodeUnreachable},
	{corev1.NodeMemoryPressure, corev1.ConditionTrue, corev1.TaintNodeMemoryPressure},
	{corev1.NodeDiskPressure, corev1.ConditionTrue, corev1.TaintNodeDiskPressure},
	{corev1.NodePIDPressure, corev1.ConditionTrue, corev1.TaintNodePIDPressure},
	{corev1.NodeNetworkUnavailable, corev1.ConditionTrue, corev1.TaintNodeNetworkUnavailable},
}

// conditionOf returns a node's condition, which is zero if the node has never reported it.
func conditionOf(node *corev1.Node, conditionType corev1.NodeConditionType) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == conditionType {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

func readiness(node *corev1.Node) corev1.ConditionStatus {
	return conditionOf(node, corev1.NodeReady).Status
}

func lastReport(node *corev1.Node) time.Time {
	return conditionOf(node, corev1.NodeReady).LastHeartbeatTime.Time
}

// withUnknownConditions returns the node with the conditions of one whose kubelet has stopped reporting.
func withUnknownConditions(node *corev1.Node, now time.Time) *corev1.Node {
	changed := *node
	changed.Status.Conditions = slices.Clone(node.Status.Conditions)
	for _, conditionType := range []corev1.NodeConditionType{corev1.NodeReady, corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		unknown := corev1.NodeCondition{
			Type: conditionType, Status: corev1.ConditionUnknown, LastHeartbeatTime: node.CreationTimestamp, LastTransitionTime: metav1.NewTime(now),
			Reason: "NodeStatusNeverUpdated", Message: "Kubelet never posted node status.",
		}
		i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == conditionType })
		if i < 0 {
			changed.Status.Conditions = append(changed.Status.Conditions, unknown)
			continue
		}
		unknown.Reason, unknown.Message = "NodeStatusUnknown", "Kubelet stopped posting node status."
		unknown.LastHeartbeatTime = node.Status.Conditions[i].LastHeartbeatTime
		changed.Status.Conditions[i] = unknown
	}
	return &changed
}

// withConditionTaints returns the node with the taints that its state calls for, or the very node
// if it has them. It keeps a NoExecute taint in step, but leaves adding one to planEvictions.
func withConditionTaints(node *corev1.Node) *corev1.Node {
	taints := slices.Clone(node.Spec.Taints)
	set := func(key string, wanted bool) {
		is := func(t corev1.Taint) bool { return t.Key == key && t.Effect == corev1.TaintEffectNoSchedule }
		if !wanted {
			taints = slices.DeleteFunc(taints, is)
		} else if !slices.ContainsFunc(taints, is) {
			taints = append(taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
		}
	}
	set(corev1.TaintNodeUnschedulable, node.Spec.Unschedulable)
	if readiness(node) != "" { // until it reports, a new node keeps the taint that it was admitted with
		for _, t := range conditionTaints {
			set(t.key, conditionOf(node, t.condition).Status == t.status)
		}
		if i := slices.IndexFunc(taints, evicts); readiness(node) == corev1.ConditionTrue {
			taints = slices.DeleteFunc(taints, evicts)
		} else if key := evictionKey(node); i >= 0 && !slices.ContainsFunc(taints, func(t corev1.Taint) bool { return evicts(t) && t.Key == key }) {
			taints[i].Key = key
		}
	}
	if slices.Equal(taints, node.Spec.Taints) {
		return node
	}
	return withTaints(node, taints)
}

func withTaints(node *corev1.Node, taints []corev1.Taint) *corev1.Node {
	changed := *node
	changed.Spec.Taints = taints
	return &changed
}

// evicts reports whether a taint is one of the two that empty a node which is not ready.
func evicts(taint corev1.Taint) bool {
	return taint.Effect == corev1.TaintEffectNoExecute && (taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable)
}

func evicting(node *corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, evicts) }

func evictionKey(node *corev1.Node) string {
	if readiness(node) == corev1.ConditionFalse {
		return corev1.TaintNodeNotReady
	}
	return corev1.TaintNodeUnreachable
}
