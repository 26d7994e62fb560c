package play

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/sim/internal/view"
)

// A census is the cluster's objects at one moment, for all scopes.
type census struct {
	*view.Cluster
	pods      []*corev1.Pod
	workloads []view.Workload
	requests  []placement.Resources
	wishes    map[view.Workload]view.Wish
	prices    map[types.UID]float64
	names     *shortNames
}

// shortNames are what a run calls its workloads: each goes without its kind, unless another has taken that name.
type shortNames struct {
	of    map[view.Workload]string
	taken sets.Set[string]
}

func (n *shortNames) add(workloads []view.Workload) {
	unnamed := slices.DeleteFunc(workloads, func(w view.Workload) bool { return n.of[w] != "" })
	slices.SortFunc(unnamed, view.Workload.Compare)
	for _, w := range slices.Compact(unnamed) {
		name := view.ShortName(w.Namespace, w.Name)
		if n.taken.Has(name) {
			name += " (" + w.Kind + ")"
		}
		n.of[w] = name
		n.taken.Insert(name)
	}
}

func takeCensus(c *view.Cluster, last *census, unreplaced []*corev1.Pod) *census {
	taken := &census{Cluster: c, pods: c.Pods.List(), wishes: c.Wishes(), prices: map[types.UID]float64{}}
	// What a dump's owners that don't run here ask for is taken to be what they had.
	for _, pod := range unreplaced {
		w := c.WorkloadOf(pod)
		taken.wishes[w] = view.Wish{Replicas: taken.wishes[w].Replicas + 1, Labels: pod.Labels}
	}
	for _, node := range c.Nodes.List() {
		group, ok := c.Groups.Named(node.Labels[miniplanev1.LabelNodeGroup])
		if !ok {
			continue
		}
		// A group's new price is for its new size, which a node that has yet to be replaced does not have.
		size := group.Spec.Template.Capacity
		outdated := !size.Cpu().IsZero() && !size.Cpu().Equal(*node.Status.Capacity.Cpu()) || !size.Memory().IsZero() && !size.Memory().Equal(*node.Status.Capacity.Memory())
		if old, priced := last.prices[node.UID]; priced && outdated {
			taken.prices[node.UID] = old
		} else if price, err := strconv.ParseFloat(group.Spec.PricePerHour, 64); err == nil {
			taken.prices[node.UID] = price
		}
	}
	for _, pod := range taken.pods {
		taken.workloads = append(taken.workloads, c.WorkloadOf(pod))
		taken.requests = append(taken.requests, placement.NewPod(pod).Requests)
	}
	taken.names = cmp.Or(last.names, &shortNames{map[view.Workload]string{}, sets.New[string]()})
	taken.names.add(slices.AppendSeq(slices.Clone(taken.workloads), maps.Keys(taken.wishes)))
	return taken
}
