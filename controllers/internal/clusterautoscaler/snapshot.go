package clusterautoscaler

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/api/cloud"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

const (
	firstBackoff  = 5 * time.Minute
	maxBackoff    = 30 * time.Minute
	forgetBackoff = 3 * time.Hour
	// startupTime is how long a new node that takes no pods yet counts as upcoming.
	startupTime = 2 * time.Minute
	// A cluster or a group with more unready nodes than both of these is left alone.
	okUnready, okUnreadyPercent = 3, 45

	annotationPrefix = "cluster-autoscaler.kubernetes.io/"
)

// history is what is remembered of a group from scan to scan.
type history struct {
	// scaledUpAt is when the machines that are missing were asked for.
	scaledUpAt time.Time
	// sample is the last good node that it had.
	sample *corev1.Node

	failure              cloud.Failure
	failed, backoffUntil time.Time
	backoff              time.Duration
}

func (h *history) backOff(now time.Time, failure cloud.Failure) {
	switch {
	case now.Sub(h.failed) > forgetBackoff:
		h.backoff = firstBackoff
	case !now.Before(h.backoffUntil):
		h.backoff = min(2*h.backoff, maxBackoff)
	}
	h.failure = failure
	h.failed = now
	h.backoffUntil = now.Add(h.backoff)
}

// nodeCounts counts nodes by their readiness.
type nodeCounts struct{ ready, starting, unready int }

func (c *nodeCounts) count(node *corev1.Node, now time.Time) {
	startupTainted := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNotReady || strings.HasPrefix(t.Key, "startup-taint."+annotationPrefix)
	})
	switch ready := machine.Ready(node); {
	case ready && !startupTainted:
		c.ready++
	case now.Sub(node.CreationTimestamp.Time) < startupTime:
		c.starting++
	default:
		c.unready++
	}
}

func (c *nodeCounts) healthy() bool {
	return c.unready <= okUnready || 100*c.unready <= okUnreadyPercent*(c.ready+c.starting+c.unready)
}

// group is a group in one scan.
type group struct {
	cloud.NodeGroup
	*history
	nodeCounts
	nodes []*corev1.Node
	// failedInstances counts the machines that will not come, but are still in the target.
	failedInstances int
}

// missing returns the number of machines that are on their way.
func (g *group) missing() int { return max(g.TargetSize()-len(g.nodes)-g.failedInstances, 0) }

// A snapshot is the cluster in one scan. Simulations change its cluster, and nothing outside it.
type snapshot struct {
	*settings
	nodeCounts
	now        time.Time
	objects    placement.Objects
	cluster    *placement.Cluster
	nodes      []*corev1.Node
	groups     []*group
	groupOf    map[string]*group
	pending    []*placement.Pod
	daemonSets []*appsv1.DaemonSet
	// bounds joins the limits of the flags and the provider, and size is the cluster's with what is upcoming.
	bounds cloud.Limits
	size   size

	// waiting says that time alone can change the next scan's outcome.
	waiting, atNodeLimit bool
	lastRefusal          map[types.UID]string
}

type size struct{ nodes, cores, memory int64 }

func (s *size) add(node *corev1.Node, times int64) {
	s.nodes += times
	s.cores += times * node.Status.Capacity.Cpu().Value()
	s.memory += times * node.Status.Capacity.Memory().Value()
}

func (a *autoscaler) snapshot(groups []cloud.NodeGroup) *snapshot {
	s := &snapshot{
		settings: &a.settings, now: a.r.Clock.Now(), objects: a.objects, cluster: placement.NewCluster(a.objects, placement.Options{}),
		groupOf: map[string]*group{}, daemonSets: a.daemonSets.List(), bounds: tighter(a.limits, a.provider.Limits()), lastRefusal: map[types.UID]string{},
	}
	byID := map[string]*group{}
	histories := map[string]*history{}
	for _, g := range groups {
		histories[g.ID()] = cmp.Or(a.histories[g.ID()], &history{})
		byID[g.ID()] = &group{NodeGroup: g, history: histories[g.ID()]}
		s.groups = append(s.groups, byID[g.ID()])
	}
	a.histories = histories
	for _, node := range a.nodes.List() {
		var g *group
		if of := a.provider.NodeGroupFor(node); of != nil {
			g = byID[of.ID()]
			if !a.provider.HasInstance(node) {
				continue
			}
		}
		s.addNode(node, g)
	}

	prepared := make(map[*corev1.Pod]*placement.Pod, len(a.prepared))
	for _, pod := range a.pods.List() {
		prepared[pod] = a.prepared[pod]
		if prepared[pod] == nil {
			prepared[pod] = placement.NewPod(pod)
		}
		s.addPod(prepared[pod])
	}
	a.prepared = prepared
	return s
}

