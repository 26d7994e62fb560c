package ui

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
)

const (
	// mostNodesInFull is the size above which the page gets a heat map, and no pods.
	mostNodesInFull = 60
	// mostOnANode is a node's usual capacity.
	mostOnANode = 110
)

type topology struct {
	Nodes   []nodeView `json:"nodes"`
	HeatMap bool       `json:"heatMap"`
	// Waiting has the pods that have no node.
	Waiting list[podView] `json:"waiting"`
	// Well and Failing count all pods, by phase.
	Well    map[string]int `json:"well"`
	Failing map[string]int `json:"failing"`
}

type nodeView struct {
	Name string `json:"name"`
	Zone string `json:"zone"`
	mirror.Status
	// Requested is absent if the node, or some pods, are hidden from the user.
	Requested *requested `json:"requested,omitempty"`
	// Failing counts its unwell pods.
	Failing int            `json:"failing,omitempty"`
	Pods    *list[podView] `json:"pods,omitempty"`
}

// requested is the percentages of a node's CPU and memory that its pods ask for.
type requested struct {
	CPU    int `json:"cpu"`
	Memory int `json:"memory"`
}

type podView struct {
	row
	Phase string `json:"phase"`
}

func arrange(world *mirror.World) topology {
	t := topology{Nodes: []nodeView{}, Well: map[string]int{}, Failing: map[string]int{}}
	onNode := map[string][]*mirror.Object{}
	for o := range world.Of(mirror.Pod, "") {
		if pod := mirror.Source[*corev1.Pod](o); pod != nil {
			if world.Status(o).Health == mirror.Unwell {
				t.Failing[o.Phase]++
			} else {
				t.Well[o.Phase]++
			}
			onNode[pod.Spec.NodeName] = append(onNode[pod.Spec.NodeName], o)
		}
	}
	t.Waiting = squares(world, onNode[""])
	// A pod's node may have gone, or be hidden from the user.
	names := map[mirror.ID]bool{}
	for name := range onNode {
		if name != "" {
			names[mirror.ID{Kind: mirror.Node, Name: name}] = true
		}
	}
	for node := range world.Of(mirror.Node, "") {
		names[node.ID] = true
	}
	t.HeatMap = len(names) > mostNodesInFull
	for _, id := range slices.SortedFunc(maps.Keys(names), mirror.ID.Compare) {
		view, pods := nodeView{Name: id.Name, Status: rowFor(world, id).Status}, onNode[id.Name]
		if node := world.Get(id); node != nil {
			view.Zone = node.Labels[corev1.LabelTopologyZone]
			if world.Kinds[mirror.Pod].Everywhere {
				view.Requested = requestedOf(node, pods)
			}
		}
		for _, pod := range pods {
			if world.Status(pod).Health == mirror.Unwell {
				view.Failing++
			}
		}
		if !t.HeatMap {
			view.Pods = new(squares(world, pods))
		}
		t.Nodes = append(t.Nodes, view)
	}
	return t
}

// squares keeps the unwell, and puts the newest last, so that a new pod moves no other from under the pointer.
func squares(world *mirror.World, pods []*mirror.Object) list[podView] {
	kept := slices.Clone(pods)
	if len(kept) > mostOnANode {
		slices.SortStableFunc(kept, func(a, b *mirror.Object) int { return cmp.Compare(world.Status(b).Health, world.Status(a).Health) })
		kept = kept[:mostOnANode]
	}
	slices.SortStableFunc(kept, func(a, b *mirror.Object) int { return a.Created.Compare(b.Created) })
	views := list[podView]{Items: []podView{}, Total: len(pods)}
	for _, pod := range kept {
		views.Items = append(views.Items, podView{rowOf(world, pod), pod.Phase})
	}
	return views
}

func requestedOf(node *mirror.Object, pods []*mirror.Object) *requested {
	var cores, bytes float64
	for _, pod := range pods {
		cores, bytes = cores+pod.CPU, bytes+pod.Memory
	}
	percent := func(part, all float64) int {
		if all == 0 {
			return 0
		}
		return int(100*part/all + 0.5)
	}
	return &requested{percent(cores, node.CPU), percent(bytes, node.Memory)}
}
