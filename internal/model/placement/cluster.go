// Package placement decides where a pod may run and where it had best run, as upstream's default
// scheduler profile does. The scheduler, the kubelet's admission, the DaemonSet controller and the
// cluster autoscaler all ask it, so they never disagree. It does no I/O, and every "no" has a reason.
//
// It is fast because it counts as it goes: how many pods a selector matches in each topology domain
// is kept in arrays, so judging a node is a few array reads whatever the number of pods.
package placement

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/seed"
)

// Options tunes the choice among the nodes that fit. The zero value is upstream's default.
type Options struct {
	// Pack prefers the fullest node, and neither balances nor spreads pods that do not ask for it.
	Pack bool
	// PercentageOfNodesToScore ends the search of a large cluster early. 0 adapts it to the size.
	PercentageOfNodesToScore int
	// Seed breaks ties.
	Seed seed.Seed
}

// Cluster is a set of nodes with their pods. It is not safe for concurrent use.
type Cluster struct {
	options Options
	objects Objects

	nodes       map[string]*Node
	placed      map[types.UID]placed
	nominated   map[types.UID]placed
	choices     map[types.UID][]VolumeChoice
	labelGroups map[string]*labelGroup
	byLabel     labelIndex
	placedTerms map[placedTermKey]*placedTerm
	priorities  map[int32]int
	claimUsers  map[kube.Key]int
	// deviceChoices holds those of the assumed pods.
	deviceChoices map[types.UID][]DeviceChoice

	// layout is nil when it must be worked out again.
	layout *layout
	// cursor is where the last search stopped.
	cursor int
	// Buffers that one search after another uses.
	feasible    []*Node
	raw, totals []int64
}

type placed struct {
	pod  *Pod
	node *Node
}

// NewCluster returns a cluster without nodes.
func NewCluster(objects Objects, options Options) *Cluster {
	return &Cluster{
		options: options, objects: objects,
		nodes: map[string]*Node{}, placed: map[types.UID]placed{}, nominated: map[types.UID]placed{},
		choices: map[types.UID][]VolumeChoice{}, labelGroups: map[string]*labelGroup{}, placedTerms: map[placedTermKey]*placedTerm{},
		priorities: map[int32]int{}, claimUsers: map[kube.Key]int{}, deviceChoices: map[types.UID][]DeviceChoice{},
	}
}

// Fill adds nodes, and those of the pods that are bound or nominated and have not finished.
func (c *Cluster) Fill(nodes []*corev1.Node, pods []*corev1.Pod) {
	for _, node := range nodes {
		c.SetNode(node)
	}
	for _, pod := range pods {
		switch {
		case podstate.Terminal(pod):
		case pod.Spec.NodeName != "":
			c.Add(NewPod(pod), pod.Spec.NodeName)
		case pod.Status.NominatedNodeName != "":
			c.Nominate(NewPod(pod), pod.Status.NominatedNodeName)
		}
	}
}

// Reset makes the cluster what a new one would be with these nodes and, by node, these pods. It costs little for
// a node that has those very pods already.
func (c *Cluster) Reset(nodes []*corev1.Node, pods map[string][]*Pod) {
	c.Invalidate()
	c.cursor = 0
	clear(c.nominated)
	clear(c.choices)
	clear(c.deviceChoices)
	wanted := make(map[*Node]bool, len(nodes))
	for _, object := range nodes {
		n := c.node(object.Name)
		wanted[n] = true
		if n.Object != object {
			n.SetNode(object)
		}
	}
	for name, n := range c.nodes {
		if !slices.Equal(n.Pods, pods[name]) {
			for len(n.Pods) > 0 {
				c.Remove(n.Pods[len(n.Pods)-1].UID)
			}
		}
		if !wanted[n] {
			c.RemoveNode(name)
		}
	}
	for name, all := range pods {
		if len(all) > 0 && len(c.node(name).Pods) == 0 {
			for _, p := range all {
				c.Add(p, name)
			}
		}
	}
}

// SetNode adds or updates a node. It reports whether that can change any decision.
func (c *Cluster) SetNode(object *corev1.Node) bool {
	changed := c.node(object.Name).SetNode(object)
	if changed {
		c.Invalidate()
	}
	return changed
}

// RemoveNode takes a node out. Its pods stay charged to its name until they are removed.
func (c *Cluster) RemoveNode(name string) {
	if n := c.nodes[name]; n != nil {
		n.Object = nil
		c.dropIfUnused(n)
		c.Invalidate()
	}
}

// Invalidate must be called when the labels of a namespace have changed.
func (c *Cluster) Invalidate() { c.layout = nil }

// Node returns the named node, or nil.
func (c *Cluster) Node(name string) *Node {
	if n := c.nodes[name]; n != nil && n.Object != nil {
		return n
	}
	return nil
}

func (c *Cluster) node(name string) *Node {
	if c.nodes[name] == nil {
		c.nodes[name] = &Node{name: name, position: -1, tieBreaker: c.options.Seed.Draw(name)}
	}
	return c.nodes[name]
}

func (c *Cluster) dropIfUnused(n *Node) {
	if n.Object == nil && len(n.Pods) == 0 {
		delete(c.nodes, n.name)
	}
}

// Add charges a pod to a node, in place of any earlier state of it. The volume choices, which come
// from Schedule, are kept from other pods for as long as this state lasts.
func (c *Cluster) Add(p *Pod, node string, choices ...VolumeChoice) {
	c.Remove(p.UID)
	at := placed{p, c.node(node)}
	c.placed[p.UID] = at
	c.charge(at, 1)
	if len(choices) > 0 {
		c.choices[p.UID] = choices
	}
}

// Remove forgets a pod and its nomination. It returns the node that it was charged to, if any.
func (c *Cluster) Remove(uid types.UID) *Node {
	delete(c.nominated, uid)
	at, ok := c.placed[uid]
	if !ok {
		return nil
	}
	delete(c.placed, uid)
	delete(c.choices, uid)
	delete(c.deviceChoices, uid)
	c.charge(at, -1)
	c.dropIfUnused(at.node)
	return at.node
}

// Placed returns a pod that is charged to a node, or nil.
func (c *Cluster) Placed(uid types.UID) *Pod { return c.placed[uid].pod }

// Nominate holds room for a pod on a node against pods of no higher priority. With "" it stops.
func (c *Cluster) Nominate(p *Pod, node string) {
	delete(c.nominated, p.UID)
	if n := c.Node(node); n != nil {
		c.nominated[p.UID] = placed{p, n}
	}
}

// HasLowerPriority reports whether any placed pod has a lower priority than this one.
func (c *Cluster) HasLowerPriority(p *Pod) bool {
	for priority := range c.priorities {
		if priority < p.Priority {
			return true
		}
	}
	return false
}

// charge counts a pod everywhere, or with -1 stops counting it.
func (c *Cluster) charge(at placed, by int32) {
	p, n := at.pod, at.node
	if by > 0 {
		n.AddPod(p)
	} else {
		n.RemovePod(p)
	}
	adjust(c.priorities, p.Priority, int(by))
	for _, claim := range p.claims {
		adjust(c.claimUsers, kube.Key{Namespace: p.Namespace, Name: claim}, int(by))
	}
	c.countInLabelGroup(p, n, by)
	for i := range p.terms {
		c.countPlacedTerm(&p.terms[i], n, by)
	}
}

// adjust changes a count, and keeps no zeroes.
func adjust[K comparable, N int | int32](counts map[K]N, key K, by N) {
	counts[key] += by
	if counts[key] == 0 {
		delete(counts, key)
	}
}
