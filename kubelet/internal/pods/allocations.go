package pods

import (
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// allocations knows what each node has given to its pods: resources, host ports and volumes.
type allocations struct {
	pods         *kube.Cache[*corev1.Pod]
	dependencies *dependencies

	mu    sync.Mutex
	nodes map[string]*placement.Node
	byPod map[types.UID]*allocation
	// attached holds the users of each volume that only one node at a time can have.
	attached map[string]map[types.UID]*allocation
}

type allocation struct {
	pod     *placement.Pod
	volumes []string
}

func newAllocations(pods *kube.Cache[*corev1.Pod], dependencies *dependencies) *allocations {
	return &allocations{
		pods: pods, dependencies: dependencies, nodes: map[string]*placement.Node{}, byPod: map[types.UID]*allocation{},
		attached: map[string]map[types.UID]*allocation{},
	}
}

// admit allocates what a pod asks for, or returns why it cannot run there.
func (a *allocations) admit(pod *corev1.Pod, object *corev1.Node) (reason, message string) {
	p := placement.NewPod(pod)
	a.mu.Lock()
	defer a.mu.Unlock()
	node := a.node(object.Name)
	if node.Object != object {
		node.SetNode(object)
	}
	if reason, message = misfit(p, node); reason == "" {
		a.add(p)
	}
	return reason, message
}

func shortageMessage(s placement.Shortage) string {
	return fmt.Sprintf("Node didn't have enough resource: %s, requested: %d, used: %d, capacity: %d", s.Resource, s.Requested, s.Used, s.Capacity)
}

// restore counts a pod that was admitted earlier, with what it was allocated.
func (a *allocations) restore(pod *corev1.Pod) {
	p := placement.NewPod(pod)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.add(p)
}

// supersede lets go of a pod's earlier version. What it was allocated stays as it is.
func (a *allocations) supersede(pod *corev1.Pod) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if held := a.byPod[pod.UID]; held != nil {
		held.pod.Pod = pod
	}
}

func (a *allocations) add(p *placement.Pod) {
	// If the cache has moved on, release has been called already.
	if cached, ok := a.pods.Get(kube.KeyOf(p)); ok && cached.UID == p.UID && !podstate.Terminal(cached) {
		a.node(p.Spec.NodeName).AddPod(p)
		a.byPod[p.UID] = &allocation{pod: p}
	}
}

func (a *allocations) node(name string) *placement.Node {
	if a.nodes[name] == nil {
		a.nodes[name] = &placement.Node{}
	}
	return a.nodes[name]
}

// resize allocates what a pod's spec asks for now, or returns why not.
func (a *allocations) resize(pod *corev1.Pod, object *corev1.Node) (reason, message string) {
	// Without its status a pod counts as what its spec asks for, not as what it has.
	resized := *pod
	resized.Status = corev1.PodStatus{}
	p := placement.NewPod(&resized)
	a.mu.Lock()
	defer a.mu.Unlock()
	held := a.byPod[pod.UID]
	if held == nil {
		return "", ""
	}
	node := a.node(object.Name)
	node.SetNode(object)
	node.RemovePod(held.pod)
	defer func() { node.AddPod(held.pod) }()
	for _, s := range node.Shortages(nil, p) {
		if s.Requested > s.Capacity {
			return corev1.PodReasonInfeasible, fmt.Sprintf("Node didn't have enough capacity: %s, requested: %d, capacity: %d", s.Resource, s.Requested, s.Capacity)
		}
		reason, message = corev1.PodReasonDeferred, shortageMessage(s)
	}
	if reason == "" {
		held.pod = p
		a.dependencies.wake(kube.KeyOf(object))
	}
	return reason, message
}

// attach gives a volume to a pod's node, unless another node has it: then it returns a pod there.
func (a *allocations) attach(pod *corev1.Pod, volume string) (otherPod string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, user := range a.attached[volume] {
		if user.pod.Spec.NodeName != pod.Spec.NodeName && (otherPod == "" || user.pod.Name < otherPod) {
			otherPod = user.pod.Name
		}
	}
	if held := a.byPod[pod.UID]; otherPod == "" && held != nil && a.attached[volume][pod.UID] == nil {
		if a.attached[volume] == nil {
			a.attached[volume] = map[types.UID]*allocation{}
		}
		a.attached[volume][pod.UID] = held
		held.volumes = append(held.volumes, volume)
	}
	return otherPod
}

// release frees all that a pod has, and wakes those that may have waited for it.
func (a *allocations) release(pod *corev1.Pod) {
	a.mu.Lock()
	defer a.mu.Unlock()
	held := a.byPod[pod.UID]
	if held == nil {
		return
	}
	delete(a.byPod, pod.UID)
	node := a.nodes[pod.Spec.NodeName]
	node.RemovePod(held.pod)
	if len(node.Pods) == 0 {
		delete(a.nodes, pod.Spec.NodeName)
	}
	a.dependencies.wake(kube.Key{Name: pod.Spec.NodeName})
	for _, volume := range held.volumes {
		delete(a.attached[volume], pod.UID)
		if len(a.attached[volume]) == 0 {
			delete(a.attached, volume)
			a.dependencies.wake(kube.Key{Name: volume})
		}
	}
}