func tighter(a, b cloud.Limits) cloud.Limits {
	lower := func(x, y int64) int64 { return min(cmp.Or(x, y), cmp.Or(y, x)) }
	return cloud.Limits{
		MinCores: max(a.MinCores, b.MinCores), MaxCores: lower(a.MaxCores, b.MaxCores),
		MinMemory: max(a.MinMemory, b.MinMemory), MaxMemory: lower(a.MaxMemory, b.MaxMemory),
	}
}

func (s *snapshot) addNode(node *corev1.Node, g *group) {
	s.nodes = append(s.nodes, node)
	s.cluster.SetNode(node)
	s.count(node, s.now)
	s.size.add(node, 1)
	if g == nil {
		return
	}
	s.groupOf[node.Name] = g
	g.nodes = append(g.nodes, node)
	g.count(node, s.now)
	if machine.Ready(node) && !node.Spec.Unschedulable && s.now.Sub(node.CreationTimestamp.Time) >= time.Minute {
		g.sample = node
	}
}

func (s *snapshot) addPod(p *placement.Pod) {
	const youngest = 2 * time.Second
	switch node := cmp.Or(p.Spec.NodeName, p.Status.NominatedNodeName); {
	case podstate.Terminal(p.Pod) || int(p.Priority) < s.ExpendablePodsPriorityCutoff:
	case node != "":
		s.cluster.Add(p, node)
	case p.DeletionTimestamp != nil || belongsToNode(p.Pod) || !slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
	}):
	case s.now.Sub(p.CreationTimestamp.Time) < max(youngest, s.NewPodScaleUpDelay):
		s.waiting = true
	default:
		s.pending = append(s.pending, p)
	}
}

// belongsToNode reports whether a pod is a daemon or mirror pod, and so comes and goes with it.
func belongsToNode(p *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(p)
	return owner != nil && owner.Kind == kube.DaemonSets.Name || p.Annotations[corev1.MirrorPodAnnotationKey] != ""
}

// template returns the node that a group would get after that many others, or nil.
func (g *group) template(after int) *corev1.Node {
	node := g.Template(after)
	if node == nil && g.sample == nil {
		return nil
	}
	node = cmp.Or(node, g.sample).DeepCopy()
	node.Name = "template-" + strconv.Itoa(after) + "-of-" + g.ID()
	metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelHostname, node.Name)
	node.Spec.Unschedulable = false
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == taintCandidate || t.Key == taintToBeDeleted || strings.HasPrefix(t.Key, "node.kubernetes.io/") ||
			strings.HasPrefix(t.Key, "startup-taint."+annotationPrefix) || strings.HasPrefix(t.Key, "status-taint."+annotationPrefix)
	})
	return node
}

// addTemplate puts a template in the cluster, with the DaemonSets' pods that would run on it.
func (s *snapshot) addTemplate(template *corev1.Node) *placement.Node {
	s.cluster.SetNode(template)
	for _, set := range s.daemonSets {
		pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
		pod.Namespace = set.Namespace
		pod.UID = set.UID + types.UID(template.Name)
		if placement.Selects(pod, template) && placement.Tolerates(pod, template, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute) {
			s.cluster.Add(placement.NewPod(pod), template.Name)
		}
	}
	return s.cluster.Node(template.Name)
}

// removeTemplates takes templates out again, with all that was put on them.
func (s *snapshot) removeTemplates(nodes []*placement.Node) {
	for _, n := range nodes {
		for len(n.Pods) > 0 {
			s.cluster.Remove(n.Pods[len(n.Pods)-1].UID)
		}
		s.cluster.RemoveNode(n.Object.Name)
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

func (s *snapshot) existing() []*placement.Node {
	nodes := make([]*placement.Node, len(s.nodes))
	for i, node := range s.nodes {
		nodes[i] = s.cluster.Node(node.Name)
	}
	return nodes
}
