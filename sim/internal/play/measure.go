package play

import (
	"cmp"
	"maps"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/sim/internal/scenario"
	"github.com/miniplane/miniplane/sim/internal/view"
)

// A scope is some pods and nodes, with what has been measured of them.
type scope struct {
	scenario.Scope
	measurements
	usage
	// found has the subjects that it has matched so far, and loads the Loads that have selected one of its pods.
	found sets.Set[subject]
	loads sets.Set[kube.Key]
	// autoscalers has, for each that it has matched, why that has yet to work, or "" once it has.
	autoscalers map[string]string
	// cost and timeAtMax are sums since the start.
	cost, timeAtMax float64
}

// A subject is what a measure needs in order to say anything, in words that follow "no".
type subject string

const (
	somePod        subject = "pod"
	someNode       subject = "node"
	somePrice      subject = "node whose group has a pricePerHour"
	someWorkload   subject = "workload that asks for replicas"
	someLoad       subject = "Load that asks for CPU"
	someRequest    subject = "running pod with a CPU request, and a use that a Load, an annotation or a dump tells"
	someAutoscaler subject = "HorizontalPodAutoscaler"
)

// measurements are what the objects say at one moment.
type measurements struct {
	Sample
	terminating, restarts, workloads, unavailable int
	pricePerHour                                  float64
	// unpriced has the group of each node that is free for want of a price.
	unpriced []string
	// atMax names a workload that is at its autoscaler's maximum.
	atMax string
	// oldestPending and unready are pods that can tell why a bound is broken.
	oldestPending, unready *corev1.Pod
}

func newScope(narrowed scenario.Scope) *scope {
	return &scope{Scope: narrowed, found: sets.New[subject](), loads: sets.New[kube.Key](), autoscalers: map[string]string{}}
}

func (s *scope) picks(w view.Workload, set labels.Set) bool {
	return s.Selector.Picks(set) && cmp.Or(s.Namespace, w.Namespace) == w.Namespace && (s.Workload == "" || s.Workload == w.Object())
}

func (s *scope) pendingFor(now time.Time) float64 {
	if s.oldestPending == nil {
		return 0
	}
	return now.Sub(s.oldestPending.CreationTimestamp.Time).Seconds()
}

// pass adds up what was true at the last look, and has held since.
func (s *scope) pass(span time.Duration) {
	s.cost += s.pricePerHour * span.Hours()
	if s.atMax != "" {
		s.timeAtMax += span.Seconds()
	}
}

func (s *scope) count(c *census) {
	s.measurements = measurements{Sample: Sample{Replicas: map[string]int{}, Groups: map[string]int{}}}
	s.countPods(c)
	s.countNodes(c)
	s.countWorkloads(c)
}

func (s *scope) countPods(c *census) {
	var requested placement.Resources
	for i, pod := range c.pods {
		w := c.workloads[i]
		if !s.picks(w, pod.Labels) {
			continue
		}
		s.found.Insert(somePod)
		s.restarts += int(podstate.Restarts(pod))
		if pod.DeletionTimestamp != nil {
			s.terminating++
		}
		if c.Serving(pod) {
			s.ServingPods++
		} else if !podstate.Terminal(pod) {
			s.unready = cmp.Or(s.unready, pod)
		}
		if !podstate.Active(pod) {
			continue
		}
		s.Pods++
		wants := c.requests[i]
		requested.MilliCPU, requested.Memory = requested.MilliCPU+wants.MilliCPU, requested.Memory+wants.Memory
		if podstate.Ready(pod) {
			s.ReadyPods++
			s.Replicas[c.names.of[w]]++
		}
		if pod.Status.Phase == corev1.PodPending {
			s.PendingPods++
			if s.oldestPending == nil || pod.CreationTimestamp.Before(&s.oldestPending.CreationTimestamp) {
				s.oldestPending = pod
			}
		}
	}
	s.CPURequests, s.MemoryRequests = float64(requested.MilliCPU)/1000, float64(requested.Memory)
}

func (s *scope) countNodes(c *census) {
	var capacity placement.Resources
	for _, node := range c.Nodes.List() {
		if !machine.Computes(node) || !s.Selector.Picks(node.Labels) {
			continue
		}
		s.found.Insert(someNode)
		s.Nodes++
		if group, ok := c.Groups.Named(node.Labels[miniplanev1.LabelNodeGroup]); ok {
			s.Groups[group.Name]++
		}
		if price, ok := c.prices[node.UID]; ok {
			s.found.Insert(somePrice)
			s.pricePerHour += price
		} else {
			s.unpriced = append(s.unpriced, cmp.Or(node.Labels[miniplanev1.LabelNodeGroup], node.Name))
		}
		if has := placement.ResourcesOf(node.Status.Allocatable); machine.Ready(node) {
			s.ReadyNodes++
			capacity.MilliCPU, capacity.Memory = capacity.MilliCPU+has.MilliCPU, capacity.Memory+has.Memory
		}
	}
	s.CPUCapacity, s.MemoryCapacity = float64(capacity.MilliCPU)/1000, float64(capacity.Memory)
}

// countWorkloads takes in those whose template is picked.
func (s *scope) countWorkloads(c *census) {
	serving := map[view.Workload]int{}
	for i, pod := range c.pods {
		if c.Serving(pod) {
			serving[c.workloads[i]]++
		}
	}
	for w, wish := range c.wishes {
		if s.picks(w, wish.Labels) {
			s.found.Insert(someWorkload)
			s.workloads++
			s.unavailable += max(wish.Replicas-serving[w], 0)
		}
	}
	for _, hpa := range c.Autoscalers.List() {
		w := view.TargetOf(hpa)
		wish, exists := c.wishes[w]
		if !s.picks(w, wish.Labels) {
			continue
		}
		s.found.Insert(someAutoscaler)
		name := view.ShortName(hpa.Namespace, hpa.Name)
		if why, known := s.autoscalers[name]; !known || why != "" {
			s.autoscalers[name] = whyIdle(hpa)
		}
		if exists && wish.Replicas >= int(hpa.Spec.MaxReplicas) {
			s.atMax = w.String()
		}
	}
}

// whyIdle says why an autoscaler can't work out any replicas, or returns "".
func whyIdle(hpa *autoscalingv2.HorizontalPodAutoscaler) string {
	why := "it was never evaluated"
	for _, c := range hpa.Status.Conditions {
		switch {
		case c.Type == autoscalingv2.ScalingActive && c.Status == corev1.ConditionTrue:
			return ""
		case c.Status == corev1.ConditionFalse && c.Type != autoscalingv2.ScalingLimited:
			why = c.Message
		}
	}
	return why
}

// idleAutoscalers tells of each that has never worked.
func (s *scope) idleAutoscalers() (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(s.autoscalers)) {
		if why := s.autoscalers[name]; why != "" {
			lines = append(lines, "the HorizontalPodAutoscaler "+name+" never worked: "+why)
		}
	}
	return lines
}
