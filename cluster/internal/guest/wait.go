package guest

import (
	"cmp"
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
	// maxRounds is how often a queue may run empty and fill again in one wait.
	maxRounds = 2000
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
	g.waits++
	if g.waits == 1 {
		g.turns = map[turn]int{}
	}
	return func() {
		defer g.lock()()
		g.waits--
		if g.waits == 0 {
			g.restless = nil
		}
	}
}

// count notes a reconcile in a wait. last says that it leaves its queue empty, and streak how often it has come straight back.
func (g *Guests) count(t turn, last bool, streak int) {
	whole := turn{queue: t.queue}
	g.turns[t]++
	if last {
		g.turns[whole]++
	}
	switch {
	case g.turns[t] > maxTurns || streak > maxTurns:
		g.restless = fmt.Errorf("controller %q never comes to rest: it has reconciled %s %d times with hardly a pause. "+
			"Does each reconcile change what it watches, or ask to be repeated at once?", t.queue, t.key, maxTurns)
	case g.turns[whole] > maxRounds:
		g.restless = fmt.Errorf("controller %q never comes to rest: %d times a reconcile has led to another, the last of %s", t.queue, maxRounds, t.key)
	}
}

// rest waits for a moment without work, and returns how much had begun by then.
func (g *Guests) rest(ctx context.Context) (begun uint64, err error) {
	for {
		g.awaitWoken(ctx)
		var restless error
		var woken bool
		done, forget := g.when(func() bool {
			begun, restless, woken = g.begun, g.restless, len(g.woken) > 0
			return restless != nil || !g.busy()
		})
		err := kube.AwaitProgress(ctx, done, g.progress(), g.stalled)
		forget()
		switch {
		case errors.Is(err, errWaitOn):
		case err != nil && ctx.Err() != nil:
			return 0, g.interrupted(err)
		case err != nil || restless != nil:
			return 0, cmp.Or(err, restless)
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
	return g.exploring && len(g.queues) == 0 || slices.ContainsFunc(g.promises, (*promise).awaited) ||
		slices.ContainsFunc(g.queues, queue.busy) || slices.ContainsFunc(g.informers, (*informer).busy)
}

// inHand says what busy has found, but for promises.
func (g *Guests) inHand() (work []piece) {
	for t := range g.tasks {
		if !g.asleep[t.worker] {
			work = append(work, piece{t.what, t.serial})
		}
	}
	if g.exploring && len(g.queues) == 0 {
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
	if work := g.work(); work != "" {
		return fmt.Errorf("no progress for %s: %s", kube.Patience, work)
	}
	return g.excuse()
}

// interrupted adds the work in hand to the reason why a wait was called off.
func (g *Guests) interrupted(cause error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if work := g.work(); work != "" {
		return fmt.Errorf("%w: %s", cause, work)
	}
	return cause
}

func (g *Guests) work() string {
	var work []string
	for _, p := range g.inHand() {
		work = append(work, p.what)
	}
	return listed(work)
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
	if g.hurries > 0 || g.exploring {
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
		for t, times := range q.failing() {
			if !slices.Contains(g.expected, t) {
				failing = append(failing, fmt.Sprintf("controller %q on %s, %d times in a row", t.queue, t.key, times))
				g.named = append(without(g.named, t), t)
			}
		}
	}
	if len(failing) == 0 {
		return nil
	}
	return fmt.Errorf("%w, or asking for a retry: %s. Its log has any error; if it waits for time to pass, Skip that time", ErrFailing, listed(failing))
}
