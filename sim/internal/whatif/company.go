package whatif

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/sim/internal/play"
	"github.com/miniplane/miniplane/sim/internal/view"
)

// A company is the questions about some nodes, put together to one copy of a large cluster. Each is charged only
// with the pods of its own node. That is its own answer as long as the losses don't meet: as long as every new
// pod is made and finds room at once, and no pod elsewhere stops. A question for which they may have is asked again, in a
// smaller company and in the end alone.
type company struct {
	*course
	nodes     sets.Set[string]
	followers map[*Question]*follower
	// lost counts the pods of each workload that served on those nodes, and has each that had any there.
	lost map[view.Workload]int
	// unsure has the questions to ask again.
	unsure []*Question
}

// fewQuestions is how many nodes are asked about one by one.
const fewQuestions = 16

// companySize returns how many nodes the rest of a cluster is likely to have room for.
func companySize(cluster *placement.Cluster, nodes []*corev1.Node) int {
	// More would count as a zone's failure, from which pods are moved slowly or not at all.
	const most = 0.25
	var has, asked placement.Resources
	for _, node := range nodes {
		n := cluster.Node(node.Name)
		has.MilliCPU, has.Memory = has.MilliCPU+n.Allocatable.MilliCPU, has.Memory+n.Allocatable.Memory
		asked.MilliCPU, asked.Memory = asked.MilliCPU+n.Requested.MilliCPU, asked.Memory+n.Requested.Memory
	}
	free := 1 - max(float64(asked.MilliCPU)/float64(max(has.MilliCPU, 1)), float64(asked.Memory)/float64(max(has.Memory, 1)))
	return max(int(float64(len(nodes))*min(most, free/2)), 1)
}

// deal returns companies of up to a size, with a like share of each zone.
func deal(questions []*Question, size int) [][]*Question {
	companies := make([][]*Question, (len(questions)+size-1)/size)
	for i, q := range slices.SortedStableFunc(slices.Values(questions), func(a, b *Question) int { return cmp.Compare(a.zone, b.zone) }) {
		companies[i%len(companies)] = append(companies[i%len(companies)], q)
	}
	return companies
}

func newCompany(c *course, o *Options, questions []*Question) *company {
	co := &company{course: c, nodes: sets.New[string](), followers: map[*Question]*follower{}}
	for _, q := range questions {
		co.nodes.Insert(q.Name)
		co.followers[q] = newFollower(c, o, q)
		co.followers[q].company = co.nodes
	}
	return co
}

func (co *company) look(ctx context.Context, m play.Moment) (enough bool, _ error) {
	if !co.follow(m) {
		return false, nil
	}
	if co.lost == nil {
		co.chargeLosses()
	}
	for w := range co.troubled {
		co.doubt(w)
	}
	for q, f := range co.followers {
		answered, err := f.look(ctx, m)
		if err != nil {
			return false, err
		}
		if answered {
			delete(co.followers, q)
		}
		if answered && len(q.Short) > 0 && co.mayHeal(f) {
			co.unsure = append(co.unsure, q)
		}
	}
	return len(co.followers) == 0, nil
}

func (co *company) chargeLosses() {
	co.lost = map[view.Workload]int{}
	own := map[string]map[view.Workload]int{}
	for q, f := range co.followers {
		f.own = map[view.Workload]int{}
		own[q.Name] = f.own
	}
	for w, before := range co.before {
		for serves, pods := range [...][]*corev1.Pod{before.idle, before.serving} {
			for _, pod := range pods {
				if counts, lost := own[pod.Spec.NodeName]; lost {
					counts[w] += serves
					co.lost[w] += serves
				}
			}
		}
	}
	// A budget over several workloads is whole again only when the slowest is, which may be another node's.
	for _, g := range co.guards {
		for q := range co.followers {
			if g.mixed && g.had-g.hadOn[q.Name] < g.needed {
				co.drop(q)
			}
		}
	}
}

func (co *company) drop(q *Question) {
	co.unsure = append(co.unsure, q)
	delete(co.followers, q)
}

// doubt drops the questions whose losses may have met in a workload.
func (co *company) doubt(w view.Workload) {
	before, now := cmp.Or(co.before[w], &standing{}), co.standing(w)
	survivors := len(before.serving) - co.lost[w]
	for _, pod := range now.serving {
		if _, had := slices.BinarySearchFunc(before.serving, pod, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) }); had && !co.nodes.Has(pod.Spec.NodeName) {
			survivors--
		}
	}
	scaledDown := 0
	if w.Kind != view.DaemonSet {
		scaledDown = max(before.wanted-now.wanted, 0)
	}
	stopped := survivors > scaledDown
	waiting := slices.ContainsFunc(now.waiting, func(pod *corev1.Pod) bool { return pod.CreationTimestamp.After(co.began) })
	// A new pod that is refused may be so by a quota, which the others' losses free too.
	refused := before.replaced && w.Kind != view.StatefulSet && w.Kind != view.DaemonSet && now.unmade() > before.unmade()
	if !stopped && !waiting && !refused {
		return
	}
	_, hit := co.lost[w]
	for q, f := range co.followers {
		if _, own := f.own[w]; stopped || !hit || own {
			co.drop(q)
		}
	}
}

// mayHeal reports whether a workload that a question has left short might not be, had its node been the only one.
func (co *company) mayHeal(f *follower) bool {
	node, exists := co.Nodes.Named(f.question.Name)
	if !exists {
		return true
	}
	group, grouped := co.Groups.Named(node.Labels[miniplanev1.LabelNodeGroup])
	// The autoscaler removes dead nodes one after the other, and the node controller spares a zone that has many.
	waits := grouped && group.Spec.Autoscaling != nil || !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeUnreachable && t.Effect == corev1.TaintEffectNoExecute
	})
	return slices.ContainsFunc(f.concerned(), func(w view.Workload) bool {
		before := co.before[w]
		if before == nil || !before.replaced || w.Kind == view.DaemonSet || f.lacks(w) == 0 {
			return false
		}
		// A new pod's command may wait for what another node has lost. Or some pods have come back, and some have not.
		return waits || f.options.networked && w.Kind != view.StatefulSet || len(co.standing(w).serving) > len(before.serving)-co.lost[w]
	})
}
