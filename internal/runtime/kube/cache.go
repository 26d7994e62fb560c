package kube

import (
	"log/slog"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/internal/runtime/panics"
)

// Cache holds every object of one kind, without its managedFields. Lists come sorted by key.
type Cache[T Object] struct {
	feed
	log      *slog.Logger
	resource Resource[T]
	pods     podSharer // unused by other kinds

	// dispatch is held while a change is applied and handled.
	dispatch sync.Mutex
	handlers []*func(old, current T)

	mu      sync.RWMutex
	objects map[Key]*slot[T]
	indexes map[string]*index[T]
	// listing guards order under the read lock.
	listing sync.Mutex
	order   order[T]
}

// A slot keeps its place in the indexes while its object changes.
type slot[T Object] struct{ object T }

// Get returns the cached object.
func (c *Cache[T]) Get(key Key) (T, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if s, ok := c.objects[key]; ok {
		return s.object, true
	}
	var none T
	return none, false
}

// Named is Get for a kind that has no namespace.
func (c *Cache[T]) Named(name string) (T, bool) { return c.Get(Key{Name: name}) }

// Len returns the number of objects.
func (c *Cache[T]) Len() int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.objects)
}

// List returns every object.
func (c *Cache[T]) List() []T {
	c.mu.RLock()
	defer c.mu.RUnlock()
	c.listing.Lock()
	defer c.listing.Unlock()
	return c.order.appendTo([]T{}, func() []*slot[T] { return slices.Collect(maps.Values(c.objects)) })
}

// InNamespace returns the objects of one namespace.
func (c *Cache[T]) InNamespace(namespace string) []T { return c.By(namespaceIndex[T](), namespace) }

// CountIn returns the number of objects in one namespace.
func (c *Cache[T]) CountIn(namespace string) int { return c.Count(namespaceIndex[T](), namespace) }

func namespaceIndex[T Object]() Index[T] {
	return Index[T]{Name: "namespace", Values: func(o T) []string { return []string{o.GetNamespace()} }}
}

// OwnedBy returns the objects that name the owner in any reference, in whichever namespace.
func (c *Cache[T]) OwnedBy(owner types.UID) []T {
	return c.By(Index[T]{Name: "owner", Values: func(o T) []string {
		var owners []string
		for _, ref := range o.GetOwnerReferences() {
			owners = append(owners, string(ref.UID))
		}
		return owners
	}}, string(owner))
}

// Select returns the objects of a namespace that match. It looks only at those that carry the
// rarest label that the selector requires.
func (c *Cache[T]) Select(namespace string, selector labels.Selector) []T {
	requirements, selectable := selector.Requirements()
	if !selectable {
		return nil
	}
	var rarest Index[T]
	var values []string
	fewest := -1
	for _, r := range requirements {
		if op := r.Operator(); op != selection.Equals && op != selection.DoubleEquals && op != selection.In {
			continue
		}
		byLabel, wanted := labelIndex[T](r.Key()), r.Values().UnsortedList()
		count := 0
		for i, value := range wanted {
			wanted[i] = namespace + "/" + value
			count += c.Count(byLabel, wanted[i])
		}
		if fewest < 0 || count < fewest {
			rarest, values, fewest = byLabel, wanted, count
		}
	}
	var candidates []T
	if fewest < 0 {
		candidates = c.InNamespace(namespace)
	} else {
		candidates = c.By(rarest, values...)
	}
	if fewest >= 0 && len(requirements) == 1 {
		return candidates
	}
	return slices.DeleteFunc(candidates, func(o T) bool { return !selector.Matches(labels.Set(o.GetLabels())) })
}

func labelIndex[T Object](label string) Index[T] {
	return Index[T]{Name: "label " + label, Values: func(o T) []string {
		if value, ok := o.GetLabels()[label]; ok {
			return []string{o.GetNamespace() + "/" + value}
		}
		return nil
	}}
}

