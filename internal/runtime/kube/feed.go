package kube

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// feed is how far a cache has got, and who waits for it to get further.
type feed struct {
	name schema.GroupResource
	// optional is set if the parts work on without this cache, as they do without a custom kind's.
	optional bool
	// foreign is set for a kind of an extension apiserver. That need not stream its objects at the start of
	// a watch, and while it is down nobody waits for it.
	foreign bool
	// received counts the events that have come in.
	received atomic.Uint64
	// retry cuts short the pause after a watch that failed.
	retry chan struct{}

	progress sync.Mutex
	revision int64 // every event up to here has been handled
	filled   bool
	// failure is why the last watch ended, until the next brings something.
	failure error
	// refused holds while an optional cache has been refused its objects, so nobody need wait for it.
	refused bool
	// overtaken says that a retry has been asked for since this watch began, so its refusal is not the last word.
	overtaken bool
	stopped   bool
	waiters   map[Key][]*waiter // the zero key: those who look again at every event
}

type waiter struct {
	done func() bool // called with progress held
	wake chan struct{}
}

// advance records that an event about key has been handled. With the zero key, it was about any.
func (f *feed) advance(key Key, resourceVersion string) {
	f.progress.Lock()
	defer f.progress.Unlock()
	f.filled, f.failure, f.refused = true, nil, false
	f.revision = revisionOf(resourceVersion)
	if key != (Key{}) {
		f.release(key)
		f.release(Key{})
		return
	}
	for key := range f.waiters {
		f.release(key)
	}
}

// begin records that a watch is about to be asked for.
func (f *feed) begin() {
	f.progress.Lock()
	defer f.progress.Unlock()
	f.overtaken = false
}

// fail records why a watch has ended. final says that the server has answered so.
func (f *feed) fail(err error, final bool) {
	f.progress.Lock()
	defer f.progress.Unlock()
	f.failure, f.refused = err, final && f.optional && !f.overtaken || f.foreign
	f.release(Key{})
}

// tryAgain has a cache that was refused ask once more, and be waited for until it has the answer.
func (f *feed) tryAgain() {
	f.progress.Lock()
	defer f.progress.Unlock()
	if f.refused && !f.foreign {
		f.refused, f.overtaken = false, true
		select {
		case f.retry <- struct{}{}:
		default:
		}
	}
}

func (f *feed) release(key Key) {
	f.dropWaiters(key, func(w *waiter) bool {
		done := w.done()
		if done {
			close(w.wake)
		}
		return done
	})
}

func (f *feed) dropWaiters(key Key, drop func(*waiter) bool) {
	waiters, ok := f.waiters[key]
	if !ok {
		return
	}
	waiters = slices.DeleteFunc(waiters, drop)
	if len(waiters) == 0 {
		delete(f.waiters, key)
	} else {
		f.waiters[key] = waiters
	}
}

// addWaiter returns a waiter that is woken once done holds after an event about key, or nil if it holds now.
func (f *feed) addWaiter(key Key, done func() bool) *waiter {
	f.progress.Lock()
	defer f.progress.Unlock()
	if done() {
		return nil
	}
	w := &waiter{done: done, wake: make(chan struct{})}
	f.waiters[key] = append(f.waiters[key], w)
	return w
}

func (f *feed) removeWaiter(key Key, w *waiter) {
	f.progress.Lock()
	defer f.progress.Unlock()
	f.dropWaiters(key, func(other *waiter) bool { return other == w })
}

// await waits until done holds, looking after each event about key, but no longer than patience.
func (f *feed) await(ctx context.Context, key Key, patience time.Duration, done func() bool) {
	w := f.addWaiter(key, done)
	if w == nil {
		return
	}
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-w.wake:
		return
	case <-timer.C:
	case <-ctx.Done():
	}
	f.removeWaiter(key, w)
}

// Reach waits until the cache has been filled, and has handled every event up to the revision. It
// gives up if no event comes for Patience. An optional cache that the server refuses to fill has
// nothing to handle, and is not waited for.
func (f *feed) Reach(ctx context.Context, revision int64) error {
	w := f.addWaiter(Key{}, func() bool { return f.reached(revision) })
	if w == nil {
		return nil
	}
	defer f.removeWaiter(Key{}, w)
	err := AwaitProgress(ctx, w.wake, f.received.Load, func() error {
		if err := f.behind(revision); err != nil {
			return apierrors.NewServiceUnavailable(fmt.Sprintf("no progress for %s: %v", Patience, err))
		}
		return nil
	})
	if ctx.Err() != nil {
		return fmt.Errorf("waiting for the cache of %s: %w", f.name, context.Cause(ctx))
	}
	return err
}

func (f *feed) reached(revision int64) bool {
	return f.refused || f.stopped || f.filled && f.revision >= revision
}

// behind says how a cache falls short of a revision, if it does.
func (f *feed) behind(revision int64) error {
	f.progress.Lock()
	defer f.progress.Unlock()
	switch {
	case f.reached(revision):
		return nil
	case f.failure != nil:
		return fmt.Errorf("the cache of %s can't be kept up to date: %w", f.name, f.failure)
	case !f.filled:
		return fmt.Errorf("the cache of %s has not been sent its objects", f.name)
	}
	return fmt.Errorf("the cache of %s is at revision %d, and not yet at %d", f.name, f.revision, revision)
}

// stop lets go those who wait for a cache that has been released, which has nothing more to handle.
func (f *feed) stop() {
	f.progress.Lock()
	defer f.progress.Unlock()
	f.stopped = true
	f.release(Key{})
}

func revisionOf(resourceVersion string) int64 {
	revision, _ := strconv.ParseInt(resourceVersion, 10, 64) // none counts as the oldest
	return revision
}
