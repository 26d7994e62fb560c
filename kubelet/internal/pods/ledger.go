package pods

import (
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// The ledger knows what each node has given to its pods: room, host ports, volumes and images.
type ledger struct {
	pods  *kube.Cache[*corev1.Pod]
	waits *waits

	mu       sync.Mutex
	nodes    map[string]*placement.Node
	accounts map[types.UID]*account
	// attached holds the users of each volume that only one node at a time can have.
	attached map[string]map[types.UID]*account
	images   map[string]sets.Set[string]
}

type account struct {
	pod     *placement.Pod
	volumes []string
}

func newLedger(pods *kube.Cache[*corev1.Pod], waits *waits) *ledger {
	return &ledger{
		pods: pods, waits: waits, nodes: map[string]*placement.Node{}, accounts: map[types.UID]*account{},
		attached: map[string]map[types.UID]*account{}, images: map[string]sets.Set[string]{},
	}
}

// admit charges a pod to its node, or returns why it cannot run there.
func (l *ledger) admit(pod *corev1.Pod, object *corev1.Node) (reason, message string) {
	p := placement.NewPod(pod)
	if !placement.Selects(pod, object) {
		return "NodeAffinity", "Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector"
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	node := l.node(object.Name)
	if node.Object != object {
		node.Describe(object)
	}
	if short := node.Shortages(nil, p); short != nil {
		return "OutOf" + string(short[0].Resource), describe(short[0])
	}
	if !node.PortsFree(p) {
		return "NodePorts", "Predicate NodePorts failed: node(s) didn't have free ports for the requested pod ports"
	}
	l.open(p)
	return "", ""
}

func describe(s placement.Shortage) string {
	return fmt.Sprintf("Node didn't have enough resource: %s, requested: %d, used: %d, capacity: %d", s.Resource, s.Requested, s.Used, s.Capacity)
}

// charge counts a pod that was admitted earlier, with what it was allocated.
func (l *ledger) charge(pod *corev1.Pod) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open(placement.NewPod(pod))
}

func (l *ledger) open(p *placement.Pod) {
	// If the cache has moved on, release has been called already.
	if cached, ok := l.pods.Get(kube.KeyOf(p)); ok && cached.UID == p.UID && !podstate.Terminal(cached) {
		l.node(p.Spec.NodeName).Charge(p)
		l.accounts[p.UID] = &account{pod: p}
	}
}

func (l *ledger) node(name string) *placement.Node {
	if l.nodes[name] == nil {
		l.nodes[name] = &placement.Node{}
	}
	return l.nodes[name]
}

// resize charges what a pod's spec asks for now, or returns why not.
func (l *ledger) resize(pod *corev1.Pod, object *corev1.Node) (reason, message string) {
	wish := *pod
	wish.Status = corev1.PodStatus{}
	p := placement.NewPod(&wish)
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accounts[pod.UID]
	if a == nil {
		return "", ""
	}
	node := l.node(object.Name)
	node.Describe(object)
	node.Release(a.pod)
	defer func() { node.Charge(a.pod) }()
	for _, s := range node.Shortages(nil, p) {
		if s.Requested > s.Capacity {
			return corev1.PodReasonInfeasible, fmt.Sprintf("Node didn't have enough capacity: %s, requested: %d, capacity: %d", s.Resource, s.Requested, s.Capacity)
		}
		reason, message = corev1.PodReasonDeferred, describe(s)
	}
	if reason == "" {
		a.pod = p
		l.waits.wake(kube.KeyOf(object))
	}
	return reason, message
}

// attach gives a volume to a pod's node, unless another node has it: then it returns a pod there.
func (l *ledger) attach(pod *corev1.Pod, volume string) (rival string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, user := range l.attached[volume] {
		if user.pod.Spec.NodeName != pod.Spec.NodeName && (rival == "" || user.pod.Name < rival) {
			rival = user.pod.Name
		}
	}
	if a := l.accounts[pod.UID]; rival == "" && a != nil && l.attached[volume][pod.UID] == nil {
		if l.attached[volume] == nil {
			l.attached[volume] = map[types.UID]*account{}
		}
		l.attached[volume][pod.UID], a.volumes = a, append(a.volumes, volume)
	}
	return rival
}

// release frees all that a pod has, and wakes those that may have waited for it.
func (l *ledger) release(pod *corev1.Pod) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accounts[pod.UID]
	if a == nil {
		return
	}
	delete(l.accounts, pod.UID)
	node := l.nodes[pod.Spec.NodeName]
	node.Release(a.pod)
	if len(node.Pods) == 0 {
		delete(l.nodes, pod.Spec.NodeName)
	}
	l.waits.wake(kube.Key{Name: pod.Spec.NodeName})
	for _, volume := range a.volumes {
		delete(l.attached[volume], pod.UID)
		if len(l.attached[volume]) == 0 {
			delete(l.attached, volume)
			l.waits.wake(kube.Key{Name: volume})
		}
	}
}

// pull notes that a node has an image, and reports whether it had it before.
func (l *ledger) pull(node, image string) (present bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.images[node] == nil {
		l.images[node] = sets.New[string]()
	}
	present = l.images[node].Has(image)
	l.images[node].Insert(image)
	return present
}

func (l *ledger) forgetImages(node string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.images, node)
}
