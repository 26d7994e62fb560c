package clusterautoscaler

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/machine"
)

// passingTaints say how a node is doing, and nothing about its group's next one.
var passingTaints = []string{
	taintCandidate, taintToBeDeleted,
	corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeUnschedulable, corev1.TaintNodeNetworkUnavailable,
	corev1.TaintNodeMemoryPressure, corev1.TaintNodeDiskPressure, corev1.TaintNodePIDPressure,
	"node.cloudprovider.kubernetes.io/uninitialized", "node.cloudprovider.kubernetes.io/shutdown",
	"cloud.google.com/impending-node-termination", "NodeWithImpairedVolumes",
}

func (s *settings) isStartupTaint(t corev1.Taint) bool {
	return strings.HasPrefix(t.Key, "startup-taint."+annotationPrefix) || strings.HasPrefix(t.Key, "ignore-taint."+annotationPrefix) ||
		slices.Contains(s.StartupTaint, t.Key)
}

// passes reports whether a new node is expected to be without a taint, at once or after a while.
func (s *settings) passes(t corev1.Taint) bool {
	return s.isStartupTaint(t) || strings.HasPrefix(t.Key, "status-taint."+annotationPrefix) ||
		slices.Contains(s.StatusTaint, t.Key) || slices.Contains(passingTaints, t.Key)
}

// isReady is stricter than the Ready condition: the node must also have all that it needs to take pods.
func (s *settings) isReady(node *corev1.Node) bool {
	impaired := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return (c.Type == corev1.NodeDiskPressure || c.Type == corev1.NodeNetworkUnavailable) && c.Status == corev1.ConditionTrue
	})
	tainted := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeDiskPressure || t.Key == corev1.TaintNodeNetworkUnavailable || s.isStartupTaint(t)
	})
	return machine.Ready(node) && !impaired && !tainted && !awaitsGPUs(node)
}

// readiness is a node's state. One that is not ready is starting while it is young, and unready from then on.
type readiness int

const (
	ready readiness = iota
	starting
	unready
)

// nodeCounts counts nodes by their readiness.
type nodeCounts [unready + 1]int

// judgeNodes asks isReady of the nodes that have changed since the last scan.
func (s *snapshot) judgeNodes() {
	verdicts := make(map[*corev1.Node]bool, len(s.nodes))
	for _, node := range s.nodes {
		verdict, known := s.roster.ready[node]
		verdicts[node] = verdict || !known && s.isReady(node)
	}
	s.roster.ready = verdicts
}

func (s *snapshot) readinessOf(node *corev1.Node) readiness {
	switch {
	case s.roster.ready[node]:
		return ready
	case s.before(node.CreationTimestamp.Add(s.MaxNodeStartupTime + 1)):
		return starting
	}
	return unready
}

func (s *settings) tolerates(bad, nodes int) bool {
	return bad <= *s.OKTotalUnreadyCount || 100*float64(bad) <= *s.MaxTotalUnreadyPercentage*float64(nodes)
}

// halted says why nothing may be added or removed, if that is so.
func (s *snapshot) halted() string {
	usable := func(node *corev1.Node) bool {
		return s.readiness[node.Name] == ready && !node.Spec.Unschedulable && !machine.IsControl(node)
	}
	switch {
	case !s.tolerates(s.counts[unready], len(s.nodes)):
		return "Cluster is unhealthy"
	case !*s.ScaleUpFromZero && !slices.ContainsFunc(s.nodes, usable):
		return "Cluster has no ready nodes."
	}
	return ""
}

// healthy reports whether a group may grow. Only an open order excuses a node that is not ready, young or not.
func (s *snapshot) healthy(g *group) bool {
	arrived := max(g.ordered-g.missing(), 0)
	return s.tolerates(len(g.nodes)-g.counts[ready]-arrived, len(g.nodes))
}
