package clusterautoscaler

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/placement"
)

// An option is a way to grow: so many nodes of a group would take these pods.
type option struct {
	group    *group
	template *corev1.Node
	nodes    int
	pods     []*placement.Pod
}

// stillPending places the pending pods on the nodes that there are or will be, and returns the rest.
func (s *snapshot) stillPending() (rest []*placement.Pod) {
	nodes := s.existing()
	for _, g := range s.groups {
		for i := range g.missing() + g.starting {
			template := g.template(i)
			if template == nil {
				break
			}
			if i < g.missing() {
				s.size.add(template, 1)
			}
			template.Name += "-upcoming"
			if len(s.pending) > 0 {
				template.Labels[corev1.LabelHostname] = template.Name
				nodes = append(nodes, s.addTemplate(template))
			}
		}
	}
	// Large pods go first, as they did in the estimate that asked for the upcoming nodes.
	slices.SortStableFunc(s.pending, func(a, b *placement.Pod) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(b.Requests.MilliCPU, a.Requests.MilliCPU), cmp.Compare(b.Requests.Memory, a.Requests.Memory))
	})
	for _, p := range s.pending {
		if placed := s.place(p, nodes); !placed {
			rest = append(rest, p)
		}
	}
	return rest
}

func (s *snapshot) maxNodes() int64 {
	return int64(min(cmp.Or(s.MaxNodesTotal, miniplanev1.MaxNodes), miniplanev1.MaxNodes))
}

// headroom returns the number of nodes that a group may grow by, and what limits it.
func (s *snapshot) headroom(g *group) (room int, limit string) {
	template := g.template(0)
	switch {
	case s.now.Before(g.backoffUntil):
		return 0, "in backoff after failed scale-up"
	case !g.healthy() || template == nil:
		return 0, "not ready for scale-up"
	}
	room = min(g.MaxSize()-g.TargetSize(), s.MaxNodesPerScaleUp)
	limit = "max node group size reached"
	var one size
	one.add(template, 1)
	for _, bound := range []struct {
		most, used, each int64
		name             string
	}{
		{s.maxNodes(), s.size.nodes, 1, "max total nodes in cluster reached"},
		{s.bounds.MaxCores, s.size.cores, one.cores, "max cluster cpu limit reached"},
		{s.bounds.MaxMemory, s.size.memory, one.memory, "max cluster memory limit reached"},
	} {
		if fit := int((bound.most - bound.used) / max(bound.each, 1)); bound.most > 0 && fit < room {
			room, limit = fit, bound.name
		}
	}
	return max(room, 0), limit
}

// options returns each group's offer for the pods, and for each pod that none helps, why not.
func (s *snapshot) options(pods []*placement.Pod) (options []option, refusals map[*placement.Pod]placement.Reasons) {
	if len(pods) == 0 {
		return nil, nil
	}
	s.atNodeLimit = s.size.nodes >= s.maxNodes()
	refusals = map[*placement.Pod]placement.Reasons{}
	for _, p := range pods {
		refusals[p] = placement.Reasons{}
	}
	for _, g := range s.groups {
		o := s.estimate(g, pods, func(p *placement.Pod, reasons ...string) {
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
func (s *snapshot) estimate(g *group, pods []*placement.Pod, refuse func(*placement.Pod, ...string)) option {
	o := option{group: g, template: g.template(g.missing())}
	room, limit := s.headroom(g)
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
	misfits := map[types.UID][]string{} // by controller, whose pods are alike
	for _, p := range slices.SortedStableFunc(slices.Values(pods), func(a, b *placement.Pod) int { return cmp.Compare(share(b), share(a)) }) {
		controllerUID := p.UID
		if owner := metav1.GetControllerOfNoCopy(p); owner != nil && !p.HasClaims() && !p.HasDeviceClaims() {
			controllerUID = owner.UID
		}
		why, misfit := misfits[controllerUID]
		if !misfit {
			if placed := s.place(p, fresh); !placed {
				var more []*placement.Node
				more, why = s.extend(g, p, len(fresh), room)
				fresh = append(fresh, more...)
				misfit = more == nil
			}
		}
		if misfit {
			misfits[controllerUID] = why
			refuse(p, why...)
		} else {
			o.pods = append(o.pods, p)
		}
	}
	o.nodes = len(fresh)
	s.removeTemplates(fresh)
	return o
}

// extend adds a group's next node and puts a pod on it. If the group takes zones in turn, it goes on
// to the first in which the pod fits. If that fails it adds nothing, and says why.
func (s *snapshot) extend(g *group, p *placement.Pod, have, room int) (added []*placement.Node, why []string) {
	var zones []string
	for have+len(added) < room {
		template := g.template(g.missing() + have + len(added))
		zone := template.Labels[corev1.LabelTopologyZone]
		if slices.Contains(zones, zone) {
			break
		}
		n := s.addTemplate(template)
		zones = append(zones, zone)
		added = append(added, n)
		trial := s.cluster.Try(p)
		why = trial.Why(n)
		if why == nil {
			trial.Place(n)
			return added, nil
		}
	}
	s.removeTemplates(added)
	return nil, why
}
