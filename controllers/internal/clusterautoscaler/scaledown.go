package clusterautoscaler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// A candidate is a little-used node.
type candidate struct {
	node *corev1.Node
	// obstacle says why it must stay, and is empty if it can go.
	obstacle string
	empty    bool
}

// shrinking is what scale-down remembers of nodes from scan to scan.
type shrinking struct {
	// unneeded says since when a node has been so.
	unneeded map[string]time.Time
	// kept holds the nodes that their pods have kept, until they are judged again.
	kept     map[string]verdict
	removals map[string]*removal
	// cordoned says whose cordon is someone else's, and stays if a removal fails.
	cordoned map[string]bool
	// pausedUntil is when nodes may be removed again.
	pausedUntil time.Time
}

type verdict struct {
	obstacle string
	until    time.Time
}

// A simulation takes nodes out of a snapshot one after another, and moves their pods.
type simulation struct {
	*snapshot
	remaining []*placement.Node
	// gone holds the nodes that have been taken out, but are still in the cluster: removing one is slow.
	gone []*corev1.Node
	// spare is how far each group is above its minimum.
	spare map[*group]int
	spent spending
	kept  map[string]verdict
}

// planScaleDown keeps the lists of unneeded and kept nodes. It returns the little-used nodes that
// must stay, and those whose removal starts now.
func (s *snapshot) planScaleDown(state *shrinking) (staying, going []candidate) {
	unneeded := map[string]time.Time{}
	var due []candidate
	for _, c := range s.simulateScaleDown(state) {
		if c.obstacle != "" {
			staying = append(staying, c)
			continue
		}
		since := cmp.Or(state.unneeded[c.node.Name], s.now)
		wait := s.ScaleDownUnneededTime
		if s.readiness[c.node.Name] != ready {
			wait = s.ScaleDownUnreadyTime
		}
		unneeded[c.node.Name] = since
		if s.now.Sub(since) >= wait && !s.now.Before(state.pausedUntil) && !s.gathering {
			due = append(due, c)
		}
	}
	state.unneeded = unneeded

	slots, drains := s.MaxScaleDownParallelism-len(state.removals), s.MaxDrainParallelism
	for _, r := range state.removals {
		if r.drain {
			drains--
		}
	}
	for _, c := range due {
		if c.empty && len(going) < slots {
			going = append(going, c)
		}
	}
	for _, c := range due {
		if !c.empty && len(going) < slots && drains > 0 {
			going = append(going, c)
			drains--
		}
	}
	return staying, going
}

// simulateScaleDown returns the little-used nodes of the groups. Together the nodes that can go leave
// room for all their pods. Empty ones are tried first, and then those that were unneeded before, so
// that they stay so.
func (s *snapshot) simulateScaleDown(state *shrinking) []candidate {
	leaving := func(node *corev1.Node) bool { return state.removals[node.Name] != nil }
	r := &simulation{snapshot: s, remaining: s.existing(), spare: map[*group]int{}, spent: spending{}, kept: map[string]verdict{}}
	for _, g := range s.groups {
		staying := slices.DeleteFunc(slices.Clone(g.nodes), leaving)
		r.spare[g] = min(g.TargetSize(), len(staying)) - g.MinSize()
	}
	for _, node := range s.nodes {
		if v := state.kept[node.Name]; s.before(v.until) {
			r.kept[node.Name] = v
		}
	}
	state.kept = r.kept

	var candidates []candidate
	utilization := map[*corev1.Node]float64{}
	for _, n := range r.remaining {
		node, g := n.Object, s.groupOf[n.Object.Name]
		utilization[node] = s.utilization(n)
		if g != nil && !leaving(node) && utilization[node] <= s.threshold(node) && !s.before(g.pausedUntil) {
			candidates = append(candidates, candidate{node: node, empty: len(s.movable(n)) == 0})
		}
	}
	// Pods go to the fullest nodes, which are the least likely to be next.
	slices.SortStableFunc(r.remaining, func(a, b *placement.Node) int { return cmp.Compare(utilization[b.Object], utilization[a.Object]) })
	for _, node := range s.nodes {
		if leaving(node) {
			r.takeOut(node)
		}
	}
	for _, node := range s.nodes {
		if n := s.cluster.Node(node.Name); leaving(node) {
			// Those that are being deleted have been replaced already.
			r.reschedule(n, slices.DeleteFunc(s.movable(n), func(p *placement.Pod) bool { return p.DeletionTimestamp != nil }))
		}
	}
	occupied := func(c candidate) int {
		if c.empty {
			return 0
		}
		return 1
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(
			cmp.Compare(occupied(a), occupied(b)),
			cmp.Or(state.unneeded[a.node.Name], s.now).Compare(cmp.Or(state.unneeded[b.node.Name], s.now)),
			cmp.Compare(utilization[a.node], utilization[b.node]), cmp.Compare(b.node.Name, a.node.Name),
		)
	})
	for i := range candidates {
		candidates[i].obstacle = r.try(candidates[i].node)
	}
	return candidates
}

