package placement

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// maxDerived bounds the tallies and profiles of a layout. Past it they are dropped, and those still
// in use are made again.
const maxDerived = 2048

// A layout numbers the nodes, and holds everything that is indexed by those numbers. Any change to
// a node that matters drops it whole: such changes are rare, and it is cheap to make.
type layout struct {
	// nodes takes the zones in turn, so that a search that ends early has seen them all.
	nodes      []*Node
	topologies map[string]*topology
	tallies    map[tallyKey]*tally
	profiles   map[string][]fit
	// images holds each image's size, scaled by the share of the nodes that have it.
	images map[string]int64
}

// A topology numbers the values of one node label.
type topology struct {
	// domainOf holds -1 for a node without the label.
	domainOf []int32
	domains  int
}

// A tally counts some pods in each domain of a topology.
type tally struct {
	*topology
	census
	counts []int32
	total  int32
	// counted says which nodes' pods count, and inhabited which domains have such a node.
	counted, inhabited []bool
}

// A census says which pods count: those that all its matchers pick.
type census struct {
	matchers []matcher
	liveOnly bool
}

type tallyKey struct {
	matchers, topologyKey, nodes string
	liveOnly                     bool
}

// A cohort is the pods that have the same namespace and labels, and so are in the same tallies.
type cohort struct {
	sample  *corev1.Pod
	onNode  map[*Node]int32
	tallies []*tally
}

// A wish is a term that placed pods have, with a tally of those pods.
type wish struct {
	*term
	onNode map[*Node]int32
	tally  *tally // nil until the layout needs it
}

type wishKey struct {
	matcher, topologyKey string
	required             bool
	weight               int64
}

func (c *Cluster) ensureLayout() *layout {
	if l := c.layout; l != nil && len(l.tallies)+len(l.profiles) < maxDerived {
		return l
	}
	l := &layout{topologies: map[string]*topology{}, tallies: map[tallyKey]*tally{}, profiles: map[string][]fit{}, images: map[string]int64{}}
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
	for _, group := range c.cohorts {
		group.tallies = nil
	}
	for _, w := range c.wishes {
		w.tally = nil
	}
	c.layout = l
	return l
}

func (l *layout) topology(key string) *topology {
	if t := l.topologies[key]; t != nil {
		return t
	}
	t, numbers := &topology{domainOf: make([]int32, len(l.nodes))}, map[string]int32{}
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
	t.domains, l.topologies[key] = len(numbers), t
	return t
}

func (l *layout) newTally(topologyKey string) *tally {
	t := &tally{topology: l.topology(topologyKey)}
	t.counts = make([]int32, t.domains)
	return t
}

// A nodeSet is the nodes whose pods a tally counts. Sets with the same id are the same.
type nodeSet struct {
	id string
	// has is nil for the set of all nodes.
	has func(*Node) bool
}

// tally returns the count of a census, which is kept up to date from then on.
func (c *Cluster) tally(who census, topologyKey string, where nodeSet) *tally {
	key := tallyKey{topologyKey: topologyKey, nodes: where.id, liveOnly: who.liveOnly}
	for _, m := range who.matchers {
		key.matchers += m.id
	}
	l := c.layout
	if t := l.tallies[key]; t != nil {
		return t
	}
	t := l.newTally(topologyKey)
	t.census, l.tallies[key] = who, t
	if where.has != nil {
		t.counted, t.inhabited = make([]bool, len(l.nodes)), make([]bool, t.domains)
		for i, n := range l.nodes {
			t.counted[i] = t.domainOf[i] >= 0 && where.has(n)
			if t.counted[i] {
				t.inhabited[t.domainOf[i]] = true
			}
		}
	}
	for _, group := range c.cohorts {
		if who.includes(group.sample, c.objects) {
			group.tallies = append(group.tallies, t)
			t.addAll(group.onNode)
		}
	}
	return t
}

func (s *census) includes(pod *corev1.Pod, objects Objects) bool {
	for i := range s.matchers {
		if !s.matchers[i].matches(pod, objects) {
			return false
		}
	}
	return !s.liveOnly || pod.DeletionTimestamp == nil
}

func (t *tally) add(n *Node, by int32) {
	if at := n.position; at >= 0 && t.domainOf[at] >= 0 && (t.counted == nil || t.counted[at]) {
		t.counts[t.domainOf[at]] += by
		t.total += by
	}
}

func (t *tally) addAll(onNode map[*Node]int32) {
	for n, count := range onNode {
		t.add(n, count)
	}
}

// at returns the count in a node's domain, and whether it is in one.
func (t *tally) at(n *Node) (int32, bool) {
	if domain := t.domainOf[n.position]; domain >= 0 {
		return t.counts[domain], true
	}
	return 0, false
}

func (c *Cluster) countInCohort(p *Pod, n *Node, by int32) {
	group := c.cohorts[p.cohort]
	if group == nil {
		group = &cohort{sample: p.Pod, onNode: map[*Node]int32{}}
		c.cohorts[p.cohort] = group
		if c.layout != nil {
			for _, t := range c.layout.tallies {
				if t.includes(p.Pod, c.objects) {
					group.tallies = append(group.tallies, t)
				}
			}
		}
	}
	adjust(group.onNode, n, by)
	if len(group.onNode) == 0 {
		delete(c.cohorts, p.cohort)
	}
	if c.layout != nil {
		for _, t := range group.tallies {
			t.add(n, by)
		}
	}
}

func (c *Cluster) countWish(t *term, n *Node, by int32) {
	key := wishKey{t.id, t.topologyKey, t.required, t.weight}
	w := c.wishes[key]
	if w == nil {
		w = &wish{term: t, onNode: map[*Node]int32{}}
		c.wishes[key] = w
	}
	adjust(w.onNode, n, by)
	if len(w.onNode) == 0 {
		delete(c.wishes, key)
	}
	if c.layout != nil && w.tally != nil {
		w.tally.add(n, by)
	}
}

// wishers returns the tally of the pods that have a wish.
func (l *layout) wishers(w *wish) *tally {
	if w.tally == nil {
		w.tally = l.newTally(w.topologyKey)
		w.tally.addAll(w.onNode)
	}
	return w.tally
}
