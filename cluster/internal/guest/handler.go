package guest

import (
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/miniplane/miniplane/internal/runtime/clock"
)

// handler takes an informer's events to one ResourceEventHandler, in order. As in client-go it has a
// goroutine to itself, since it may wait for a cache. Its state is under the guests' lock.
type handler struct {
	informer *informer
	target   cache.ResourceEventHandler
	resync   time.Duration
	synced   signal
	finished chan struct{}

	pending          []event
	running, stopped bool
	handled          uint64
	timer            *clock.Timer
}

func newHandler(i *informer, target cache.ResourceEventHandler) *handler {
	return &handler{informer: i, target: target, synced: newSignal("a handler of " + i.name), finished: make(chan struct{})}
}

func (h *handler) HasSynced() bool { return h.synced.comes() }

func (h *handler) HasSyncedChecker() cache.DoneChecker { return h.synced }

// ShutdownChan is for cache.ShutDownEventHandler.
func (h *handler) ShutdownChan() <-chan struct{} { return h.finished }

func (h *handler) busy() bool { return h.running }

func (h *handler) send(e event) {
	if h.stopped {
		return
	}
	h.informer.g.begun++
	h.pending = append(h.pending, e)
	if !h.running {
		h.running = true
		go h.run()
	}
}

func (h *handler) sendSynced() {
	h.send(func(cache.ResourceEventHandler) { close(h.synced.done) })
}

func (h *handler) run() {
	for e := h.next(); e != nil; e = h.next() {
		e(h.target)
	}
}

func (h *handler) next() (e event) {
	defer h.informer.g.lock()()
	h.handled++
	h.informer.g.steps++
	if len(h.pending) > 0 {
		e, h.pending = h.pending[0], h.pending[1:]
		return e
	}
	h.pending, h.running = nil, false
	if h.stopped {
		close(h.finished)
	}
	return nil
}

func (h *handler) stop() {
	h.timer.Stop()
	h.stopped, h.pending = true, nil
	if !h.running {
		close(h.finished)
	}
}

func (h *handler) scheduleResync() {
	if h.resync == 0 || h.stopped {
		return
	}
	i := h.informer
	h.timer = i.g.clock.AfterFunc(h.resync, func() {
		i.changing.Lock()
		defer i.changing.Unlock()
		objects := i.objects()
		defer i.g.lock()()
		for _, o := range objects {
			h.send(put(o, o, true, false))
		}
		h.scheduleResync()
	})
}
