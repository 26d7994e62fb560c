package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Index finds objects by values derived from them. A cache builds it when it is first asked, and
// knows it by its name from then on.
type Index[T Object] struct {
	Name   string
	Values func(T) []string
}

// PodsByNode finds the pods bound to a node, or with "" the unbound ones.
var PodsByNode = Index[*corev1.Pod]{Name: "node", Values: func(pod *corev1.Pod) []string {
	return []string{pod.Spec.NodeName}
}}

type index[T Object] struct {
	values func(T) []string
	slots  map[string]*group[T]
}

// By returns the objects that have one of the values, once for each value that they have.
func (c *Cache[T]) By(by Index[T], values ...string) []T {
	built := c.index(by)
	var objects []T
	c.mu.RLock()
	for _, value := range values {
		objects = built.slots[value].appendTo(objects)
	}
	c.mu.RUnlock()
	if len(values) > 1 {
		slices.SortFunc(objects, compareKeys)
	}
	return objects
}

// Count returns the number of objects that have the value.
func (c *Cache[T]) Count(by Index[T], value string) int {
	built := c.index(by)
	c.mu.RLock()
	defer c.mu.RUnlock()
	return built.slots[value].len()
}

func (c *Cache[T]) index(by Index[T]) *index[T] {
	c.mu.RLock()
	built := c.indexes[by.Name]
	c.mu.RUnlock()
	if built != nil {
		return built
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	built = c.indexes[by.Name]
	if built == nil {
		built = &index[T]{values: by.Values, slots: map[string]*group[T]{}}
		for _, s := range c.objects {
			built.move(s, nil, c.valuesOf(built, s.object))
		}
		c.indexes[by.Name] = built
	}
	return built
}

func (c *Cache[T]) reindex(s *slot[T], old, current T) {
	for _, built := range c.indexes {
		if from, to := c.valuesOf(built, old), c.valuesOf(built, current); !slices.Equal(from, to) {
			built.move(s, from, to)
		}
	}
}

// valuesOf runs with the cache locked, so a panic must not get out of it.
func (c *Cache[T]) valuesOf(built *index[T], o T) (values []string) {
	if !isNil(o) {
		c.guard(o, func() { values = built.values(o) })
	}
	return values
}

func (i *index[T]) move(s *slot[T], from, to []string) {
	for _, value := range from {
		if g := i.slots[value]; g != nil {
			delete(g.members, s)
			g.order.note(s, false)
		}
		if i.slots[value].len() == 0 {
			delete(i.slots, value)
		}
	}
	for _, value := range to {
		if i.slots[value] == nil {
			i.slots[value] = &group[T]{members: map[*slot[T]]struct{}{}}
		}
		i.slots[value].members[s] = struct{}{}
		i.slots[value].order.note(s, true)
	}
}
