package whatif

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
	"github.com/miniplane/miniplane/sim/internal/view"
)

const (
	// outageSpan gives a lost node's pods their five minutes of toleration, and then time to come back.
	outageSpan = 15 * time.Minute
	// evictionPace is how often the node controller begins to evict from a further node of a zone.
	evictionPace = 10 * time.Second
	// drainPatience is how long a drain waits on a node where nothing moves.
	drainPatience = 5 * time.Minute
	untilItEnds   = 365 * 24 * time.Hour
)

func (s *survey) plan() {
	nodes := slices.DeleteFunc(s.Nodes.List(), func(node *corev1.Node) bool {
		return !machine.Ready(node) || !machine.Computes(node) && s.Pods.Count(kube.PodsByNode, node.Name) == 0
	})
	var provisioning time.Duration
	for _, group := range s.Groups.List() {
		if group.Spec.Autoscaling != nil {
			// The autoscaler waits a quarter of an hour for a node that it has ordered in the lost zone.
			provisioning = max(provisioning, outageSpan+2*group.Spec.ProvisioningTime.Duration)
		}
	}
	longer := provisioning + s.slowestStart()
	zones, alike := map[string]int{}, map[string]*Question{}
	var ofNodes []*Question
	for _, node := range nodes {
		zones[node.Labels[corev1.LabelTopologyZone]]++
		if key := s.likeness(node); alike[key] != nil {
			alike[key].Alike = append(alike[key].Alike, node.Name)
		} else {
			alike[key] = &Question{Topic: nodeLost, Name: node.Name, When: "node " + node.Name + " is lost", span: outageSpan + longer, zone: node.Labels[corev1.LabelTopologyZone]}
			ofNodes = append(ofNodes, alike[key])
		}
	}
	if unplaced := zones[""]; unplaced > 0 {
		s.doubt("No label tells the zone of %s, so no zone's loss includes them.", phrase.Count(unplaced, "node"))
		delete(zones, "")
	}
	if s.options.Dump.Manifests == nil && slices.ContainsFunc(nodes, machine.HasControlRole) {
		s.doubt("The control plane goes on working here even when its nodes are lost.")
	}
	for _, zone := range slices.Sorted(maps.Keys(zones)) {
		span := outageSpan + longer + time.Duration(zones[zone])*evictionPace
		s.questions = append(s.questions, &Question{Topic: zoneLost, Name: zone, When: "zone " + zone + " is lost", span: span})
	}
	drain := &Question{Topic: drained, When: "all nodes are drained in turn", patience: drainPatience + longer, span: untilItEnds}
	s.questions = slices.DeleteFunc(append(append(s.questions, ofNodes...), drain), func(q *Question) bool { return !slices.Contains(s.options.Ask, q.Topic) })
	s.report.Nodes, s.report.Zones, s.company = len(nodes), len(zones), 1
	if len(ofNodes) > fewQuestions && !s.options.OneByOne && slices.Contains(s.options.Ask, nodeLost) {
		cluster := s.placement()
		s.company = companySize(cluster, nodes)
		s.markLoners(cluster, ofNodes)
	}
}

func (s *survey) rolesOf(pod *corev1.Pod) []string {
	return slices.DeleteFunc(namesOf(s.servicesOf(pod.Namespace, pod.Labels)), func(name string) bool {
		return s.roles[view.Workload{Namespace: pod.Namespace, Kind: service, Name: name}] == nil
	})
}

// slowestStart returns the longest that a pod is known to take from its node to being available. It also notes
// whether any runs its command.
func (s *survey) slowestStart() (slowest time.Duration) {
	profiles := behaviour.NewCatalog(s.profiles.List())
	for _, pod := range s.Pods.List() {
		var takes time.Duration
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			told := behaviour.Resolve(profiles.For(pod), pod, &container)
			s.options.networked = s.options.networked || !told.IgnoreCommand
			takes += told.StartAfter + told.ReadyAfter
			for _, probe := range []*corev1.Probe{container.StartupProbe, container.ReadinessProbe} {
				takes += time.Duration(ptr.Deref(probe, corev1.Probe{}).InitialDelaySeconds) * time.Second
			}
		}
		slowest = max(slowest, takes)
	}
	return min(slowest, 24*time.Hour).Truncate(time.Minute)
}

// likeness is the same for nodes whose loss would have the same effects.
func (s *survey) likeness(node *corev1.Node) string {
	var workloads []string
	for _, pod := range s.Pods.By(kube.PodsByNode, node.Name) {
		if podstate.Active(pod) {
			workloads = append(workloads, fmt.Sprint(s.WorkloadOf(pod), s.Serving(pod), namesOf(s.budgetsOf(pod)), s.rolesOf(pod)))
		}
	}
	slices.Sort(workloads)
	own := maps.Clone(node.Labels)
	maps.DeleteFunc(own, func(_, value string) bool { return value == node.Name || value == node.Labels[corev1.LabelHostname] })
	has := placement.ResourcesOf(node.Status.Allocatable)
	return fmt.Sprint(own, node.Spec.Taints, node.Spec.Unschedulable, has.MilliCPU, has.Memory>>30, workloads)
}
