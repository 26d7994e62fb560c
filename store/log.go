package store

import (
	"errors"
	"slices"
	"sort"
	"sync"
)

// ErrExpired means that the changes after a revision are no longer kept.
var ErrExpired = errors.New("the revision is too old")

// Log keeps the latest changes, up to a size. Readers hold a revision and no buffer, so one that
// stops reading costs nothing until it falls off the end.
type Log struct {
	limit int // in bytes

	mu      sync.Mutex
	changes []*Change
	size    int
	floor   int64         // every change after this revision is kept
	grown   chan struct{} // nil unless someone waits
}

// After returns up to limit changes that follow a revision. If there are none, it returns a
// channel that closes when there may be.
func (l *Log) After(revision int64, limit int) ([]*Change, <-chan struct{}, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if revision < l.floor {
		return nil, nil, ErrExpired
	}
	if rest := l.changes[l.index(revision):]; len(rest) > 0 {
		end := min(limit, len(rest))
		for end < len(rest) && rest[end].Revision == rest[end-1].Revision {
			end++ // a revision is never split
		}
		return slices.Clone(rest[:end]), nil, nil
	}
	if l.grown == nil {
		l.grown = make(chan struct{})
	}
	return nil, l.grown, nil
}

// Kept returns the floor, and every change after it.
func (l *Log) Kept() (floor int64, changes []*Change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.floor, slices.Clone(l.changes[l.index(l.floor):])
}

// Floor returns the oldest revision that After accepts.
func (l *Log) Floor() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.floor
}

func (l *Log) index(revision int64) int {
	return sort.Search(len(l.changes), func(i int) bool { return l.changes[i].Revision > revision })
}

func (l *Log) append(c *Change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.changes = append(l.changes, c)
	l.size += c.size()
	for l.size > l.limit && len(l.changes) > 1 {
		l.dropOldest()
	}
	l.wake()
}

// forget drops the changes up to a revision.
func (l *Log) forget(revision int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.changes) > 0 && l.changes[0].Revision <= revision {
		l.dropOldest()
	}
	l.changes = slices.Clone(l.changes)
}

// restart empties the log after a gap that ends at the revision.
func (l *Log) restart(revision int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.changes, l.size, l.floor = nil, 0, revision
	l.wake()
}

func (l *Log) dropOldest() {
	l.floor = l.changes[0].Revision
	l.size -= l.changes[0].size()
	l.changes[0], l.changes = nil, l.changes[1:]
}

func (l *Log) wake() {
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
}
