package whatif

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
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
	profiles  *kube.Cache[*miniplanev1.PodProfile]
	questions []*Question
	// company is how many nodes may be asked about together.
	company int
}

func (s *survey) observe(c *course) play.Look {
	s.tally, s.quotas, s.profiles = newTally(c, s.options, s.report.Questions[0]), kube.CacheOf(c.Caches, kube.ResourceQuotas), kube.CacheOf(c.Caches, kube.PodProfiles)
	return func(ctx context.Context, m play.Moment) (bool, error) {
		if m.At < s.options.begin() {
			return false, nil
		}
		s.update()
		s.findRoleServices()
		standings := s.now
		if len(standings) == 0 {
			return false, fmt.Errorf("%s has no workload to ask about: it needs pods that are meant to keep running, or what makes them", s.options.Path)
		}
		if s.options.Dump.Manifests == nil {
			if changes := s.options.Dump.Changes(s.Pods.List()); changes != nil {
				s.doubt("%s", strings.Join(strings.Fields(changes[0]+strings.Join(changes[1:], ";")), " "))
			}
		} else if !s.options.Dump.HasNodes {
			s.doubt("The manifests have no nodes, so they run on %s of 8 CPUs and 32Gi. Add a NodeGroup like yours, or give --nodes.", phrase.Count(s.Nodes.Len()-1, "node"))
		}
		s.report.Workloads = len(standings)
		s.plan()
		if len(s.questions) == 0 {
			return false, fmt.Errorf("%s has no Ready node to lose, or none with a zone, so there is nothing to ask about a %s", s.options.Path, strings.Join(s.options.Ask, " or a "))
		}
		defer s.answer()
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
		if pods, serving := s.guarded(budget); len(pods) > 0 && len(serving) < int(budget.Status.DesiredHealthy) {
			s.belowBudget(s.WorkloadOf(pods[0]), budget, int(budget.Status.DesiredHealthy), len(serving))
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
