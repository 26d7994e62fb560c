package runner

import (
	"context"
	"time"

	"github.com/miniplane/miniplane/internal/runtime/kube"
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

// UntilTickFrom is UntilTick for the first tick to come that is not before a time.
func (r *Runner) UntilTickFrom(t time.Time, period, phase time.Duration) time.Duration {
	tick := t.Add(-phase - 1).Truncate(period).Add(period + phase)
	return max(tick.Sub(r.Clock.Now()), r.UntilTick(period, phase))
}
