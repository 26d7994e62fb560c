package guest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

const (
	// maxTurns is how often one key may be reconciled in one wait.
	maxTurns = 500
	// longestPiece is how long one piece of work may hold up a wait while other work goes on, before
	// that no longer counts as progress.
	longestPiece = 2 * kube.Patience
	// longestCatchUp is how long a reconcile is held back for the parts and the caches.
	longestCatchUp = 5 * time.Second
)

// ErrFailing is in the error for a reconcile that keeps failing.
var ErrFailing = errors.New("a reconcile keeps failing")

// turn is a key on a queue.
type turn struct{ queue, key string }

// piece is a piece of work in hand. The serial tells it from the next of its kind.
type piece struct {
	what   string
	serial uint64
}

// Wait implements idle.Guests.
func (g *Guests) Wait(ctx context.Context) error {
	defer g.countTurns()()
	before, err := g.rest(ctx)
	for err == nil {
		if err = g.parts.WaitForParts(ctx); err != nil {
			break
		}
		var after uint64
		if after, err = g.rest(ctx); err == nil && after == before && !g.hurry() {
			return nil
		}
		before = after
	}
	return err
}

func (g *Guests) countTurns() (stop func()) {
	defer g.lock()()
	if g.waits++; g.waits == 1 {
		g.turns, g.restless = map[turn]int{}, nil
	}
	return func() {
		defer g.lock()()
		g.waits--
	}
}

func (g *Guests) count(t turn) {
	if g.turns[t]++; g.turns[t] > maxTurns {
		g.restless = &t
	}
}

// rest waits for a moment without work, and returns how much had begun by then.
func (g *Guests) rest(ctx context.Context) (begun uint64, err error) {
	for {
		g.awaitWoken(ctx)
		var restless *turn
		var woken bool
		done, forget := g.when(func() bool {
			begun, restless, woken = g.begun, g.restless, len(g.woken) > 0
			return restless != nil || !g.busy()
		})
		err := kube.AwaitProgress(ctx, done, g.progress(), g.stalled)
		forget()
		switch {
		case errors.Is(err, errExcused):
		case err != nil:
			return 0, err
		case restless != nil:
			return 0, fmt.Errorf("controller %q never comes to rest: it has reconciled %s %d times without a pause. Does each reconcile change what it watches?",
				restless.queue, restless.key, maxTurns)
		case !woken:
			return begun, nil
		}
	}
}

func (g *Guests) busy() bool {
	for t := range g.tasks {
		if !g.asleep[t.worker] {
			return true
		}
	}
	return g.required && len(g.queues) == 0 || slices.ContainsFunc(g.promises, (*promise).awaited) ||
		slices.ContainsFunc(g.queues, queue.busy) || slices.ContainsFunc(g.informers, (*informer).busy)
}

// inHand says what busy has found, but for promises.
func (g *Guests) inHand() (work []piece) {
	for t := range g.tasks {
		if !g.asleep[t.worker] {
			work = append(work, piece{t.what, t.serial})
		}
	}
	if g.required && len(g.queues) == 0 {
		work = append(work, piece{what: "the operator runs no controller whose queue is from cluster.NewQueue"})
	}
	for _, q := range g.queues {
		work = append(work, q.inHand()...)
	}
	for _, i := range g.informers {
		work = append(work, i.inHand()...)
	}
	return work
}

// progress returns a measure that changes while the work gets anywhere. Other work can go on for ever
// beside a piece that is stuck, so it stops changing once a piece has lasted too long.
func (g *Guests) progress() func() uint64 {
	var since map[piece]time.Time
	return func() uint64 {
		g.mu.Lock()
		defer g.mu.Unlock()
		work, before := g.inHand(), since
		if slices.ContainsFunc(g.promises, (*promise).awaited) {
			work = append(work, piece{})
		}
		since = map[piece]time.Time{}
		stuck := false
		for _, p := range work {
			first, seen := before[p]
			if !seen {
				first = time.Now()
			}
			since[p], stuck = first, stuck || time.Since(first) > longestPiece
		}
		if stuck {
			return 0
		}
		return g.steps + g.parts.Progress()
	}
}

func (g *Guests) stalled() error {
	defer g.lock()()
	var work []string
	for _, p := range g.inHand() {
		work = append(work, p.what)
	}
	if len(work) == 0 {
		return g.excuse()
	}
	return fmt.Errorf("no progress for %s: %s", kube.Patience, listed(work))
}

// listed joins the first few of some sentences.
func listed(all []string) string {
	const shown = 5
	slices.Sort(all)
	if all = slices.Compact(all); len(all) > shown {
		all = append(all[:shown], fmt.Sprintf("and %d more", len(all)-shown))
	}
	return strings.Join(all, "; ")
}

// catchUp waits until the parts are idle and the guests' caches show all that they wrote. A reconcile that
// starts from there does the same in every run. What is stuck is for Wait to report.
func (g *Guests) catchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, longestCatchUp)
	defer cancel()
	if g.parts.WaitForParts(ctx) == nil {
		g.await(ctx, func() bool {
			return !slices.ContainsFunc(g.informers, func(i *informer) bool { return i.failure == nil && i.busy() })
		})
	}
}

// Hurry has waits make at once the retries that are due in a moment, until stop is called.
func (g *Guests) Hurry() (stop func()) {
	defer g.lock()()
	g.hurries++
	return func() {
		defer g.lock()()
		g.hurries--
	}
}

// hurry brings those retries forward, and reports whether there were any.
func (g *Guests) hurry() (some bool) {
	defer g.lock()()
	if g.hurries > 0 || g.impatient {
		for _, q := range g.queues {
			some = q.hurry() || some
		}
	}
	return some
}

// Failing returns an ErrFailing that names the reconciles which keep failing, if any do.
func (g *Guests) Failing() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	var failing []string
	for _, q := range g.queues {
		failing = append(failing, q.failing()...)
	}
	if len(failing) == 0 {
		return nil
	}
	return fmt.Errorf("%w, or asking for a retry: %s. The controller's log has the cause", ErrFailing, listed(failing))
}
