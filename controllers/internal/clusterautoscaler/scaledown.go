package clusterautoscaler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// systemPodAge is how long a kube-system pod without a disruption budget keeps its node.
const systemPodAge = time.Hour

// A candidate is a little-used node.
type candidate struct {
	node *corev1.Node
	// obstacle says why it must stay, and is empty if it can go.
	obstacle string
	empty    bool
}

// A simulation takes nodes out of a snapshot one after another, and moves their pods.
type simulation struct {
	*snapshot
	remaining []*placement.Node
	// spare is how far each group is above its minimum, and disrupted what has been taken from each budget.
	spare     map[*group]int
	disrupted map[*policyv1.PodDisruptionBudget]int32
}

// simulateScaleDown returns the little-used nodes of the groups. Together the nodes that can go
// leave room for all their pods. Those that were unneeded before are tried first, so that they stay so.
func (s *snapshot) simulateScaleDown(leaving func(node string) bool, since map[string]time.Time) []candidate {
	r := &simulation{snapshot: s, remaining: s.existing(), spare: map[*group]int{}, disrupted: map[*policyv1.PodDisruptionBudget]int32{}}
	for _, g := range s.groups {
		staying := slices.DeleteFunc(slices.Clone(g.nodes), func(node *corev1.Node) bool { return leaving(node.Name) })
		r.spare[g] = min(g.TargetSize(), len(staying)) - g.MinSize()
	}
	var candidates []candidate
	utilization := map[*corev1.Node]float64{}
	for _, n := range r.remaining {
		utilization[n.Object] = s.utilization(n)
		if s.groupOf[n.Object.Name] != nil && !leaving(n.Object.Name) && utilization[n.Object] <= s.ScaleDownUtilizationThreshold {
			candidates = append(candidates, candidate{node: n.Object, empty: len(movable(n)) == 0})
		}
	}
	// Pods go to the fullest nodes, which are the least likely to be next.
	slices.SortStableFunc(r.remaining, func(a, b *placement.Node) int { return cmp.Compare(utilization[b.Object], utilization[a.Object]) })
	for _, node := range s.nodes {
		if leaving(node.Name) {
			r.reschedulePods(s.cluster.Node(node.Name))
			r.takeOut(node)
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(
			cmp.Or(since[a.node.Name], s.now).Compare(cmp.Or(since[b.node.Name], s.now)),
			cmp.Compare(utilization[a.node], utilization[b.node]), cmp.Compare(b.node.Name, a.node.Name),
		)
	})
	for i := range candidates {
		candidates[i].obstacle = r.try(candidates[i].node)
		if candidates[i].obstacle == "" {
			r.takeOut(candidates[i].node)
		}
	}
	return candidates
}

func (s *snapshot) utilization(n *placement.Node) float64 {
	used, has := n.Requested, n.Allocatable
	for _, p := range n.Pods {
		if s.IgnoreDaemonSetsUtilization && belongsToNode(p.Pod) {
			used.MilliCPU -= p.Requests.MilliCPU
			has.MilliCPU -= p.Requests.MilliCPU
			used.Memory -= p.Requests.Memory
			has.Memory -= p.Requests.Memory
		}
	}
	return max(float64(used.MilliCPU)/float64(max(has.MilliCPU, 1)), float64(used.Memory)/float64(max(has.Memory, 1)))
}

// movable returns the pods that need a place when their node goes.
func movable(n *placement.Node) []*placement.Pod {
	return slices.DeleteFunc(slices.Clone(n.Pods), func(p *placement.Pod) bool { return belongsToNode(p.Pod) || p.DeletionTimestamp != nil })
}