func (s *snapshot) threshold(node *corev1.Node) float64 {
	if hasGPUs(node) {
		return s.ScaleDownGPUUtilizationThreshold
	}
	return s.ScaleDownUtilizationThreshold
}

// utilization is the share of a node that is requested. GPUs are what a node that has some is paid
// for, so they alone count.
func (s *snapshot) utilization(n *placement.Node) float64 {
	if name, count := gpusIn(n.Object.Status.Allocatable); count > 0 {
		return s.share(n, name)
	}
	if awaitsGPUs(n.Object) {
		return 0
	}
	return max(s.share(n, corev1.ResourceCPU), s.share(n, corev1.ResourceMemory))
}

func (s *snapshot) share(n *placement.Node, name corev1.ResourceName) float64 {
	used, has := n.Requested.Get(name), n.Allocatable.Get(name)
	for _, p := range n.Pods {
		switch amount := p.Requests.Get(name); {
		case s.IgnoreDaemonSetsUtilization && isDaemon(p.Pod) || s.IgnoreMirrorPodsUtilization && podstate.Mirror(p.Pod):
			used -= amount
			has -= amount
		case s.lingers(p.Pod):
			used -= amount
		}
	}
	return float64(used) / float64(max(has, 1))
}

// try takes a node out and moves its pods away, or returns what keeps it.
func (r *simulation) try(node *corev1.Node) (obstacle string) {
	g := r.groupOf[node.Name]
	switch minimum := r.totals.needs(node); {
	case node.Annotations[machine.AnnotationKeep] == "true":
		return "it is annotated " + machine.AnnotationKeep
	case r.readiness[node.Name] != ready && !*r.ScaleDownUnreadyEnabled:
		return "it is not ready, and --scale-down-unready-enabled is off"
	case r.spare[g] <= 0:
		return fmt.Sprintf("group %s would be below its minimum of %d", g.ID(), g.MinSize())
	case minimum != "":
		return "the cluster would be below its minimum of " + minimum
	case r.kept[node.Name].obstacle != "":
		return r.kept[node.Name].obstacle
	}
	n := r.cluster.Node(node.Name)
	pods := r.movable(n)
	obstacle = r.blocker(n, r.spent)
	if obstacle == "" {
		obstacle = r.reschedule(n, pods)
	}
	if obstacle != "" {
		r.kept[node.Name] = verdict{obstacle, r.now.Add(r.UnremovableNodeRecheckTimeout)}
		r.before(r.kept[node.Name].until)
		return obstacle
	}
	for _, p := range pods {
		if p.Spec.NodeName == node.Name {
			for _, budget := range r.budgetsOf(p.Pod) {
				r.spent[budget]++
			}
		}
	}
	r.spare[g]--
	r.takeOut(node)
	r.gone = append(r.gone, node)
	return ""
}

func (r *simulation) takeOut(node *corev1.Node) {
	r.remaining = slices.DeleteFunc(r.remaining, func(n *placement.Node) bool { return n.Object.Name == node.Name })
	r.totals.add(node, -1)
}

// reschedule moves all these pods of a node to other nodes, or none: then it names one that fits nowhere.
func (r *simulation) reschedule(n *placement.Node, pods []*placement.Pod) (obstacle string) {
	if len(pods) == 0 {
		return ""
	}
	node := n.Object
	others := slices.DeleteFunc(slices.Clone(r.remaining), func(other *placement.Node) bool { return other == n })
	for _, p := range pods {
		r.cluster.Remove(p.UID)
	}
	// The scheduler will see the node, tainted, while it is drained, and so still spread over its
	// domain. The nodes that go before it are none any more.
	if slices.ContainsFunc(pods, func(p *placement.Pod) bool { return len(p.Spec.TopologySpreadConstraints) > 0 }) {
		for _, earlier := range r.gone {
			r.removeNodes([]*placement.Node{r.cluster.Node(earlier.Name)})
		}
		r.gone = nil
		draining := *node
		draining.Spec.Taints = append(slices.Clip(node.Spec.Taints), corev1.Taint{Key: taintToBeDeleted, Effect: corev1.TaintEffectNoSchedule})
		r.cluster.SetNode(&draining)
	}
	for _, p := range pods {
		if placed := r.place(p, others); placed {
			continue
		}
		r.cluster.SetNode(node)
		for _, back := range pods {
			r.cluster.Add(back, node.Name)
		}
		return fmt.Sprintf("pod %s fits on no other node", kube.KeyOf(p))
	}
	return ""
}
