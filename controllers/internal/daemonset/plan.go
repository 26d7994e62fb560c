package daemonset

import (
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/miniplane/miniplane/internal/model/podstate"
)

// step is what a DaemonSet needs done, and its status before that.
type step struct {
	podstate.Availability
	create []string // names of nodes
	remove []*corev1.Pod
	failed []*corev1.Pod // to be removed once their back-off is over
	status appsv1.DaemonSetStatus
}

// daemon is a node that may have the set's pod, with its one pod of each age, if any.
type daemon struct {
	node         string
	fit          fit
	old, current *corev1.Pod
}

func plan(set *appsv1.DaemonSet, hash string, nodes []*corev1.Node, pods []*corev1.Pod, now time.Time) *step {
	s := &step{
		Availability: podstate.Availability{Now: now, MinReadySeconds: set.Spec.MinReadySeconds},
		status:       appsv1.DaemonSetStatus{ObservedGeneration: set.Generation, Conditions: set.Status.Conditions},
	}
	byNode := map[string][]*corev1.Pod{}
	for _, pod := range slices.SortedStableFunc(slices.Values(pods), func(a, b *corev1.Pod) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	}) {
		byNode[nodeOf(pod)] = append(byNode[nodeOf(pod)], pod)
	}
	update := set.Spec.UpdateStrategy.RollingUpdate
	rolling := set.Spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType && update != nil
	surging := rolling && scaled(update.MaxSurge, 100) > 0

	var daemons []daemon
	model := prototype(set)
	for _, node := range nodes {
		d, onNode := daemon{node: node.Name, fit: fitOf(model, node)}, byNode[node.Name]
		delete(byNode, node.Name)
		s.count(d.fit, onNode, hash)
		s.tidy(&d, onNode, hash, surging)
		if d.fit == fits || d.fit == mayStay && len(onNode) > 0 {
			daemons = append(daemons, d)
		}
	}
	// A pod that is bound to a node which is gone is left to pod garbage collection.
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		s.remove = append(s.remove, slices.DeleteFunc(byNode[node], func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" || podstate.Terminating(pod) })...)
	}

	if desired := int(s.status.DesiredNumberScheduled); surging {
		s.surge(daemons, max(scaled(update.MaxSurge, desired), 1))
	} else if rolling {
		s.replace(daemons, max(scaled(update.MaxUnavailable, desired), 1))
	}
	return s
}

func scaled(value *intstr.IntOrString, total int) int {
	n, _ := intstr.GetScaledValueFromIntOrPercent(value, total, true) // an absent value is 0
	return n
}

// count adds a node to the status, judged by its oldest pod.
func (s *step) count(fit fit, pods []*corev1.Pod, hash string) {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return podstate.Terminal(pod) && podstate.Terminating(pod) })
	if fit != fits {
		s.status.NumberMisscheduled += int32(min(len(pods), 1))
		return
	}
	s.status.DesiredNumberScheduled++
	if len(pods) > 0 {
		s.status.CurrentNumberScheduled++
		if pods[0].Labels[hashLabel] == hash {
			s.status.UpdatedNumberScheduled++
		}
		if podstate.Ready(pods[0]) {
			s.status.NumberReady++
		}
		if s.Available(pods[0]) {
			s.status.NumberAvailable++
		}
	}
	s.status.NumberUnavailable = s.status.DesiredNumberScheduled - s.status.NumberAvailable
}

// tidy gives a node its pod if it lacks one, and removes those that it should not have.
func (s *step) tidy(d *daemon, pods []*corev1.Pod, hash string, surging bool) {
	if d.fit == fits && len(pods) == 0 {
		s.create = append(s.create, d.node)
	}
	for _, pod := range pods {
		slot := &d.old
		if pod.Labels[hashLabel] == hash {
			slot = &d.current
		}
		switch {
		case podstate.Terminating(pod):
		case d.fit != unfit && pod.Status.Phase == corev1.PodFailed:
			s.failed = append(s.failed, pod)
		case d.fit == unfit, podstate.Terminal(pod), *slot != nil, !surging && (d.old != nil || d.current != nil):
			s.remove = append(s.remove, pod)
		default:
			*slot = pod
		}
	}
}

// replace deletes old pods while few enough nodes are without an available one.
func (s *step) replace(daemons []daemon, budget int) {
	var candidates []*corev1.Pod
	for _, d := range daemons {
		switch {
		case d.old != nil && s.Available(d.old):
			candidates = append(candidates, d.old)
		case d.old != nil:
			s.remove = append(s.remove, d.old)
			budget--
		case d.current == nil || !s.Available(d.current):
			budget--
		}
	}
	s.remove = append(s.remove, candidates[:min(max(budget, 0), len(candidates))]...)
}

// surge starts new pods beside old ones, and deletes each old one once it is no longer needed.
func (s *step) surge(daemons []daemon, budget int) {
	var candidates []string
	for _, d := range daemons {
		switch {
		case d.old == nil:
		case d.current != nil && (s.Available(d.current) || !podstate.Ready(d.old)):
			s.remove = append(s.remove, d.old)
		case d.current != nil:
			budget--
		case d.fit != fits:
		case s.Available(d.old):
			candidates = append(candidates, d.node)
		default:
			s.create = append(s.create, d.node)
		}
	}
	s.create = append(s.create, candidates[:min(max(budget, 0), len(candidates))]...)
}
