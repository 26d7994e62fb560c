// Package heaps is a typed container/heap whose items know their place, and so can be taken out of it.
package heaps

import "container/heap"

// Item is a pointer to something that embeds a [Place].
type Item[T any] interface {
	Before(other T) bool
	HeapPlace() *Place
}

// Place is where an item is in its heap. The zero value is in none.
type Place struct{ after int }

// HeapPlace is how a heap finds the place in an item.
func (p *Place) HeapPlace() *Place { return p }

// InHeap reports whether the item is in a heap.
func (p *Place) InHeap() bool { return p.after > 0 }

// Heap has its first item at 0. The zero value is empty.
type Heap[T Item[T]] []T

// Add adds an item that is in no heap.
func (h *Heap[T]) Add(item T) { heap.Push((*items[T])(h), item) }

// Remove takes out an item that is in the heap.
func (h *Heap[T]) Remove(item T) { heap.Remove((*items[T])(h), item.HeapPlace().after-1) }

// TakeFirst takes out the first item, and returns it.
func (h *Heap[T]) TakeFirst() T { return heap.Pop((*items[T])(h)).(T) }

// items is a heap.Interface.
type items[T Item[T]] []T

func (h items[T]) Len() int { return len(h) }

func (h items[T]) Less(i, j int) bool { return h[i].Before(h[j]) }

func (h items[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].HeapPlace().after, h[j].HeapPlace().after = i+1, j+1
}

func (h *items[T]) Push(x any) {
	item := x.(T)
	*h = append(*h, item)
	item.HeapPlace().after = len(*h)
}

func (h *items[T]) Pop() any {
	last := len(*h) - 1
	item := (*h)[last]
	clear((*h)[last:])
	*h = (*h)[:last]
	item.HeapPlace().after = 0
	return item
}
