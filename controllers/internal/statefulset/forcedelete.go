package statefulset

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// warnIfForced warns a set that a pod has gone although its kubelet cannot have stopped it.
func (c *controller) warnIfForced(pod *corev1.Pod) {
	key, owned := kube.StatefulSets.ControllerOf(pod)
	if !owned || podstate.Terminal(pod) {
		return
	}
	set, setExists := c.relation.Owners.Get(key)
	if node, ok := c.nodes.Named(pod.Spec.NodeName); setExists && ok && cutOff(node) {
		c.Warning(runner.Reference(kube.StatefulSets, set), "ForceDeletedPod", fmt.Sprintf(
			"Pod %s was force-deleted while node %s is cut off. It may still be running there, so two pods may have its identity until the node returns.",
			pod.Name, node.Name))
	}
}

// cutOff reports whether a node is silent without being known to be down.
func cutOff(node *corev1.Node) bool {
	fault := behaviour.Fault(node)
	return fault == miniplanev1.FaultPartition || fault != miniplanev1.FaultDown && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	})
}
