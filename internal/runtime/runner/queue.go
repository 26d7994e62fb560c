package runner

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/idle"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/panics"
)

// Reconcile brings one key to the state that it should have. It must be safe to repeat. A positive
// duration asks to be called again after that much cluster time; an error or a panic asks for a
// retry. Each call replaces the wish of the one before.
type Reconcile func(ctx context.Context, key kube.Key) (again time.Duration, err error)

// Queue calls a Reconcile for the keys put on it, in order, and for no key twice at once.
type Queue struct {
	runner     *Runner
	reconcile  Reconcile
	maxWorkers int
	id         uint64
	kind       idle.Work
	reconciles prometheus.Counter
	failures   prometheus.Counter
	log        *Failures

	mu      sync.Mutex
	ctx     context.Context // nil until the part runs
	stopped bool
	workers int
	waiting []kube.Key
	keys    map[kube.Key]*keyState
}

var queueIDs atomic.Uint64

type keyState struct {
	queued   bool
	working  bool
	failures int
	timer    *clock.Timer // from AddAfter
	again    *clock.Timer // from the last Reconcile
}

// Queue adds a queue with up to that many workers, which exist only while there is work.
func (r *Runner) Queue(workers int, reconcile Reconcile) *Queue {
	q := &Queue{
		kind: r.work,
		id:   queueIDs.Add(1), runner: r, reconcile: reconcile, maxWorkers: workers, keys: map[kube.Key]*keyState{},
		reconciles: r.Metrics.reconciles.WithLabelValues(r.Name),
		failures:   r.Metrics.failures.WithLabelValues(r.Name),
		log:        r.NewFailures(),
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queues = append(r.queues, q)
	if r.ctx != nil {
		q.start(r.ctx)
	}
	return q
}

// Add asks for a key to be reconciled. It never blocks.
func (q *Queue) Add(key kube.Key) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.stopped {
		return
	}
	state := q.state(key)
	if state.queued {
		return
	}
	state.queued = true
	q.runner.Idle.Begin(q.kind)
	if !state.working {
		q.waiting = append(q.waiting, key)
		q.addWorker()
	}
}

// AddAfter is Add after some cluster time. Of several such wishes for one key the earliest holds.
func (q *Queue) AddAfter(key kube.Key, d time.Duration) {
	if d <= 0 {
		q.Add(key)
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.stopped {
		return
	}
	state, at := q.state(key), q.runner.Clock.Now().Add(d)
	if state.timer != nil && !state.timer.When().After(at) {
		return
	}
	q.schedule(&state.timer, key, at)
}

// AddObject is Add for an object's own key.
func (q *Queue) AddObject(o metav1.Object) { q.Add(kube.KeyOf(o)) }

// Follow reconciles each object of a kind whenever it is added, changed or deleted.
func Follow[T kube.Object](q *Queue, objects kube.CachedClient[T]) {
	objects.Observe(func(old, current metav1.Object) {
		if current == nil {
			current = old
		}
		q.AddObject(current)
	})
}

// FollowOwned reconciles the controller of each object that changes, if that is of the owner's kind.
func FollowOwned[T, Owner kube.Object](q *Queue, objects kube.CachedClient[T], owner kube.Kind[Owner]) {
	objects.OnEach(func(o T) {
		if key, ok := owner.ControllerOf(o); ok {
			q.Add(key)
		}
	})
}

func (q *Queue) state(key kube.Key) *keyState {
	state := q.keys[key]
	if state == nil {
		state = &keyState{}
		q.keys[key] = state
	}
	return state
}

// schedule sets one of a key's two timers, which clears itself when it fires.
func (q *Queue) schedule(slot **clock.Timer, key kube.Key, at time.Time) {
	(*slot).Stop()
	var timer *clock.Timer
	timer = q.runner.Clock.At(at, func() {
		q.mu.Lock()
		if *slot == timer {
			*slot = nil
		}
		q.mu.Unlock()
		q.Add(key)
	})
	*slot = timer
}

func (q *Queue) addWorker() {
	if q.ctx != nil && q.workers < q.maxWorkers {
		q.workers++
		q.runner.running.Go(q.work)
	}
}

func (q *Queue) work() {
	growStack()
	for {
		key, ok := q.take()
		if !ok {
			return
		}
		again, err := q.attempt(key)
		q.finish(key, again, err)
		q.runner.Idle.End(q.kind)
	}
}

func (q *Queue) attempt(key kube.Key) (again time.Duration, err error) {
	if pause := q.runner.Idle.PutOff(idle.Item{Queue: q.id, Key: key}, q.runner.Clock.Now); pause > 0 {
		if q.log.due(key) {
			q.runner.Log.Error("a reconcile never comes to rest, and is slowed down: a webhook or another controller may be undoing its writes",
				"queue", q.runner.Name, "key", key.String())
		}
		return pause, nil
	}
	if q.runner.Private && q.kind != idle.First {
		q.runner.Idle.AwaitFirst(q.ctx)
	}
	q.reconciles.Inc()
	err = panics.Catch(func() (err error) {
		again, err = q.reconcile(q.ctx, key)
		return err
	})
	return again, err
}

// inHand describes the keys that are being worked on.
func (q *Queue) inHand() (work []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for key, state := range q.keys {
		switch {
		case !state.working:
		case key == kube.Key{}:
			work = append(work, fmt.Sprintf("queue %s is still at work", q.runner.Name))
		default:
			work = append(work, fmt.Sprintf("queue %s is still at work on %s", q.runner.Name, key))
		}
	}
	return work
}

func (q *Queue) take() (kube.Key, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 || q.ctx.Err() != nil {
		q.workers--
		return kube.Key{}, false
	}
	key := q.waiting[0]
	q.waiting = q.waiting[1:]
	if len(q.waiting) == 0 {
		q.waiting = nil
	}
	state := q.keys[key]
	state.queued, state.working = false, true
	return key, true
}

func (q *Queue) finish(key kube.Key, again time.Duration, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	state := q.keys[key]
	state.working = false
	state.again.Stop()
	state.again = nil
	if q.stopped {
		return
	}
	if err == nil {
		state.failures = 0
	} else if q.ctx.Err() == nil {
		again = q.backOff(key, state, again, err)
		if again == 0 && !state.queued {
			state.queued = true
			q.runner.Idle.Begin(q.kind)
		}
	}
	switch {
	case state.queued:
		q.waiting = append(q.waiting, key)
	case again > 0:
		q.schedule(&state.again, key, q.runner.Clock.Now().Add(again))
	case state.timer == nil:
		delete(q.keys, key)
	}
}

func (q *Queue) start(ctx context.Context) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ctx = ctx
	for range min(len(q.waiting), q.maxWorkers) {
		q.addWorker()
	}
}

func (q *Queue) stop() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stopped, q.waiting = true, nil
	for _, state := range q.keys {
		state.timer.Stop()
		state.again.Stop()
		if state.queued {
			state.queued = false
			q.runner.Idle.End(q.kind)
		}
	}
}
