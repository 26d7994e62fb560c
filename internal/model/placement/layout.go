package placement

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// maxDerived bounds the counters and static fits of a layout. Past it they are dropped, and those still
// in use are made again.
const maxDerived = 2048

// A layout numbers the nodes, and holds everything that is indexed by those numbers. Any change to
// a node that matters drops it whole: such changes are rare, and it is cheap to make.
type layout struct {
	// nodes takes the zones in turn, so that a search that ends early has seen them all.
	nodes      []*Node
	topologies map[string]*topology
	counters   map[counterKey]*counter
	staticFits map[string][]fit
	// images holds each image's size, scaled by the share of the nodes that have it.
	images map[string]int64
}

// A topology numbers the values of one node label.
type topology struct {
	// domainOf holds -1 for a node without the label.
	domainOf []int32
	domains  int
}

// A counter counts some pods in each domain of a topology.
type counter struct {
	*topology
	podFilter
	counts []int32
	total  int32
	// counted says which nodes' pods count, and eligible which domains have such a node.
	counted, eligible []bool
}

// A podFilter says which pods count: those that all its matchers pick.
type podFilter struct {
	matchers []matcher
	liveOnly bool
}

type counterKey struct {
	matchers, topologyKey, nodes string
	liveOnly                     bool
}

// A labelGroup is the pods that have the same namespace and labels, and so are in the same counters.
type labelGroup struct {
	sample   *corev1.Pod
	onNode   map[*Node]int32
	counters []*counter
}

// A placedTerm is an affinity term that placed pods have, with a counter of those pods.
type placedTerm struct {
	*term
	onNode  map[*Node]int32
	counter *counter // nil until the layout needs it
}

type placedTermKey struct {
	matcher, topologyKey string
	required             bool
	weight               int64
}

func (c *Cluster) ensureLayout() *layout {
	if l := c.layout; l != nil && len(l.counters)+len(l.staticFits) < maxDerived {
		return l
	}
	l := &layout{topologies: map[string]*topology{}, counters: map[counterKey]*counter{}, staticFits: map[string][]fit{}, images: map[string]int64{}}
	for _, n := range c.nodes {
		n.position = -1
		if n.Object != nil {
			l.nodes = append(l.nodes, n)
		}
	}
	slices.SortFunc(l.nodes, func(a, b *Node) int { return cmp.Compare(a.name, b.name) })
	turns := map[string]int{}
	for _, n := range l.nodes {
		zone := n.Object.Labels[corev1.LabelTopologyZone]
		n.position = turns[zone]
		turns[zone]++
	}
	slices.SortFunc(l.nodes, func(a, b *Node) int { return cmp.Or(a.position-b.position, cmp.Compare(a.name, b.name)) })
	for i, n := range l.nodes {
		n.position = i
		for _, image := range n.Object.Status.Images {
			for _, name := range image.Names {
				l.images[name] += image.SizeBytes / int64(len(l.nodes))
			}
		}
	}
	for _, group := range c.labelGroups {
		group.counters = nil
	}
	for _, held := range c.placedTerms {
		held.counter = nil
	}
	c.layout = l
	return l
}

func (l *layout) topology(key string) *topology {
	if t := l.topologies[key]; t != nil {
		return t
	}
	t := &topology{domainOf: make([]int32, len(l.nodes))}
	numbers := map[string]int32{}
	for i, n := range l.nodes {
		value, ok := n.Object.Labels[key]
		if !ok {
			t.domainOf[i] = -1
			continue
		}
		if _, known := numbers[value]; !known {
			numbers[value] = int32(len(numbers))
		}
		t.domainOf[i] = numbers[value]
	}
	t.domains = len(numbers)
	l.topologies[key] = t
	return t
}

func (l *layout) newCounter(topologyKey string) *counter {
	t := &counter{topology: l.topology(topologyKey)}
	t.counts = make([]int32, t.domains)
	return t
}

// A nodeSet is the nodes whose pods a counter counts. Sets with the same id are the same.
type nodeSet struct {
	id string
	// has is nil for the set of all nodes.
	has func(*Node) bool
}

// counterFor returns the counter of some pods, which is kept up to date from then on.
func (c *Cluster) counterFor(pods podFilter, topologyKey string, where nodeSet) *counter {
	key := counterKey{topologyKey: topologyKey, nodes: where.id, liveOnly: pods.liveOnly}
	for _, m := range pods.matchers {
		key.matchers += m.id
	}
	l := c.layout
	if t := l.counters[key]; t != nil {
		return t
	}
	t := l.newCounter(topologyKey)
	t.podFilter = pods
	l.counters[key] = t
	if where.has != nil {
		t.counted = make([]bool, len(l.nodes))
		t.eligible = make([]bool, t.domains)
		for i, n := range l.nodes {
			t.counted[i] = t.domainOf[i] >= 0 && where.has(n)
			if t.counted[i] {
				t.eligible[t.domainOf[i]] = true
			}
		}
	}
	for group := range c.groupsFor(&pods) {
		if pods.includes(group.sample, c.objects) {
			group.counters = append(group.counters, t)
			t.addAll(group.onNode)
		}
	}
	return t
}

func (s *podFilter) includes(pod *corev1.Pod, objects Objects) bool {
	for i := range s.matchers {
		if !s.matchers[i].matches(pod, objects) {
			return false
		}
	}
	return !s.liveOnly || pod.DeletionTimestamp == nil
}

func (t *counter) add(n *Node, by int32) {
	if at := n.position; at >= 0 && t.domainOf[at] >= 0 && (t.counted == nil || t.counted[at]) {
		t.counts[t.domainOf[at]] += by
		t.total += by
	}
}

func (t *counter) addAll(onNode map[*Node]int32) {
	for n, count := range onNode {
		t.add(n, count)
	}
}

// at returns the count in a node's domain, and whether it is in one.
func (t *counter) at(n *Node) (int32, bool) {
	if domain := t.domainOf[n.position]; domain >= 0 {
		return t.counts[domain], true
	}
	return 0, false
}

func (c *Cluster) countInLabelGroup(p *Pod, n *Node, by int32) {
	group := c.labelGroups[p.labelKey]
	if group == nil {
		group = &labelGroup{sample: p.Pod, onNode: map[*Node]int32{}}
		c.labelGroups[p.labelKey] = group
		c.byLabel.add(group)
		if c.layout != nil {
			for _, t := range c.layout.counters {
				if t.includes(p.Pod, c.objects) {
					group.counters = append(group.counters, t)
				}
			}
		}
	}
	adjust(group.onNode, n, by)
	if len(group.onNode) == 0 {
		delete(c.labelGroups, p.labelKey)
		c.byLabel.remove(group)
	}
	if c.layout != nil {
		for _, t := range group.counters {
			t.add(n, by)
		}
	}
}

func (c *Cluster) countPlacedTerm(t *term, n *Node, by int32) {
	key := placedTermKey{t.id, t.topologyKey, t.required, t.weight}
	held := c.placedTerms[key]
	if held == nil {
		held = &placedTerm{term: t, onNode: map[*Node]int32{}}
		c.placedTerms[key] = held
	}
	adjust(held.onNode, n, by)
	if len(held.onNode) == 0 {
		delete(c.placedTerms, key)
	}
	if c.layout != nil && held.counter != nil {
		held.counter.add(n, by)
	}
}

// counterOfHolders returns the counter of the placed pods that have a term.
func (l *layout) counterOfHolders(held *placedTerm) *counter {
	if held.counter == nil {
		held.counter = l.newCounter(held.topologyKey)
		held.counter.addAll(held.onNode)
	}
	return held.counter
}
