package guest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// informer is a shared informer that knows when it has handled a write. client-go's does not: an event
// passes through two buffers there, and nothing tells when they are empty. Here client-go's reflector
// writes straight to the store.
type informer struct {
	// It is never run. It lends its indexer, and the methods that a later client-go may add.
	cache.SharedIndexInformer
	feed

	resync  time.Duration
	promise *promise
	synced  signal

	// changing keeps a new handler's first objects apart from the events that follow.
	changing sync.Mutex

	// The rest is under the guests' lock.
	started, stopped bool
	transform        cache.TransformFunc
	onError          cache.WatchErrorHandlerWithContext
	handlers         []*handler
}

// NewInformer is cache.NewSharedIndexInformer. Waits hold on until it runs.
func (g *Guests) NewInformer(source cache.ListerWatcher, example runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
	i := &informer{
		SharedIndexInformer: cache.NewSharedIndexInformer(source, example, 0, indexers),
		feed:                newFeed(g, source, example), resync: resync, onError: cache.DefaultWatchErrorHandler,
	}
	i.synced, i.promise = newSignal(i.name), g.promise(i.name, false)
	return i
}

func (i *informer) Run(stop <-chan struct{}) { i.RunWithContext(wait.ContextForChannel(stop)) }

func (i *informer) RunWithContext(ctx context.Context) {
	if !i.start() {
		return
	}
	i.follow(ctx, store{i}, i.onError)
	unlock := i.g.lock()
	handlers := i.handlers
	for _, h := range handlers {
		h.stop()
	}
	i.stopped, i.handlers, i.g.informers = true, nil, without(i.g.informers, i)
	unlock()
	for _, h := range handlers {
		<-h.ShutdownChan()
	}
}

func (i *informer) start() bool {
	defer i.g.lock()()
	if i.started {
		return false
	}
	i.started = true
	i.g.begun++
	i.g.promises, i.g.informers = without(i.g.promises, i.promise), append(i.g.informers, i)
	for _, h := range i.handlers {
		h.scheduleResync()
	}
	return true
}

func (i *informer) busy() bool {
	return i.behind() || slices.ContainsFunc(i.handlers, (*handler).busy)
}

func (i *informer) inHand() (work []piece) {
	for _, h := range i.handlers {
		if h.busy() {
			work = append(work, piece{"an event handler of " + i.name + " has not returned", h.handled})
		}
	}
	if i.behind() {
		work = append(work, i.lag())
	}
	return work
}

func (i *informer) HasSynced() bool { return i.synced.comes() }

func (i *informer) HasSyncedChecker() cache.DoneChecker { return i.synced }

// GetController returns the informer itself, which has all of a controller's methods.
func (i *informer) GetController() cache.Controller { return i }

func (i *informer) IsStopped() bool {
	i.g.mu.Lock()
	defer i.g.mu.Unlock()
	return i.stopped
}

func (i *informer) SetTransform(transform cache.TransformFunc) error {
	return i.beforeStart(func() { i.transform = transform })
}

func (i *informer) SetWatchErrorHandler(handle cache.WatchErrorHandler) error {
	return i.SetWatchErrorHandlerWithContext(func(_ context.Context, r *cache.Reflector, err error) { handle(r, err) })
}

func (i *informer) SetWatchErrorHandlerWithContext(handle cache.WatchErrorHandlerWithContext) error {
	return i.beforeStart(func() {
		if handle != nil {
			i.onError = handle
		}
	})
}

func (i *informer) beforeStart(set func()) error {
	i.g.mu.Lock()
	defer i.g.mu.Unlock()
	if i.started {
		return errors.New("informer has already started")
	}
	set()
	return nil
}

func (i *informer) AddEventHandler(h cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(h, cache.HandlerOptions{})
}

func (i *informer) AddEventHandlerWithResyncPeriod(h cache.ResourceEventHandler, resync time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(h, cache.HandlerOptions{ResyncPeriod: &resync})
}

func (i *informer) AddEventHandlerWithOptions(target cache.ResourceEventHandler, options cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	i.changing.Lock()
	defer i.changing.Unlock()
	objects := i.objects()
	defer i.g.lock()()
	if i.stopped {
		return nil, fmt.Errorf("handler %v was not added to shared informer because it has stopped already", target)
	}
	h := newHandler(i, target)
	// As in client-go, an informer without a period of its own never resyncs.
	if period := ptr.Deref(options.ResyncPeriod, i.resync); period > 0 && i.resync > 0 {
		h.resync = max(period, time.Second)
	}
	i.handlers = append(i.handlers, h)
	if i.started {
		h.scheduleResync()
	}
	if cache.IsDone(i.synced) {
		for _, o := range objects {
			h.send(func(to cache.ResourceEventHandler) { to.OnAdd(o, true) })
		}
		h.sendSynced()
	}
	return h, nil
}

func (i *informer) RemoveEventHandler(registration cache.ResourceEventHandlerRegistration) error {
	h, ok := registration.(*handler)
	if !ok {
		return fmt.Errorf("invalid key type %T", registration)
	}
	defer i.g.lock()()
	if slices.Contains(i.handlers, h) {
		h.stop()
		i.handlers = without(i.handlers, h)
	}
	return nil
}

// signal is a cache.DoneChecker.
type signal struct {
	name string
	done chan struct{}
}

func newSignal(name string) signal { return signal{name, make(chan struct{})} }

func (s signal) Name() string { return s.name }

func (s signal) Done() <-chan struct{} { return s.done }

// comes waits a moment for the signal. Those who ask poll every 100 ms, and would lose most of that at each start.
func (s signal) comes() bool {
	if cache.IsDone(s) {
		return true
	}
	select {
	case <-s.done:
		return true
	case <-time.After(50 * time.Millisecond):
		return false
	}
}
