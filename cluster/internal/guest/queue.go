package guest

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/miniplane/miniplane/internal/runtime/clock"
)

const (
	// A rate limiter whose first pause is shorter than this wants a retry at once.
	promptPause = 100 * time.Millisecond
	// A delay shorter than this asks for the next reconcile at once.
	noDelay = 10 * time.Millisecond
	// maxRetries is how many retries in a row are hurried. If they all fail, the reconcile keeps failing.
	maxRetries = 10
)

// queue is a workQueue of any type. Its methods are called with the lock held.
type queue interface {
	busy() bool
	inHand() []piece
	hurry() bool
	failing() map[turn]int
	workerCount() int
	stop()
}

// workQueue is client-go's rate-limiting queue on cluster time. That one can't be wrapped: its delays pass
// through a goroutine of its own, and nothing tells when that has caught up.
type workQueue[T comparable] struct {
	g       *Guests
	name    string
	limiter workqueue.TypedRateLimiter[T]
	// life ends with ShutDown.
	life context.Context
	end  context.CancelFunc

	ready    []T
	keys     map[T]*keyState
	working  map[T]*keyState
	draining bool
	// takers are the workers in Get, and workers the most that there have been, in Get or at work.
	takers, workers int
}

type keyState struct {
	queued bool
	// worker and serial are those of the reconcile in hand, and failed says that it has asked for a retry.
	worker goroutine
	serial uint64
	failed bool
	// failures counts the retries in a row, and prompt says that the first was wanted at once.
	failures int
	prompt   bool
	// straightBack counts the delays in a row that were none to speak of.
	straightBack int
	later, retry *clock.Timer
}

// NewQueue returns a maker of queues. Waits hold on until it has made one.
func NewQueue[T comparable](g *Guests) func(string, workqueue.TypedRateLimiter[T]) workqueue.TypedRateLimitingInterface[T] {
	_, file, line, _ := runtime.Caller(2) // that of cluster.NewQueue
	p := g.promise(fmt.Sprintf("the controller of the cluster.NewQueue at %s:%d", filepath.Base(file), line), true)
	return func(name string, limiter workqueue.TypedRateLimiter[T]) workqueue.TypedRateLimitingInterface[T] {
		if limiter == nil {
			limiter = workqueue.NewTypedItemExponentialFailureRateLimiter[T](5*time.Millisecond, 1000*time.Second)
		}
		q := &workQueue[T]{g: g, name: name, limiter: limiter, keys: map[T]*keyState{}, working: map[T]*keyState{}}
		q.life, q.end = context.WithCancel(context.Background())
		defer g.lock()()
		g.begun++
		g.steps++
		if len(g.queues) == 0 && g.server != nil {
			g.server()
		}
		g.promises, g.queues, g.everStarted = without(g.promises, p), append(g.queues, q), true
		return q
	}
}

func (q *workQueue[T]) ShuttingDown() bool { return q.life.Err() != nil }

func (q *workQueue[T]) Forget(item T) { q.limiter.Forget(item) }

func (q *workQueue[T]) NumRequeues(item T) int { return q.limiter.NumRequeues(item) }

func (q *workQueue[T]) Len() int {
	q.g.mu.Lock()
	defer q.g.mu.Unlock()
	return len(q.ready)
}

func (q *workQueue[T]) state(item T) *keyState {
	if q.keys[item] == nil {
		q.keys[item] = &keyState{}
	}
	return q.keys[item]
}

func (q *workQueue[T]) Add(item T) {
	defer q.g.lock()()
	q.add(item)
}

func (q *workQueue[T]) add(item T) {
	if q.ShuttingDown() {
		return
	}
	state := q.state(item)
	if !state.queued && q.working[item] == nil {
		q.ready = append(q.ready, item)
	}
	state.queued = true
	q.g.begun++
}

func (q *workQueue[T]) AddAfter(item T, d time.Duration) {
	defer q.g.lock()()
	state := q.state(item)
	state.straightBack++
	if d >= noDelay {
		state.straightBack = 0
	}
	q.schedule(&state.later, item, d)
}

func (q *workQueue[T]) AddRateLimited(item T) {
	pause := q.limiter.When(item)
	defer q.g.lock()()
	state := q.state(item)
	// An event's handler may ask for a pause as well, and that is no failure.
	if q.working[item] != nil && !state.failed {
		state.failed = true
		state.failures++
	}
	if state.failures <= 1 {
		state.prompt = pause < promptPause
	}
	q.schedule(&state.retry, item, pause)
}

// schedule sets one of a key's two timers, unless that is set for sooner.
func (q *workQueue[T]) schedule(slot **clock.Timer, item T, d time.Duration) {
	at := q.g.clock.Now().Add(d)
	switch {
	case q.ShuttingDown():
	case d <= 0:
		q.add(item)
	case *slot == nil || at.Before((*slot).When()):
		(*slot).Stop()
		var timer *clock.Timer
		timer = q.g.clock.At(at, func() {
			defer q.g.lock()()
			if *slot == timer {
				*slot = nil
				q.add(item)
			}
		})
		*slot = timer
	}
}

