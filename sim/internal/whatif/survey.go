package whatif

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
	"github.com/miniplane/miniplane/sim/internal/play"
	"github.com/miniplane/miniplane/sim/internal/view"
)

// A survey looks at the cluster as it stands: for what is wrong already, for its headroom, and for the questions to ask.
type survey struct {
	*tally
	report    *Report
	options   *Options
	quotas    *kube.Cache[*corev1.ResourceQuota]
	questions []*Question
}

func (s *survey) observe(t *tally) play.Look {
	s.tally, s.quotas = t, kube.CacheOf(t.Caches, kube.ResourceQuotas)
	return func(ctx context.Context, m play.Moment) (bool, error) {
		if m.At < s.options.begin() {
			return false, nil
		}
		standings := s.standings()
		if len(standings) == 0 {
			return false, fmt.Errorf("%s has no workload to ask about: it needs pods that are meant to keep running, or what makes them", s.options.Path)
		}
		if s.options.Dump.Manifests == nil {
			s.report.Account = slices.Concat(s.report.Account, s.options.Dump.Changes(s.Pods.List()))
		} else if !s.options.Dump.HasNodes {
			s.doubt("The manifests have no nodes, so they run on %s of 8 CPUs and 32Gi. Add a NodeGroup like yours, or give --nodes.", phrase.Count(s.Nodes.Len()-1, "node"))
		}
		s.report.Workloads = len(standings)
		s.plan()
		s.measureHeadroom(standings)
		s.findSpareNodes()
		return true, s.findTroubles(ctx, standings)
	}
}

func (s *survey) doubt(format string, args ...any) {
	s.report.Doubts = append(s.report.Doubts, fmt.Sprintf(format, args...))
}

func (s *survey) findTroubles(ctx context.Context, standings map[view.Workload]*standing) error {
	cluster := s.placement()
	for w, standing := range standings {
		if len(standing.serving) == 0 && !standing.mayEnd {
			s.find(findingKey{workload: w, effect: Down})
		}
		if len(standing.waiting) > 0 && lacksRoom(cluster, standing.waiting[0]) {
			s.find(findingKey{workload: w, effect: NoRoom}).Pods = namesOf(standing.waiting)
		}
	}
	for _, budget := range s.budgets.List() {
		if pods, serving := s.guarded(budget); len(pods) > 0 && serving < int(budget.Status.DesiredHealthy) {
			s.belowBudget(s.WorkloadOf(pods[0]), budget, int(budget.Status.DesiredHealthy), serving)
		}
	}
	for key, f := range s.found {
		var err error
		f.Lasting = true
		if key.effect == BelowBudget {
			f.Causes, err = explain(ctx, s.tally, kube.PodDisruptionBudgets, f.Namespace, f.Budget)
		} else {
			f.Causes, err = s.explain(ctx, f.Workload, standings[f.Workload])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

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
	zones, alike := map[string]int{}, map[string]*Question{}
	var ofNodes []*Question
	for _, node := range nodes {
		zones[node.Labels[corev1.LabelTopologyZone]]++
		if key := s.likeness(node); alike[key] != nil {
			alike[key].Alike = append(alike[key].Alike, node.Name)
		} else {
			alike[key] = &Question{Topic: nodeLost, Name: node.Name, When: "node " + node.Name + " is lost", span: outageSpan + provisioning}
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
		span := outageSpan + provisioning + time.Duration(zones[zone])*evictionPace
		s.questions = append(s.questions, &Question{Topic: zoneLost, Name: zone, When: "zone " + zone + " is lost", span: span})
	}
	drain := &Question{Topic: drained, When: "all nodes are drained in turn", patience: drainPatience + provisioning, span: untilItEnds}
	s.questions = slices.DeleteFunc(append(append(s.questions, ofNodes...), drain), func(q *Question) bool { return !slices.Contains(s.options.Ask, q.Topic) })
	s.report.Nodes, s.report.Zones = len(nodes), len(zones)
}

// likeness is the same for nodes whose loss would have the same effects.
func (s *survey) likeness(node *corev1.Node) string {
	var workloads []string
	for _, pod := range s.Pods.By(kube.PodsByNode, node.Name) {
		if podstate.Active(pod) {
			workloads = append(workloads, fmt.Sprint(s.WorkloadOf(pod), s.Serving(pod)))
		}
	}
	slices.Sort(workloads)
	own := maps.Clone(node.Labels)
	maps.DeleteFunc(own, func(_, value string) bool { return value == node.Name || value == node.Labels[corev1.LabelHostname] })
	has := placement.ResourcesOf(node.Status.Allocatable)
	return fmt.Sprint(own, node.Spec.Taints, node.Spec.Unschedulable, has.MilliCPU, has.Memory>>30, workloads)
}
