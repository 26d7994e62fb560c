package guest

import (
	"maps"
	"slices"

	"k8s.io/client-go/tools/cache"
)

// event is a call of a handler.
type event func(to cache.ResourceEventHandler)

// store is where an informer's reflector writes. It keeps the indexer, and tells the handlers.
type store struct{ *informer }

func (s store) Add(o any) error { return s.Update(o) }

func (s store) Update(o any) error {
	return s.change(o, func(o any, old any, had bool) (event, error) {
		return put(o, old, had, false), s.GetIndexer().Update(o)
	})
}

func (s store) Delete(o any) error {
	return s.change(o, func(o any, _ any, _ bool) (event, error) {
		return func(to cache.ResourceEventHandler) { to.OnDelete(o) }, s.GetIndexer().Delete(o)
	})
}

func put(o, old any, had, initial bool) event {
	if had {
		return func(to cache.ResourceEventHandler) { to.OnUpdate(old, o) }
	}
	return func(to cache.ResourceEventHandler) { to.OnAdd(o, initial) }
}

func (s store) change(o any, apply func(o, old any, had bool) (event, error)) error {
	o, err := s.transformed(o)
	if err != nil {
		return err
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	old, had, err := s.GetIndexer().Get(o)
	if err != nil {
		return err
	}
	e, err := apply(o, old, had)
	if err == nil {
		s.tell(e)
	}
	return err
}

func (s store) transformed(o any) (any, error) {
	if s.transform == nil {
		return o, nil
	}
	return s.transform(o)
}

// Replace tells of the objects in the order of their keys, so that it is the same in every run.
func (s store) Replace(list []any, version string) (err error) {
	current := map[string]any{}
	for n := range list {
		if list[n], err = s.transformed(list[n]); err != nil {
			return err
		}
		key, err := cache.MetaNamespaceKeyFunc(list[n])
		if err != nil {
			return err
		}
		current[key] = list[n]
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	before, initial := s.byKey(), !cache.IsDone(s.synced)
	if err := s.GetIndexer().Replace(list, version); err != nil {
		return err
	}
	var events []event
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if current[key] == nil {
			events = append(events, func(to cache.ResourceEventHandler) {
				to.OnDelete(cache.DeletedFinalStateUnknown{Key: key, Obj: before[key]})
			})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(current)) {
		old, had := before[key]
		events = append(events, put(current[key], old, had, initial))
	}
	s.tell(events...)
	if initial {
		s.markSynced()
	}
	s.reach(version)
	return nil
}

func (s store) markSynced() {
	defer s.g.lock()()
	close(s.synced.done)
	for _, h := range s.handlers {
		h.sendSynced()
	}
}

// Resync is never called: handlers have timers of their own, on cluster time.
func (store) Resync() error { return nil }

// UpdateResourceVersion is called after each event, a bookmark included.
func (s store) UpdateResourceVersion(version string) {
	s.GetIndexer().Bookmark(version)
	s.reach(version)
}

func (i *informer) tell(events ...event) {
	defer i.g.lock()()
	for _, h := range i.handlers {
		for _, e := range events {
			h.send(e)
		}
	}
}

// byKey and objects are called with changing held.
func (i *informer) byKey() map[string]any {
	objects := map[string]any{}
	for _, key := range i.GetIndexer().ListKeys() {
		objects[key], _, _ = i.GetIndexer().GetByKey(key) // an indexer in memory has no errors
	}
	return objects
}

func (i *informer) objects() (objects []any) {
	byKey := i.byKey()
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		objects = append(objects, byKey[key])
	}
	return objects
}
