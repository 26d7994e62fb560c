package admission

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/apiserver/internal/registry"
)

// taintNodesByCondition keeps pods off a new node until it is known to be ready.
func taintNodesByCondition(Cluster) plugin {
	return plugin{mutate: onCreate(taintNewNode)}
}

func taintNewNode(_ context.Context, _ *registry.Admission, node *corev1.Node) error {
	taint := corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}
	if !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
		node.Spec.Taints = append(node.Spec.Taints, taint)
	}
	return nil
}