// try moves a node's pods away, or returns what keeps it.
func (r *simulation) try(node *corev1.Node) (obstacle string) {
	g, after := r.groupOf[node.Name], r.size
	after.add(node, -1)
	switch {
	case node.Annotations[annotationPrefix+"scale-down-disabled"] == "true":
		return "it is annotated " + annotationPrefix + "scale-down-disabled"
	case r.spare[g] <= 0:
		return fmt.Sprintf("group %s would be below its minimum of %d", g.ID(), g.MinSize())
	case after.cores < r.bounds.MinCores || after.memory < r.bounds.MinMemory:
		return "the cluster would be below its minimum of cores or memory"
	}
	n := r.cluster.Node(node.Name)
	disrupted := maps.Clone(r.disrupted)
	for _, p := range movable(n) {
		if p.Spec.NodeName != node.Name {
			continue // it is here only in this simulation
		}
		if why := r.blocks(p, disrupted); why != "" {
			return fmt.Sprintf("pod %s %s", kube.KeyOf(p), why)
		}
	}
	if stuck := r.reschedulePods(n); stuck != nil {
		return fmt.Sprintf("pod %s fits on no other node", kube.KeyOf(stuck))
	}
	r.disrupted = disrupted
	r.spare[g]--
	return ""
}

func (r *simulation) takeOut(node *corev1.Node) {
	r.remaining = slices.DeleteFunc(r.remaining, func(n *placement.Node) bool { return n.Object.Name == node.Name })
	r.size.add(node, -1)
}

// reschedulePods moves all of a node's pods to other nodes, or none: then it returns one that fits nowhere.
func (r *simulation) reschedulePods(n *placement.Node) (stuck *placement.Pod) {
	node := n.Object
	pods := movable(n)
	if len(pods) == 0 {
		return nil
	}
	others := slices.DeleteFunc(slices.Clone(r.remaining), func(other *placement.Node) bool { return other == n })
	for _, p := range pods {
		r.cluster.Remove(p.UID)
	}
	// A node that is gone is no domain to spread over. Changing a node is slow, so only then is it done.
	if slices.ContainsFunc(pods, func(p *placement.Pod) bool { return len(p.Spec.TopologySpreadConstraints) > 0 }) {
		bare := *node
		bare.Labels = nil
		r.cluster.SetNode(&bare)
	}
	for _, p := range pods {
		if placed := r.place(p, others); placed {
			continue
		}
		r.cluster.SetNode(node)
		for _, back := range pods {
			r.cluster.Add(back, node.Name)
		}
		return p
	}
	return nil
}

// blocks returns why a pod may not be evicted, and otherwise counts it against its budgets.
func (r *simulation) blocks(p *placement.Pod, disrupted map[*policyv1.PodDisruptionBudget]int32) string {
	safe := p.Annotations[annotationPrefix+"safe-to-evict"]
	if safe == "true" {
		return ""
	}
	budgeted := false
	for _, budget := range r.objects.Budgets(p.Namespace) {
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err != nil || !selector.Matches(labels.Set(p.Labels)) {
			continue
		}
		// One node may hold more pods than a budget lets go at once: the drain takes them in turn.
		budgeted = true
		if budget.Status.DisruptionsAllowed-r.disrupted[budget] < 1 {
			return "has no disruption left in budget " + budget.Name
		}
		disrupted[budget]++
	}
	owner := metav1.GetControllerOfNoCopy(p)
	switch {
	case safe == "false":
		return "is annotated " + annotationPrefix + `safe-to-evict: "false"`
	case owner == nil:
		return "has no controller"
	case p.Namespace == metav1.NamespaceSystem && !budgeted && r.now.Sub(p.CreationTimestamp.Time) < systemPodAge:
		return "is in kube-system and has no disruption budget"
	}
	exempt := strings.Split(strings.ReplaceAll(p.Annotations[annotationPrefix+"safe-to-evict-local-volumes"], " ", ""), ",")
	for _, v := range p.Spec.Volumes {
		if (v.HostPath != nil || v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory) && !slices.Contains(exempt, v.Name) {
			return "has local storage in volume " + v.Name
		}
	}
	return ""
}
