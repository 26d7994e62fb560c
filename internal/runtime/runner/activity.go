package runner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Activity counts the work that a cluster has in hand. The zero value is idle.
type Activity struct {
	mu    sync.Mutex
	count int
	begun uint64
	idle  chan struct{} // nil unless someone waits
	parts map[*part]struct{}

	// pressing counts the keys in the queues, but for those that only write Events.
	pressing atomic.Int64
	loops    loopBreaker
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
	a.count--
	if a.count == 0 && a.idle != nil {
		close(a.idle)
		a.idle = nil
	}
}

func (a *Activity) enrol(p *part) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.parts == nil {
		a.parts = map[*part]struct{}{}
	}
	a.parts[p] = struct{}{}
}

func (a *Activity) dismiss(p *part) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.parts, p)
}

// Settle returns once no work is in hand and deliver, which must hand every event sent so far to
// its handlers, has led to none. Work that goes round in circles is put off to a later cluster
// time. If the work stands still for kube.Patience, Settle gives up with a 503 that names it.
func (a *Activity) Settle(ctx context.Context, deliver func(context.Context) error) error {
	defer a.loops.watch()()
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
		if err := kube.AwaitProgress(ctx, idle, a.progress, a.stalled); err != nil {
			return 0, err
		}
	}
}

// progress returns a number that changes whenever a piece of work ends or a cached object changes.
// One reconcile may rightly take long, as when it empties a large namespace.
func (a *Activity) progress() uint64 {
	a.mu.Lock()
	sum := a.begun - uint64(a.count)
	a.mu.Unlock()
	for _, p := range a.enrolled() {
		sum += p.caches.Changes()
	}
	return sum
}

func (a *Activity) enrolled() []*part {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Keys(a.parts))
}

func (a *Activity) stalled() error {
	var work []string
	for _, p := range a.enrolled() {
		work = append(work, p.inHand()...)
	}
	slices.Sort(work)
	const shown = 5
	if len(work) > shown {
		work = append(work[:shown], fmt.Sprintf("and %d more", len(work)-shown))
	}
	return apierrors.NewServiceUnavailable(fmt.Sprintf("the cluster has made no progress for %s: %s", kube.Patience, strings.Join(work, "; ")))
}
