package ui

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/miniplane/miniplane/cli/internal/why"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

const (
	// mostNodesInFull is the size above which the page gets a heat map, and no pods.
	mostNodesInFull = 60
	mostListed      = 300
)

type overview struct {
	Now     time.Time `json:"now"`
	Objects []ref     `json:"objects"`
	*topology
}

type topology struct {
	Nodes   []nodeView `json:"nodes"`
	HeatMap bool       `json:"heatMap"`
	// Waiting has the first of the pods that have no node.
	Waiting []podView      `json:"waiting"`
	States  map[string]int `json:"states"`
}

type nodeView struct {
	Name  string `json:"name"`
	Zone  string `json:"zone"`
	State string `json:"state"`
	// CPU and Memory are the percentages that pods have requested.
	CPU    int       `json:"cpu"`
	Memory int       `json:"memory"`
	Pods   []podView `json:"pods,omitempty"`
}

type podView struct {
	ref
	State string `json:"state"`
}

// live is the nodes and pods, and what was last made of them.
type live struct {
	nodes   *kube.Cache[*corev1.Node]
	pods    *kube.Cache[*corev1.Pod]
	changed atomic.Bool

	mu   sync.Mutex
	last *topology
}

func newLive(caches *kube.Caches) *live {
	l := &live{nodes: kube.CacheOf(caches, kube.Nodes), pods: kube.CacheOf(caches, kube.Pods), last: &topology{}}
	l.nodes.OnEach(func(*corev1.Node) { l.changed.Store(true) })
	l.pods.OnEach(func(*corev1.Pod) { l.changed.Store(true) })
	return l
}

func (l *live) topology() *topology {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed.Swap(false) {
		l.last = arrange(l.nodes.List(), l.pods.List())
	}
	return l.last
}

// byName puts node-2 before node-10.
func byName[T metav1.Object](a, b T) int {
	stem := func(o T) string { return strings.TrimRight(o.GetName(), "0123456789") }
	return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(stem(a), stem(b)),
		cmp.Compare(len(a.GetName()), len(b.GetName())), cmp.Compare(a.GetName(), b.GetName()))
}

func arrange(nodes []*corev1.Node, pods []*corev1.Pod) *topology {
	t := &topology{HeatMap: len(nodes) > mostNodesInFull, States: map[string]int{}}
	onNode := map[string][]*corev1.Pod{}
	for _, pod := range pods {
		t.States[why.State(pod)]++
		onNode[pod.Spec.NodeName] = append(onNode[pod.Spec.NodeName], pod)
	}
	show := func(pods []*corev1.Pod) (views []podView) {
		slices.SortFunc(pods, byName)
		for _, pod := range pods[:min(len(pods), mostListed)] {
			views = append(views, podView{ref{kube.Pods.Name, pod.Namespace, pod.Name}, why.State(pod)})
		}
		return views
	}
	t.Waiting = show(onNode[""])
	for _, node := range slices.SortedFunc(slices.Values(nodes), byName) {
		view := nodeView{Name: node.Name, Zone: node.Labels[corev1.LabelTopologyZone], State: "Ready"}
		view.CPU, view.Memory = requested(node, onNode[node.Name])
		if !machine.Ready(node) {
			view.State = "NotReady"
		} else if fault := behaviour.Fault(node); fault != "" {
			view.State = string(fault)
		} else if node.Spec.Unschedulable {
			view.State = "Cordoned"
		}
		if !t.HeatMap {
			view.Pods = show(onNode[node.Name])
		}
		t.Nodes = append(t.Nodes, view)
	}
	return t
}

// requested returns the percentages of a node's CPU and memory that its pods ask for, as the scheduler counts.
func requested(node *corev1.Node, pods []*corev1.Pod) (cpu, memory int) {
	var cores, bytes float64
	options := resourcehelper.PodResourcesOptions{UseStatusResources: true}
	for _, pod := range pods {
		if !podstate.Terminal(pod) {
			requests := resourcehelper.PodRequests(pod, options)
			cores, bytes = cores+requests.Cpu().AsApproximateFloat64(), bytes+requests.Memory().AsApproximateFloat64()
		}
	}
	percent := func(part float64, all *resource.Quantity) int {
		if all.IsZero() {
			return 0
		}
		return int(100*part/all.AsApproximateFloat64() + 0.5)
	}
	return percent(cores, node.Status.Allocatable.Cpu()), percent(bytes, node.Status.Allocatable.Memory())
}

func (s *server) now(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	clock, err := kube.JSON[controlapi.Clock](ctx, s.client, kube.Request{Path: controlapi.PathClock})
	return clock.Now, err
}

// overview fails when the cluster does not answer, which is how the page learns that it has gone.
func (s *server) overview(r *http.Request) (o overview, err error) {
	if o.Now, err = s.now(r.Context()); err != nil {
		return o, err
	}
	for _, k := range s.kinds {
		if k.list == nil {
			continue
		}
		objects := slices.SortedFunc(slices.Values(k.list()), byName)
		for _, object := range objects[:min(len(objects), mostListed)] {
			o.Objects = append(o.Objects, ref{k.name, object.GetNamespace(), object.GetName()})
		}
	}
	o.topology = s.live.topology()
	return o, nil
}
