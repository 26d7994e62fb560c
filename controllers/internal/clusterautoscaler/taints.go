package clusterautoscaler

import (
	"context"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const (
	taintCandidate   = "DeletionCandidateOfClusterAutoscaler"
	taintToBeDeleted = "ToBeDeletedByClusterAutoscaler"
)

func hasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

// syncTaints ends every scan, whatever it has decided. A removal lives only in memory, so a restart
// would otherwise leave its node cordoned. It reports whether some are left for the next scan.
func (a *autoscaler) syncTaints(ctx context.Context) (more bool, err error) {
	changed, more := a.retaint(a.nodes.List(), &a.shrinking, a.r.Clock.Now().Unix())
	return more, runner.Parallel(changed, func(node *corev1.Node) error {
		_, err := a.nodes.Update(ctx, node)
		return kube.IgnoreNotFound(err)
	})
}

// retaint returns copies of the nodes whose taints or cordon are not what their state calls for.
func (s *settings) retaint(nodes []*corev1.Node, state *shrinking, now int64) (changed []*corev1.Node, more bool) {
	marking, budget := *s.MaxBulkSoftTaintCount > 0, *s.MaxBulkSoftTaintCount
	// Nodes that are needed again come first, since their taint is in the scheduler's way.
	for _, unneeded := range []bool{false, true} {
		for _, cached := range nodes {
			if _, listed := state.unneeded[cached.Name]; listed != unneeded {
				continue
			}
			node := *cached
			leaving := state.removals[node.Name] != nil
			flips := hasTaint(&node, taintToBeDeleted) != leaving
			if flips {
				flip(&node, taintToBeDeleted, corev1.TaintEffectNoSchedule, now)
				if *s.CordonNodeBeforeTerminating {
					node.Spec.Unschedulable = leaving || state.cordoned[node.Name]
				}
			}
			switch {
			case leaving || hasTaint(&node, taintCandidate) == (unneeded && marking):
			case marking && budget == 0:
				more = true
			default:
				budget--
				flips = true
				flip(&node, taintCandidate, corev1.TaintEffectPreferNoSchedule, now)
			}
			if flips {
				changed = append(changed, &node)
			} else if !leaving {
				delete(state.cordoned, node.Name)
			}
		}
	}
	return changed, more
}

// flip takes a taint from a node that has it, and gives it to one that has not.
func flip(node *corev1.Node, key string, effect corev1.TaintEffect, now int64) {
	if hasTaint(node, key) {
		node.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool { return t.Key == key })
	} else {
		node.Spec.Taints = append(slices.Clip(node.Spec.Taints), corev1.Taint{Key: key, Effect: effect, Value: strconv.FormatInt(now, 10)})
	}
}
