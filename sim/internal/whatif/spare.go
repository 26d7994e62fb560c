package whatif

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
)

// findSpareNodes takes nodes away, the emptiest first, as long as their pods can be evicted and fit on the rest.
func (s *survey) findSpareNodes() {
	cluster, nodes := s.placement(), s.Nodes.List()
	fullness := func(node *corev1.Node) float64 {
		n := cluster.Node(node.Name)
		return max(float64(n.Requested.MilliCPU)/float64(max(n.Allocatable.MilliCPU, 1)), float64(n.Requested.Memory)/float64(max(n.Allocatable.Memory, 1)))
	}
	slices.SortStableFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(fullness(b), fullness(a)) })
	left := slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return !machine.Computes(node) || !machine.Ready(node) })
	for _, node := range slices.Backward(slices.Clone(left)) {
		rest := slices.DeleteFunc(slices.Clone(left), func(other *corev1.Node) bool { return other == node })
		if !machine.HasControlRole(node) && len(rest) >= twoOfEach && zonesOf(rest) >= min(zonesOf(left), twoOfEach) && s.empty(cluster, nodes, node) {
			left, s.report.Spare = rest, append(s.report.Spare, node.Name)
		}
	}
	slices.Sort(s.report.Spare)
}

// twoOfEach is how many nodes, zones and pods behind a Service stay, so that one can still be lost.
const twoOfEach = 2

func zonesOf(nodes []*corev1.Node) int {
	zones := sets.New[string]()
	for _, node := range nodes {
		zones.Insert(node.Labels[corev1.LabelTopologyZone])
	}
	return len(zones)
}

// needed reports whether a pod that would end with its node is one of the last behind a Service.
func (s *survey) needed(cluster *placement.Cluster, pod *corev1.Pod) bool {
	return slices.ContainsFunc(s.servicesOf(pod.Namespace, pod.Labels), func(service *corev1.Service) bool {
		behind := s.Pods.Select(pod.Namespace, labels.SelectorFromValidatedSet(service.Spec.Selector))
		return len(slices.DeleteFunc(behind, func(other *corev1.Pod) bool { return cluster.Placed(other.UID) == nil })) <= twoOfEach
	})
}

// empty takes a node out and puts its pods on others, or else leaves all as it was.
func (s *survey) empty(cluster *placement.Cluster, nodes []*corev1.Node, node *corev1.Node) bool {
	all := slices.Clone(cluster.Node(node.Name).Pods)
	moving := slices.DeleteFunc(slices.Clone(all), func(p *placement.Pod) bool { return podstate.OfItsNode(p.Pod) || podstate.Terminating(p.Pod) })
	if slices.ContainsFunc(moving, func(p *placement.Pod) bool { return !s.movable(p.Pod) }) ||
		slices.ContainsFunc(all, func(p *placement.Pod) bool { return podstate.OfItsNode(p.Pod) && s.needed(cluster, p.Pod) }) {
		return false
	}
	slices.SortFunc(moving, func(a, b *placement.Pod) int {
		return cmp.Or(cmp.Compare(b.Requests.MilliCPU, a.Requests.MilliCPU), cmp.Compare(b.Requests.Memory, a.Requests.Memory), cmp.Compare(a.UID, b.UID))
	})
	for _, p := range all {
		cluster.Remove(p.UID)
	}
	cluster.RemoveNode(node.Name)
	if !slices.ContainsFunc(moving, func(p *placement.Pod) bool {
		return !placeAnywhere(cluster, nodes, placement.NewPod(s.replacement(p.Pod)))
	}) {
		return true
	}
	cluster.SetNode(node)
	for _, p := range all {
		cluster.Add(p, node.Name)
	}
	return false
}

// movable reports whether a pod may be evicted, and would be made again.
func (s *survey) movable(pod *corev1.Pod) bool {
	budgets := s.budgetsOf(pod)
	return podstate.OfBuiltInWorkload(pod) && (len(budgets) == 0 || len(budgets) == 1 && budgets[0].Status.DisruptionsAllowed > 0)
}
