// Package syncmap is a sync.Map with types, for what a controller's workers remember between reconciles.
package syncmap

import (
	"iter"
	"sync"
)

// Map is safe for concurrent use. Its zero value is empty.
type Map[K comparable, V any] struct{ m sync.Map }

// Load returns a key's value, or the zero value and false.
func (m *Map[K, V]) Load(key K) (V, bool) {
	stored, ok := m.m.Load(key)
	value, _ := stored.(V)
	return value, ok
}

// Store sets a key's value.
func (m *Map[K, V]) Store(key K, value V) { m.m.Store(key, value) }

// LoadOrStore returns a key's value, which is the given one if it had none.
func (m *Map[K, V]) LoadOrStore(key K, value V) V {
	stored, _ := m.m.LoadOrStore(key, value)
	return stored.(V)
}

// Delete removes a key, and reports whether it was there.
func (m *Map[K, V]) Delete(key K) bool {
	_, existed := m.m.LoadAndDelete(key)
	return existed
}

// Keys yields the keys, in no order.
func (m *Map[K, V]) Keys() iter.Seq[K] {
	return func(yield func(K) bool) {
		m.m.Range(func(key, _ any) bool { return yield(key.(K)) })
	}
}
