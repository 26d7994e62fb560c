package daemonset

import (
	"cmp"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/miniplane/miniplane/controllers/internal/podcontrol"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/clock"
)

// state is what plan goes by.
type state struct {
	set *appsv1.DaemonSet
	// hash is that of the set's template, and collisions the count that it was made with.
	hash       string
	collisions int32
	nodes      []*corev1.Node
	pods       []*corev1.Pod
	backoffs   backoffs
}

// work is what a DaemonSet needs done.
type work struct {
	create, remove []*corev1.Pod
	// removeFailed holds the failed pods whose back-off is over. Each gets a Warning.
	removeFailed []*corev1.Pod
	// backoffs is to be kept for the next plan.
	backoffs backoffs
	// status describes the pods as they are before the work.
	status appsv1.DaemonSetStatus
	// again is the time until a pod becomes available or a back-off ends; zero if neither is ahead.
	again time.Duration
}

// planner holds what the steps of one plan share.
type planner struct {
	podstate.Availability
	work
	hash     string
	createOn []string // names of nodes
	failed   []*corev1.Pod
}

// nodePods is a node that may have the set's pod, with its pod of an old template and that of the
// current one. Either may be nil.
type nodePods struct {
	node         string
	fit          fit
	old, current *corev1.Pod
}

// plan gives each node the pod that it should have, and takes a rolling update one step on. It does
// no I/O, and leaves its input as it is.
func plan(s state, now time.Time) work {
	set := s.set
	p := &planner{Availability: podstate.Availability{Now: now, MinReadySeconds: set.Spec.MinReadySeconds}, hash: s.hash}
	p.status = appsv1.DaemonSetStatus{ObservedGeneration: set.Generation, Conditions: set.Status.Conditions}
	if s.collisions > 0 {
		p.status.CollisionCount = new(s.collisions)
	}
	update := set.Spec.UpdateStrategy.RollingUpdate
	rolling := set.Spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType && update != nil
	surging := rolling && scaled(update.MaxSurge, 100) > 0

	var eligible []nodePods
	byNode := podsByNode(s.pods)
	anyNodePod := prototype(set)
	for _, node := range s.nodes {
		n := nodePods{node: node.Name, fit: fitOf(anyNodePod, node)}
		pods := byNode[node.Name]
		delete(byNode, node.Name)
		p.count(n.fit, pods)
		p.syncNode(&n, pods, surging)
		if n.fit == fits || n.fit == mayStay && len(pods) > 0 {
			eligible = append(eligible, n)
		}
	}
	// The nodes that are left are gone. A pod that is bound to one is left to pod garbage collection.
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		for _, pod := range byNode[node] {
			if pod.Spec.NodeName == "" && !podstate.Terminating(pod) {
				p.remove = append(p.remove, pod)
			}
		}
	}

	if desired := int(p.status.DesiredNumberScheduled); surging {
		p.surge(eligible, max(scaled(update.MaxSurge, desired), 1))
	} else if rolling {
		p.replace(eligible, max(scaled(update.MaxUnavailable, desired), 1))
	}

	for _, node := range p.createOn[:min(len(p.createOn), podcontrol.Burst)] {
		p.create = append(p.create, podFor(set, s.hash, node))
	}
	p.removeFailed, p.backoffs, p.again = s.backoffs.due(p.failed, now)
	p.again = clock.Sooner(p.again, p.Recheck)
	return p.work
}

// podsByNode groups pods by the node that they are on or meant for, oldest first. It leaves out
// those that are deleted and have ended: they use nothing, and only a finalizer keeps them.
func podsByNode(pods []*corev1.Pod) map[string][]*corev1.Pod {
	byAge := func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }
	byNode := map[string][]*corev1.Pod{}
	for _, pod := range slices.SortedStableFunc(slices.Values(pods), byAge) {
		if podstate.Terminal(pod) && podstate.Terminating(pod) {
			continue
		}
		node := nodeOf(pod)
		byNode[node] = append(byNode[node], pod)
	}
	return byNode
}

func scaled(value *intstr.IntOrString, total int) int {
	n, _ := intstr.GetScaledValueFromIntOrPercent(value, total, true) // an absent value is 0
	return n
}

// count adds a node to the status, judged by its oldest pod.
func (p *planner) count(fit fit, pods []*corev1.Pod) {
	if fit != fits {
		p.status.NumberMisscheduled += int32(min(len(pods), 1))
		return
	}
	p.status.DesiredNumberScheduled++
	if len(pods) > 0 {
		p.status.CurrentNumberScheduled++
		if pods[0].Labels[hashLabel] == p.hash {
			p.status.UpdatedNumberScheduled++
		}
		if podstate.Ready(pods[0]) {
			p.status.NumberReady++
		}
		if p.Available(pods[0]) {
			p.status.NumberAvailable++
		}
	}
	p.status.NumberUnavailable = p.status.DesiredNumberScheduled - p.status.NumberAvailable
}

// syncNode gives a node its pod if it lacks one, and removes those that it should not have.
func (p *planner) syncNode(n *nodePods, pods []*corev1.Pod, surging bool) {
	if n.fit == fits && len(pods) == 0 {
		p.createOn = append(p.createOn, n.node)
	}
	for _, pod := range pods {
		slot := &n.old
		if pod.Labels[hashLabel] == p.hash {
			slot = &n.current
		}
		switch {
		case podstate.Terminating(pod):
		case n.fit != unfit && pod.Status.Phase == corev1.PodFailed:
			p.failed = append(p.failed, pod)
		case n.fit == unfit, podstate.Terminal(pod), *slot != nil, !surging && (n.old != nil || n.current != nil):
			p.remove = append(p.remove, pod)
		default:
			*slot = pod
		}
	}
}

// replace deletes old pods while few enough nodes are without an available one.
func (p *planner) replace(nodes []nodePods, budget int) {
	var candidates []*corev1.Pod
	for _, n := range nodes {
		switch {
		case n.old != nil && p.Available(n.old):
			candidates = append(candidates, n.old)
		case n.old != nil:
			p.remove = append(p.remove, n.old)
			budget--
		case n.current == nil || !p.Available(n.current):
			budget--
		}
	}
	p.remove = append(p.remove, candidates[:min(max(budget, 0), len(candidates))]...)
}

// surge starts new pods beside old ones, and deletes each old one once it is no longer needed.
func (p *planner) surge(nodes []nodePods, budget int) {
	var candidates []string
	// No new pod will come for these. They go as long as the set has enough available without them.
	var stranded []*corev1.Pod
	spare := -int(p.status.DesiredNumberScheduled)
	for _, n := range nodes {
		if pod := cmp.Or(n.old, n.current); pod != nil && p.Available(pod) {
			spare++
		}
		switch {
		case n.old == nil:
		case n.current != nil && (p.Available(n.current) || !podstate.Ready(n.old)):
			p.remove = append(p.remove, n.old)
		case n.current != nil:
			budget--
		case n.fit != fits && p.Available(n.old):
			stranded = append(stranded, n.old)
		case n.fit != fits:
			p.remove = append(p.remove, n.old)
		case p.Available(n.old):
			candidates = append(candidates, n.node)
		default:
			p.createOn = append(p.createOn, n.node)
		}
	}
	p.remove = append(p.remove, stranded[:min(max(spare, 0), len(stranded))]...)
	p.createOn = append(p.createOn, candidates[:min(max(budget, 0), len(candidates))]...)
}
