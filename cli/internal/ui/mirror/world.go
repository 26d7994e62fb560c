package mirror

import (
	"iter"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/third_party/forked/golang/btree"

	"github.com/miniplane/miniplane/internal/model/podstate"
)

// A World is all that the user may list, at one revision. It never changes.
type World struct {
	// Kinds are by ID, and include those that the user may not list.
	Kinds map[string]*Kind
	// History goes on past Revision in a world of the past.
	History  *History
	Revision int64

	objects *btree.BTree[*Object]
	// cloning is held for objects.Clone, which writes to what it clones.
	cloning sync.Mutex

	slicing sync.Once
	slices  map[ID][]*discoveryv1.EndpointSlice
	losing  sync.Once
	lost    map[string]bool
}

// At returns the world as it was at a revision, or at the nearest one that its history has.
func (w *World) At(revision int64) *World {
	w.cloning.Lock()
	past := &World{Kinds: w.Kinds, History: w.History, Revision: min(max(revision, w.History.Floor), w.Revision), objects: w.objects.Clone()}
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

// Slices returns a Service's EndpointSlices.
func (w *World) Slices(service ID) []*discoveryv1.EndpointSlice {
	w.slicing.Do(func() {
		w.slices = map[ID][]*discoveryv1.EndpointSlice{}
		for o := range w.Of(EndpointSlice, "") {
			if slice := Source[*discoveryv1.EndpointSlice](o); slice != nil {
				id := ID{Service, o.Namespace, o.Labels[discoveryv1.LabelServiceName]}
				w.slices[id] = append(w.slices[id], slice)
			}
		}
	})
	return w.slices[service]
}

// Status says how an object is. That of a Service is in its EndpointSlices, and a pod's own is not to be
// believed while its node is lost.
func (w *World) Status(o *Object) Status {
	switch source := o.source.(type) {
	case *corev1.Service:
		if !o.Deleted && source.Spec.Type != corev1.ServiceTypeExternalName && len(w.Slices(o.ID)) > 0 {
			return serviceStatus(source, w.Slices(o.ID))
		}
	case *corev1.Pod:
		if w.isLost(source.Spec.NodeName) && !podstate.Terminal(source) {
			return Status{o.status.State + ", on a lost node", Unwell}
		}
	}
	return o.status
}

func (w *World) isLost(node string) bool {
	w.losing.Do(func() {
		w.lost = map[string]bool{}
		for o := range w.Of(Node, "") {
			if o.lost {
				w.lost[o.Name] = true
			}
		}
	})
	return w.lost[node]
}
