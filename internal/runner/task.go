package runner

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miniplane/miniplane/internal/kube"
)

// Task is a queue of one key: a loop that looks at the whole cluster.
type Task struct{ queue *Queue }

// Task adds a loop that runs when the part starts, when it is woken, and after the time it returns.
// Return no time while there is nothing to wait for: every timer costs a skip one step.
func (r *Runner) Task(run func(context.Context) (again time.Duration, err error)) *Task {
	t := &Task{queue: r.Queue(1, func(ctx context.Context, _ kube.Key) (time.Duration, error) { return run(ctx) })}
	t.Wake()
	return t
}

// Wake has the task run once more.
func (t *Task) Wake() { t.queue.Add(kube.Key{}) }

// WakeAfter is Wake after some cluster time. Of several such wishes the earliest holds.
func (t *Task) WakeAfter(d time.Duration) { t.queue.AddAfter(kube.Key{}, d) }

// UntilTick returns the cluster time to the next multiple of period, shifted by phase. Timers that
// meet on such ticks cost a skip one step together; loops that must not race each other take
// different phases.
func (r *Runner) UntilTick(period, phase time.Duration) time.Duration {
	now := r.Clock.Now()
	return now.Add(-phase).Truncate(period).Add(period + phase).Sub(now)
}

// maxParallel is enough writes in flight to fill etcd's commits.
const maxParallel = 64

// Parallel calls f for every item, many at once, and returns their errors joined.
func Parallel[T any](items []T, f func(T) error) error {
	if len(items) == 1 {
		return f(items[0])
	}
	errs := make([]error, len(items))
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(len(items), maxParallel) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(items)); i = next.Add(1) - 1 {
				errs[i] = f(items[i])
			}
		})
	}
	workers.Wait()
	return errors.Join(errs...)
}
