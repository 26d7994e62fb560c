package mirror

import (
	"iter"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/third_party/forked/golang/btree"
)

// A World is all that the user may list, at one revision. It never changes.
type World struct {
	// Kinds are by ID, and include those that the user may not list.
	Kinds map[string]*Kind
	// History goes on past Revision in a world of the past.
	History  *History
	Revision int64

	// Time is the cluster's, by which a pod has been starting for too long.
	Time time.Time

	*contents
}

// contents are shared by the worlds of one revision.
type contents struct {
	objects *btree.BTree[*Object]
	// cloning is held for objects.Clone, which writes to what it clones.
	cloning sync.Mutex

	deriving sync.Once
	derived  derived
}

// AsOf returns the same world at another time.
func (w *World) AsOf(t time.Time) *World {
	later := *w
	later.Time = t
	return &later
}

// At returns the world as it was at a revision, or at the nearest one that its history has.
func (w *World) At(revision int64) *World {
	w.cloning.Lock()
	past := &World{Kinds: w.Kinds, History: w.History, Revision: min(max(revision, w.History.Floor), w.Revision), contents: &contents{objects: w.objects.Clone()}}
	w.cloning.Unlock()
	for _, write := range slices.Backward(w.History.After(past.Revision)) {
		if write.Old != nil {
			past.objects.ReplaceOrInsert(write.Old)
		} else {
			past.objects.Delete(write.New)
		}
	}
	return past
}

// Get returns an object, or nil.
func (w *World) Get(id ID) *Object {
	o, _ := w.objects.Get(&Object{ID: id})
	return o
}

// All yields every object, in the order of their IDs.
func (w *World) All() iter.Seq[*Object] {
	return func(yield func(*Object) bool) { w.objects.Ascend(yield) }
}

// Of yields the objects of a kind in a namespace or, with "", in all.
func (w *World) Of(kind, namespace string) iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		w.objects.AscendGreaterOrEqual(&Object{ID: ID{Kind: kind, Namespace: namespace}}, func(o *Object) bool {
			return o.Kind == kind && (namespace == "" || o.Namespace == namespace) && yield(o)
		})
	}
}

// Sees reports whether an object would be in the world if it existed.
func (w *World) Sees(id ID) bool {
	kind := w.Kinds[id.Kind]
	return kind != nil && kind.Journaled && (kind.OpenIn(id.Namespace) || id.Kind == Namespace && kind.OpenIn(id.Name))
}
