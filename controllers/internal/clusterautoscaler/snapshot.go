package clusterautoscaler

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/api/cloud"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

const annotationPrefix = "cluster-autoscaler.kubernetes.io/"

// history is what is remembered of a group from scan to scan.
type history struct {
	orders
	// sample is the last good node that it had, and residents are the pods that came with that.
	sample    *corev1.Node
	residents []*placement.Pod
	// pausedUntil is when it may lose nodes again, under --scale-down-delay-type-local.
	pausedUntil time.Time
}

// group is a group in one scan.
type group struct {
	cloud.NodeGroup
	*history
	counts nodeCounts
	nodes  []*corev1.Node
	// deleted counts those of its nodes that are no longer in its target.
	deleted int
	// crowdedOut holds the DaemonSets that have found no room on its nodes.
	crowdedOut []types.UID
}

// inputs is what a scan reads.
type inputs struct {
	now        time.Time
	objects    placement.Objects
	nodes      []*corev1.Node
	roster     *roster
	daemonSets []*appsv1.DaemonSet
	// replicasOf finds a workload by its kind, and says how many pods it wants if it has a number.
	replicasOf func(kind string, key kube.Key) (replicas *int32, exists bool)
}

// A snapshot is the cluster in one scan. Simulations change its cluster, and nothing outside it.
type snapshot struct {
	*settings
	inputs
	cluster   *placement.Cluster
	readiness map[string]readiness
	counts    nodeCounts
	groups    []*group
	groupOf   map[string]*group
	pending   []*placement.Pod
	// totals counts what is upcoming too.
	totals limits

	// waiting asks for the very next scan. Without it, next is when time alone can change an outcome.
	waiting bool
	next    time.Time
	// gathering says that pods are pending, and that their like is waited for before anything is done.
	gathering, atNodeLimit bool
	lastRefusal            map[types.UID]string
}

// newSnapshot sorts nodes into the provider's groups, and keeps the histories in step with those.
func newSnapshot(o *settings, in inputs, provider cloud.CloudProvider, histories map[string]*history) *snapshot {
	s := &snapshot{
		settings: o, inputs: in, cluster: in.roster.cluster, totals: o.limitsWith(provider.Limits()),
		readiness: make(map[string]readiness, len(in.nodes)), groupOf: make(map[string]*group, len(in.nodes)), lastRefusal: map[types.UID]string{},
	}
	byID := map[string]*group{}
	for _, g := range provider.NodeGroups() {
		histories[g.ID()] = cmp.Or(histories[g.ID()], &history{})
		byID[g.ID()] = &group{NodeGroup: g, history: histories[g.ID()]}
		s.groups = append(s.groups, byID[g.ID()])
	}
	for id := range histories {
		if byID[id] == nil {
			delete(histories, id)
		}
	}
	s.judgeNodes()
	s.nodes = make([]*corev1.Node, 0, len(in.nodes))
	for _, node := range in.nodes {
		if of := provider.NodeGroupFor(node); of == nil {
			s.addNode(node, nil)
		} else if provider.HasInstance(node) {
			s.addNode(node, byID[of.ID()])
		}
	}
	s.cluster.Reset(s.nodes, in.roster.bound)
	for _, p := range in.roster.unbound {
		s.addUnbound(p)
	}
	for _, g := range s.groups {
		s.takeSample(g)
	}
	return s
}

// before reports whether a moment is yet to come, and if so sees to a scan then.
func (s *snapshot) before(moment time.Time) bool {
	if !s.now.Before(moment) {
		return false
	}
	if s.next.IsZero() || moment.Before(s.next) {
		s.next = moment
	}
	return true
}

func (s *snapshot) addNode(node *corev1.Node, g *group) {
	state := s.readinessOf(node)
	s.nodes = append(s.nodes, node)
	s.readiness[node.Name] = state
	s.counts[state]++
	s.totals.add(node, 1)
	if g != nil {
		s.groupOf[node.Name] = g
		g.nodes = append(g.nodes, node)
		g.counts[state]++
	}
}

func (s *snapshot) addUnbound(p *placement.Pod) {
	const youngest = 2 * time.Second
	unschedulable := func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
	}
	switch {
	case s.cluster.Node(p.Status.NominatedNodeName) != nil:
		s.cluster.Add(p, p.Status.NominatedNodeName)
	case p.DeletionTimestamp != nil || isDaemon(p.Pod) || !slices.ContainsFunc(p.Status.Conditions, unschedulable):
	case !s.before(p.CreationTimestamp.Add(youngest)):
		s.pending = append(s.pending, p)
	}
}

// place charges a pod to the first of the nodes that it fits on, and reports whether there was one.
func (s *snapshot) place(p *placement.Pod, nodes []*placement.Node) bool {
	trial := s.cluster.Try(p)
	at := slices.IndexFunc(nodes, trial.Fits)
	if at >= 0 {
		trial.Place(nodes[at])
	}
	return at >= 0
}

// upcoming reports whether a node has registered, but still counts as on its way.
func (s *snapshot) upcoming(node *corev1.Node) bool {
	return s.readiness[node.Name] == starting && s.groupOf[node.Name] != nil
}

// existing returns the nodes that are not upcoming.
func (s *snapshot) existing() (nodes []*placement.Node) {
	for _, node := range s.nodes {
		if !s.upcoming(node) {
			nodes = append(nodes, s.cluster.Node(node.Name))
		}
	}
	return nodes
}
