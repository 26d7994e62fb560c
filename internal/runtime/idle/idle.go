// Package idle says when a cluster has nothing left to do until more time passes: no key is queued or
// being reconciled, and every write so far has reached the handlers of every cache. A start, Settle
// and each step of a skip wait for that. It can be known only of the parts in one process.
package idle

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Tracker counts the work that the parts of a process have in hand. The zero value is idle.
type Tracker struct {
	mu sync.Mutex
	// count is the work in hand, foreground the part of it that is Foreground, and begun all there has been.
	count, foreground int
	begun             uint64
	noWork            chan struct{} // nil unless someone waits
	parts             []*Part
	caches            []*kube.Caches
	source            Source
	guests            Guests
	// first is the part of count that is First.
	first   int
	noFirst chan struct{} // nil unless someone waits
	last    func()

	spins spinDetector
}

// Source is the apiserver in this process, which knows what the caches have yet to be sent.
type Source interface {
	// Sync waits until Latest knows of every write that has been answered.
	Sync(context.Context) error
	// Revision returns that of the last write of all.
	Revision() int64
	// Latest returns the revision of the last write to a resource.
	Latest(schema.GroupVersionResource) int64
}

// SetSource has waits include the events that are on their way. Without a source they count only the
// work that has arrived.
func (t *Tracker) SetSource(source Source) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.source = source
}

// Include has waits include a set of caches, which has been started, until exclude is called.
func (t *Tracker) Include(caches *kube.Caches) (exclude func()) { return add(t, &t.caches, caches) }

// add puts an item on one of the tracker's lists, which are replaced and never changed.
func add[T comparable](t *Tracker, list *[]T, item T) (remove func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	*list = append(slices.Clip(*list), item)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		*list = slices.DeleteFunc(slices.Clone(*list), func(other T) bool { return other == item })
	}
}

// Work is a kind of work. A wait is for all.
type Work int

const (
	// Foreground work is a reconcile.
	Foreground Work = iota
	// Background work, such as writing Events, does not make the cluster Busy.
	Background
	// First work is Foreground work that samples the cluster on a tick.
	First
)

// Begin notes a piece of work. The cluster is not idle until its End.
func (t *Tracker) Begin(work Work) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.count++
	t.begun++
	if work != Background {
		t.foreground++
	}
	if work == First {
		t.first++
	}
}

// End notes that a piece of work is done.
func (t *Tracker) End(work Work) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.count--
	if work != Background {
		t.foreground--
	}
	if work == First {
		t.first--
	}
	if t.first == 0 && t.noFirst != nil {
		close(t.noFirst)
		t.noFirst = nil
	}
	if t.count == 0 && t.noWork != nil {
		close(t.noWork)
		t.noWork = nil
	}
}

// Busy reports whether there is so much foreground work that the rest should make way for it.
func (t *Tracker) Busy() bool {
	const many = 64
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.foreground >= many
}
