package loop

import (
	"cmp"
	"container/heap"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/internal/model/placement"
)

// An entry is a pod that is not bound yet. It is active, parked, or neither while it is being bound
// or backs off.
type entry struct {
	pod *placement.Pod
	// index is its place among the active, or -1.
	index             int
	arrival, failures int

	// What the last attempt found.
	message    string
	relational bool
	nominated  string
	victims    []*placement.Pod

	// hopes are the only nodes that had gained room for it by the bulletin that it last heard.
	hopes []*placement.Node
	heard int
}

func (e *entry) hopeful() bool {
	return slices.ContainsFunc(e.hopes, func(n *placement.Node) bool { return n.HasRoom(e.pod) })
}

// pending holds the entries.
type pending struct {
	entries  map[types.UID]*entry
	active   activeHeap
	parked   map[*entry]struct{}
	arrivals int
}

func newPending() *pending {
	return &pending{entries: map[types.UID]*entry{}, parked: map[*entry]struct{}{}}
}

// put returns a pod's entry, which holds this state of it from now on.
func (p *pending) put(pod *placement.Pod) *entry {
	e := p.entries[pod.UID]
	if e == nil {
		p.arrivals++
		e = &entry{index: -1, arrival: p.arrivals}
		p.entries[pod.UID] = e
	}
	e.pod, e.hopes = pod, nil
	return e
}

func (p *pending) remove(uid types.UID) *entry {
	e := p.entries[uid]
	if e != nil {
		delete(p.entries, uid)
		delete(p.parked, e)
		if e.index >= 0 {
			heap.Remove(&p.active, e.index)
		}
	}
	return e
}

func (p *pending) activate(e *entry) {
	delete(p.parked, e)
	if e.index < 0 {
		heap.Push(&p.active, e)
	}
}

func (p *pending) park(e *entry) { p.parked[e] = struct{}{} }

// unpark activates the parked entries that pick reports true for.
func (p *pending) unpark(pick func(*entry) bool) {
	for e := range p.parked {
		e.hopes = nil
		if pick(e) {
			p.activate(e)
		}
	}
}

func (p *pending) idle() bool { return len(p.active) == 0 }

func (p *pending) pop() *entry { return heap.Pop(&p.active).(*entry) }

// activeHeap puts higher priority first, and then the older pod.
type activeHeap []*entry

func (h activeHeap) Len() int { return len(h) }

func (h activeHeap) Less(i, j int) bool {
	a, b := h[i].pod, h[j].pod
	if order := cmp.Or(cmp.Compare(b.Priority, a.Priority), a.CreationTimestamp.Compare(b.CreationTimestamp.Time)); order != 0 {
		return order < 0
	}
	return h[i].arrival < h[j].arrival
}

func (h activeHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *activeHeap) Push(x any) {
	e := x.(*entry)
	e.index, *h = len(*h), append(*h, e)
}

func (h *activeHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last], *h, e.index = nil, (*h)[:last], -1
	return e
}
