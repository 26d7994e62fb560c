package runner

import (
	"context"
	"sync"
	"sync/atomic"
)

// Activity counts the work that a cluster has in hand. The zero value is idle.
type Activity struct {
	mu    sync.Mutex
	count int
	begun uint64
	idle  chan struct{} // nil unless someone waits

	// pressing counts the keys in the queues, but for those that only write Events.
	pressing atomic.Int64
}

// Busy reports whether so much work is in hand that Events should make way for it.
func (a *Activity) Busy() bool {
	const many = 64
	return a.pressing.Load() >= many
}

// Begin notes a piece of work. The cluster is not idle until its End.
func (a *Activity) Begin() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.count++
	a.begun++
}

// End notes that a piece of work is done.
func (a *Activity) End() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.count--; a.count == 0 && a.idle != nil {
		close(a.idle)
		a.idle = nil
	}
}

// Settle returns once no work is in hand and deliver, which must hand every event sent so far to
// its handlers, has led to none.
func (a *Activity) Settle(ctx context.Context, deliver func(context.Context) error) error {
	for {
		before, err := a.lull(ctx)
		if err != nil {
			return err
		}
		if err := deliver(ctx); err != nil {
			return err
		}
		a.mu.Lock()
		quiet := a.begun == before
		a.mu.Unlock()
		if quiet {
			return nil
		}
	}
}

// lull waits for a moment without work, and returns how much had begun by then.
func (a *Activity) lull(ctx context.Context) (uint64, error) {
	for {
		a.mu.Lock()
		if a.count == 0 {
			defer a.mu.Unlock()
			return a.begun, nil
		}
		if a.idle == nil {
			a.idle = make(chan struct{})
		}
		idle := a.idle
		a.mu.Unlock()
		select {
		case <-idle:
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
}