func (q *workQueue[T]) Get() (item T, shutdown bool) {
	g, worker := q.g, currentGoroutine()
	unlock := g.lock()
	q.takers++
	q.workers = max(q.workers, q.takers+len(q.working))
	unlock()
	for done := false; !done; {
		if g.await(q.life, func() bool { return len(q.ready) > 0 }) {
			g.catchUp(q.life)
		}
		item, shutdown, done = q.take(worker)
	}
	return item, shutdown
}

// take ends a Get, unless another worker has been quicker.
func (q *workQueue[T]) take(worker goroutine) (item T, shutdown, done bool) {
	defer q.g.lock()()
	if len(q.ready) == 0 && !q.ShuttingDown() {
		return item, false, false
	}
	q.takers--
	if len(q.ready) == 0 {
		return item, true, true
	}
	item, q.ready = q.ready[0], q.ready[1:]
	q.g.begun++
	state := q.keys[item]
	state.retry.Stop() // this is the retry
	state.queued, state.worker, state.serial, state.failed, state.retry = false, worker, q.g.begun, false, nil
	q.working[item] = state
	q.g.reconciling++
	if q.g.waits > 0 {
		q.g.count(turn{q.name, fmt.Sprint(item)}, len(q.ready) == 0, state.straightBack)
	}
	return item, false, true
}

func (q *workQueue[T]) Done(item T) {
	defer q.g.lock()()
	state := q.working[item]
	if state == nil {
		return
	}
	q.g.steps++
	delete(q.working, item)
	q.g.reconciling--
	if !state.failed {
		state.failures = 0
	}
	switch {
	case state.queued:
		q.ready = append(q.ready, item)
	case state.later == nil && state.retry == nil:
		delete(q.keys, item)
	}
}

func (q *workQueue[T]) ShutDown() {
	defer q.g.lock()()
	q.stop()
}

func (q *workQueue[T]) ShutDownWithDrain() {
	unlock := q.g.lock()
	q.stop()
	q.draining = true
	unlock()
	q.g.await(context.Background(), func() bool { return len(q.working) == 0 || !q.draining })
}

func (q *workQueue[T]) stop() {
	q.draining = false
	if q.ShuttingDown() {
		return
	}
	q.end()
	for _, state := range q.keys {
		state.later.Stop()
		state.retry.Stop()
	}
	q.g.queues = without(q.g.queues, queue(q))
	q.g.expectSuccessors()
}

// busy also holds until the first worker comes: till then the controller is still filling its caches.
func (q *workQueue[T]) busy() bool {
	for _, state := range q.working {
		if !q.g.asleep[state.worker] {
			return true
		}
	}
	return q.workers == 0 || len(q.ready) > 0 && len(q.working) < q.workers
}

func (q *workQueue[T]) workerCount() int { return q.workers }

func (q *workQueue[T]) inHand() (work []piece) {
	for item, state := range q.working {
		if !q.g.asleep[state.worker] {
			work = append(work, piece{fmt.Sprintf("controller %q is still reconciling %v", q.name, item), state.serial})
		}
	}
	switch {
	case len(work) > 0 || !q.busy():
		return work
	case q.workers == 0:
		return []piece{{what: fmt.Sprintf("controller %q has not started its workers", q.name)}}
	}
	return []piece{{fmt.Sprintf("controller %q takes no key from its queue", q.name), q.g.steps}}
}

func (q *workQueue[T]) hurry() bool {
	var due []retry[T]
	for item, state := range q.keys {
		if state.retry != nil && state.failures <= maxRetries && (state.prompt || q.g.exploring) {
			due = append(due, retry[T]{item, state.serial, &state.retry})
		} else if state.later != nil && state.straightBack > 0 && state.later.When().Sub(q.g.clock.Now()) < noDelay {
			due = append(due, retry[T]{item, state.serial, &state.later})
		}
	}
	slices.SortFunc(due, func(a, b retry[T]) int { return cmp.Compare(a.serial, b.serial) })
	for _, r := range due {
		(*r.timer).Stop()
		*r.timer = nil
		q.add(r.item)
	}
	return len(due) > 0
}

// retry is a key, the serial of its last reconcile, and the timer that it waits for.
type retry[T comparable] struct {
	item   T
	serial uint64
	timer  **clock.Timer
}

func (q *workQueue[T]) failing() map[turn]int {
	failing := map[turn]int{}
	for item, state := range q.keys {
		if state.failures > maxRetries {
			failing[turn{q.name, fmt.Sprint(item)}] = state.failures
		}
	}
	return failing
}