// OnChange calls handle for each object that is cached now, and then for each change, after the
// cache shows it. old is nil for a new object and current is nil for a deleted one; an object that
// was replaced by another of its name is one deletion and one addition.
//
// Handlers run one at a time on the goroutine that reads the watch. They must be quick, and must
// not wait for a lock that is held across a write.
func (c *Cache[T]) OnChange(handle func(old, current T)) (cancel func()) {
	c.dispatch.Lock()
	defer c.dispatch.Unlock()
	c.handlers = append(c.handlers, &handle)
	var none T
	for _, o := range c.List() {
		c.call(handle, none, o)
	}
	return func() {
		c.dispatch.Lock()
		defer c.dispatch.Unlock()
		c.handlers = slices.DeleteFunc(c.handlers, func(h *func(old, current T)) bool { return h == &handle })
	}
}

// OnEach is OnChange for a handler that treats the states alike: it is called with the old one, if
// there is one, and then with the current one.
func (c *Cache[T]) OnEach(handle func(T)) (cancel func()) {
	return c.OnChange(func(old, current T) {
		for _, o := range [...]T{old, current} {
			if !isNil(o) {
				handle(o)
			}
		}
	})
}

func (c *Cache[T]) put(o T) {
	o.SetManagedFields(nil)
	key := KeyOf(o)
	if old, ok := c.Get(key); ok && old.GetUID() != o.GetUID() {
		c.remove(old)
	}
	c.dispatch.Lock()
	defer c.dispatch.Unlock()
	c.mu.Lock()
	s, ok := c.objects[key]
	if !ok {
		s = &slot[T]{}
		c.objects[key] = s
		c.order.note(s, true)
	}
	old := s.object
	s.object = o
	c.reindex(s, old, o)
	c.mu.Unlock()
	c.notify(old, o)
}

// remove drops an object. Handlers are given what was cached, which is what they last saw.
func (c *Cache[T]) remove(o T) {
	c.dispatch.Lock()
	defer c.dispatch.Unlock()
	var none T
	c.mu.Lock()
	s, ok := c.objects[KeyOf(o)]
	if ok {
		delete(c.objects, KeyOf(o))
		c.order.note(s, false)
		c.reindex(s, s.object, none)
		o, s.object = s.object, none // an order may hold the slot for long
	}
	c.mu.Unlock()
	if ok {
		c.notify(o, none)
	}
}

// orCached returns the cached object if it is equal to o, and else o.
func (c *Cache[T]) orCached(o T) T {
	cached, ok := c.Get(KeyOf(o))
	if !ok || Object(cached) == Object(o) || cached.GetResourceVersion() != o.GetResourceVersion() {
		return o
	}
	o.SetManagedFields(nil)
	// The version alone won't do: once etcd has been restored, it is given out a second time.
	if equality.Semantic.DeepEqual(cached, o) {
		return cached
	}
	return o
}

// replace makes the cache hold exactly these objects.
func (c *Cache[T]) replace(objects []T) {
	c.mu.RLock()
	gone := maps.Clone(c.objects)
	c.mu.RUnlock()
	for _, o := range objects {
		s, known := gone[KeyOf(o)]
		delete(gone, KeyOf(o))
		if !known || Object(s.object) != Object(c.orCached(o)) {
			c.put(o)
		}
	}
	for _, s := range gone {
		c.remove(s.object)
	}
}

func (c *Cache[T]) notify(old, current T) {
	for _, handle := range c.handlers {
		c.call(*handle, old, current)
	}
}

// call keeps a handler that panics from taking the others, or the watch, with it.
func (c *Cache[T]) call(handle func(old, current T), old, current T) {
	o := current
	if isNil(o) {
		o = old
	}
	c.guard(o, func() { handle(old, current) })
}

func (c *Cache[T]) guard(o T, f func()) {
	err := panics.Catch(func() error {
		f()
		return nil
	})
	if err != nil {
		c.log.Error("a handler of a cache panicked", "resource", c.name.String(), "key", KeyOf(o).String(), panics.Attr(err))
	}
}

func isNil[T Object](o T) bool {
	var none T
	return Object(o) == Object(none)
}
