package kube

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
)

// A group is some of a cache's slots. Once it has been listed it keeps their order, so that the next list
// sorts only the newcomers. It is changed under the cache's lock, and listed under its read lock.
type group[T Object] struct {
	members map[*slot[T]]struct{}

	listing sync.Mutex
	order   order[T]
}

// An order is slots that were sorted, and what has happened since.
type order[T Object] struct {
	sorted []*slot[T]
	// moved says of each slot that has come or gone whether it is there now.
	moved map[*slot[T]]bool
}

func (o *order[T]) note(s *slot[T], there bool) {
	switch {
	case o.sorted == nil:
	case len(o.moved) > len(o.sorted): // nobody lists it any more, or sorting all is as quick
		*o = order[T]{}
	case o.moved == nil:
		o.moved = map[*slot[T]]bool{s: there}
	default:
		o.moved[s] = there
	}
}

// appendTo appends the objects in order. all gives the slots, should that be needed.
func (o *order[T]) appendTo(objects []T, all func() []*slot[T]) []T {
	if o.sorted == nil {
		o.sorted = all()
		slices.SortFunc(o.sorted, compareSlots)
	} else if len(o.moved) > 0 {
		o.merge()
	}
	objects = slices.Grow(objects, len(o.sorted))
	for _, s := range o.sorted {
		objects = append(objects, s.object)
	}
	return objects
}

func (o *order[T]) merge() {
	stayed := slices.DeleteFunc(o.sorted, func(s *slot[T]) bool {
		_, moved := o.moved[s]
		return moved
	})
	maps.DeleteFunc(o.moved, func(_ *slot[T], there bool) bool { return !there })
	merged := make([]*slot[T], 0, len(stayed)+len(o.moved))
	for _, s := range slices.SortedFunc(maps.Keys(o.moved), compareSlots) {
		at, _ := slices.BinarySearchFunc(stayed, s, compareSlots)
		merged, stayed = append(append(merged, stayed[:at]...), s), stayed[at:]
	}
	*o = order[T]{sorted: append(merged, stayed...)}
}

func (g *group[T]) len() int {
	if g == nil {
		return 0
	}
	return len(g.members)
}

func (g *group[T]) appendTo(objects []T) []T {
	if g == nil {
		return objects
	}
	g.listing.Lock()
	defer g.listing.Unlock()
	return g.order.appendTo(objects, func() []*slot[T] { return slices.AppendSeq(make([]*slot[T], 0, len(g.members)), maps.Keys(g.members)) })
}

func compareSlots[T Object](a, b *slot[T]) int { return compareKeys(a.object, b.object) }

func compareKeys[T Object](a, b T) int {
	return cmp.Or(strings.Compare(a.GetNamespace(), b.GetNamespace()), strings.Compare(a.GetName(), b.GetName()))
}
