package kube

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/miniplane/miniplane/internal/wire"
)

// Pauses between two watches. They wait for the network, so they are wall time.
const (
	firstReconnect = 5 * time.Millisecond
	lastReconnect  = time.Second
	// A kind that the server does not have is asked for again ever more rarely.
	lastAbsentRetry = time.Minute
)

// feed is how far a cache has got, and who waits for it to get further.
type feed struct {
	progress sync.Mutex
	revision int64 // every event up to here has been handled
	filled   bool
	waiters  map[Key][]*waiter // the zero key: those who look again at every event
}

type waiter struct {
	done func() bool // called with progress held
	wake chan struct{}
}

// advance records that an event about key has been handled. With the zero key, it was about any.
func (f *feed) advance(key Key, resourceVersion string) {
	f.progress.Lock()
	defer f.progress.Unlock()
	f.filled = true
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
	if waiters = slices.DeleteFunc(waiters, drop); len(waiters) == 0 {
		delete(f.waiters, key)
	} else {
		f.waiters[key] = waiters
	}
}

// await waits until done holds, looking after each event about key. With a patience it gives up
// after that long, without an error.
func (f *feed) await(ctx context.Context, key Key, patience time.Duration, done func() bool) error {
	f.progress.Lock()
	if done() {
		f.progress.Unlock()
		return nil
	}
	w := &waiter{done: done, wake: make(chan struct{})}
	f.waiters[key] = append(f.waiters[key], w)
	f.progress.Unlock()

	var timeout <-chan time.Time
	if patience > 0 {
		timer := time.NewTimer(patience)
		defer timer.Stop()
		timeout = timer.C
	}
	select {
	case <-w.wake:
		return nil
	case <-timeout:
	case <-ctx.Done():
	}
	f.progress.Lock()
	defer f.progress.Unlock()
	f.dropWaiters(key, func(other *waiter) bool { return other == w })
	return ctx.Err()
}

// Reach waits until the cache has been filled, and has handled every event up to the revision.
func (f *feed) Reach(ctx context.Context, revision int64) error {
	return f.await(ctx, Key{}, 0, func() bool { return f.filled && f.revision >= revision })
}

// run keeps the cache up to date until ctx ends.
func (c *Cache[T]) run(ctx context.Context, log *slog.Logger) {
	resume, pause := "", firstReconnect
	for {
		before := resume
		err := c.follow(ctx, &resume)
		limit := lastReconnect
		switch {
		case ctx.Err() != nil:
			return
		case apierrors.IsResourceExpired(err), apierrors.IsGone(err), apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge):
			resume = ""
		case apierrors.IsNotFound(err):
			c.replace(nil)
			c.advance(Key{}, "")
			resume, limit = "", lastAbsentRetry
		case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
			log.Error("the apiserver refuses a watch", "resource", c.resource.kind.Resource, "error", err)
		case err != nil:
			log.Debug("watch ended", "resource", c.resource.kind.Resource, "error", err)
		}
		if resume != before || err == nil {
			pause = firstReconnect
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		pause = min(2*pause, limit)
	}
}

// follow runs one watch, and keeps *resume at the version from which the next can go on.
func (c *Cache[T]) follow(ctx context.Context, resume *string) error {
	var initial []T
	return c.resource.watchEncoded(ctx, "", metav1.ListOptions{ResourceVersion: *resume}, func(eventType watch.EventType, data []byte) error {
		o, err := c.decode(eventType, data)
		switch {
		case err != nil:
			return err
		case *resume == "" && eventType != watch.Bookmark:
			initial = append(initial, o)
			return nil
		case *resume == "" && !IsInitialEventsEnd(o):
			return nil
		case *resume == "":
			c.replace(initial)
			initial = nil
		case eventType == watch.Deleted:
			c.remove(o)
		case eventType != watch.Bookmark:
			c.put(o)
		}
		*resume = o.GetResourceVersion()
		c.advance(KeyOf(o), *resume)
		return nil
	})
}

// decode reads as much of an event's object as the cache needs.
func (c *Cache[T]) decode(eventType watch.EventType, data []byte) (T, error) {
	o := c.resource.kind.blank()
	if eventType == watch.Deleted {
		if key, version, ok := peek(data); ok {
			o.SetNamespace(key.Namespace)
			o.SetName(key.Name)
			o.SetResourceVersion(version)
			return o, nil
		}
	}
	if pod, ok := Object(o).(*corev1.Pod); ok {
		return o, c.pods.decode(data, pod, func(key Key) *corev1.Pod {
			cached, _ := c.Get(key)
			return Object(cached).(*corev1.Pod)
		})
	}
	err := decode(data, o)
	if message, ok := Object(o).(wire.Message); ok {
		spellQuantities(message)
	}
	return o, err
}

// spellQuantities makes an object safe to encode on many goroutines: a quantity writes its text into
// itself the first time that it is measured.
func spellQuantities(message wire.Message) { message.Size() }

func revisionOf(resourceVersion string) int64 {
	revision, _ := strconv.ParseInt(resourceVersion, 10, 64) // none counts as the oldest
	return revision
}
