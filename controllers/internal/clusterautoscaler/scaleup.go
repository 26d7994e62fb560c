package clusterautoscaler

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/placement"
)

// gpuPodWait is how long the pods of a GPU job are given to gather, since their nodes are dear.
const gpuPodWait = 30 * time.Second

// An option is a way to grow: so many nodes of a group would take these pods.
type option struct {
	group    *group
	template *corev1.Node
	nodes    int
	pods     []*placement.Pod
	// similar holds the groups that share the nodes with it.
	similar []*group
}

// stillPending places the pending pods on the nodes that there are or will be, and returns the rest.
func (s *snapshot) stillPending() (rest []*placement.Pod) {
	nodes := s.existing()
	for _, g := range s.groups {
		nodes = append(nodes, s.addUpcoming(g)...)
	}
	// Large pods go first, as they did in the estimate that asked for the upcoming nodes.
	slices.SortStableFunc(s.pending, func(a, b *placement.Pod) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(b.Requests.MilliCPU, a.Requests.MilliCPU), cmp.Compare(b.Requests.Memory, a.Requests.Memory))
	})
	for _, p := range s.pending {
		if placed := s.place(p, nodes); !placed && !s.before(p.CreationTimestamp.Add(s.delayOf(p))) {
			rest = append(rest, p)
		}
	}
	var oldest time.Time
	for _, p := range rest {
		wantsGPUs := slices.ContainsFunc(gpuResources[:], func(name corev1.ResourceName) bool { return p.Requests.Get(name) > 0 })
		if wantsGPUs && (oldest.IsZero() || p.CreationTimestamp.Time.Before(oldest)) {
			oldest = p.CreationTimestamp.Time
		}
	}
	s.gathering = s.before(oldest.Add(gpuPodWait))
	if s.gathering {
		return nil
	}
	return rest
}

// delayOf returns how old a pod must be to cause a scale-up. Its annotation can only raise that.
func (s *settings) delayOf(p *placement.Pod) time.Duration {
	own, _ := time.ParseDuration(p.Annotations[annotationPrefix+"pod-scale-up-delay"]) // upstream passes over a bad one too
	return max(own, s.NewPodScaleUpDelay)
}

// barred says why a group may not grow whatever its size, if that is so.
func (s *snapshot) barred(g *group) string {
	switch {
	case !s.healthy(g) || s.template(g, 0) == nil:
		return "not ready for scale-up"
	case s.before(g.backoffUntil):
		return "in backoff after failed scale-up"
	}
	return ""
}

// headroom returns the number of nodes that a group may grow by with similar ones, and what limits it.
func (s *snapshot) headroom(g *group, similar []*group) (room int, limit string) {
	if why := s.barred(g); why != "" {
		return 0, why
	}
	room, limit = g.MaxSize()-g.TargetSize(), "max node group size reached"
	if room <= 0 {
		return 0, limit
	}
	for _, other := range similar {
		room += max(other.MaxSize()-other.TargetSize(), 0)
	}
	room = min(room, s.MaxNodesPerScaleUp)
	if inCluster, why := s.totals.room(s.template(g, 0)); inCluster < room {
		return inCluster, why
	}
	return room, limit
}

// toMinimum returns the option that takes the first group that is below its minimum up to it.
func (s *snapshot) toMinimum() (option, bool) {
	for _, g := range s.groups {
		if short := g.MinSize() - g.TargetSize(); short > 0 {
			if room, _ := s.headroom(g, nil); room > 0 {
				return option{group: g, nodes: min(short, room)}, true
			}
		}
	}
	return option{}, false
}

// options returns each group's offer for the pods, and for each pod that none helps, why not.
func (s *snapshot) options(pods []*placement.Pod) (options []option, refusals map[*placement.Pod]placement.Reasons) {
	if len(pods) == 0 {
		return nil, nil
	}
	s.atNodeLimit = s.totals.nodes().used >= s.totals.nodes().most
	refusals = map[*placement.Pod]placement.Reasons{}
	for _, p := range pods {
		refusals[p] = placement.Reasons{}
	}
	exemplarOf := exemplars(pods)
	var likenesses map[*group]likeness
	if s.BalanceSimilarNodeGroups {
		likenesses = s.likenesses(exemplarOf)
	}
	for _, g := range s.groups {
		o := s.estimate(option{group: g, similar: s.similarTo(g, likenesses)}, pods, exemplarOf, func(p *placement.Pod, reasons ...string) {
			for _, reason := range reasons {
				refusals[p][reason]++
			}
		})
		if o.nodes > 0 {
			options = append(options, o)
		}
	}
	// A pod that an estimate had no room left for may have its turn in the next scan.
	maps.DeleteFunc(refusals, func(_ *placement.Pod, why placement.Reasons) bool { return len(options) > 0 && len(why) == 0 })
	for _, o := range options {
		for _, p := range o.pods {
			delete(refusals, p)
		}
	}
	return options, refusals
}

// estimate packs pods onto new nodes of a group, largest first.
func (s *snapshot) estimate(o option, pods []*placement.Pod, exemplarOf map[*placement.Pod]*placement.Pod, refuse func(*placement.Pod, ...string)) option {
	g := o.group
	o.template = s.template(g, g.missing())
	room, limit := s.headroom(g, o.similar)
	if room == 0 {
		for _, p := range pods {
			refuse(p, limit)
		}
		return o
	}
	has := placement.ResourcesOf(o.template.Status.Allocatable)
	share := func(p *placement.Pod) float64 {
		return float64(p.Requests.MilliCPU)/float64(max(has.MilliCPU, 1)) + float64(p.Requests.Memory)/float64(max(has.Memory, 1))
	}
	var fresh []*placement.Node
	misfits := map[*placement.Pod][]string{} // by exemplar
	for _, p := range slices.SortedStableFunc(slices.Values(pods), func(a, b *placement.Pod) int { return cmp.Compare(share(b), share(a)) }) {
		why, misfit := misfits[exemplarOf[p]]
		if !misfit {
			if placed := s.place(p, fresh); !placed {
				var more []*placement.Node
				more, why = s.extend(g, p, len(fresh), room)
				fresh = append(fresh, more...)
				misfit = more == nil
			}
		}
		if misfit {
			misfits[exemplarOf[p]] = why
			refuse(p, why...)
		} else {
			o.pods = append(o.pods, p)
		}
	}
	o.nodes = len(fresh)
	s.removeNodes(fresh)
	return o
}

// extend adds a group's next node and puts a pod on it. If the group takes zones in turn, it goes on
// to the first in which the pod fits. If that fails it adds nothing, and says why.
func (s *snapshot) extend(g *group, p *placement.Pod, have, room int) (added []*placement.Node, why []string) {
	var zones []string
	for have+len(added) < room {
		template := s.template(g, g.missing()+have+len(added))
		zone := template.Labels[corev1.LabelTopologyZone]
		if slices.Contains(zones, zone) {
			break
		}
		n := s.addTemplate(g, template)
		zones = append(zones, zone)
		added = append(added, n)
		trial := s.cluster.Try(p)
		why = trial.Why(n)
		if why == nil {
			trial.Place(n)
			return added, nil
		}
	}
	s.removeNodes(added)
	return nil, why
}
