package guest

import (
	"context"
	"slices"
	"strconv"
)

// ExpectOperator is for a cluster whose guests are one operator, which is made to fail and to crash. The
// cluster is then not idle while there is no queue, and every wait hurries every retry, so that a fault
// costs no cluster time.
func (g *Guests) ExpectOperator() {
	defer g.lock()()
	g.exploring = true
}

// AwaitWaiter returns once someone waits for the cluster to be idle and its parts are, or ctx ends.
func (g *Guests) AwaitWaiter(ctx context.Context) {
	if g.await(ctx, func() bool { return g.waits > 0 }) {
		_ = g.parts.WaitForParts(ctx) // the waiter reports what is wrong
	}
}

// Abandon shuts down the queues that an operator has left behind, and forgets what it was about to start.
func (g *Guests) Abandon() {
	defer g.lock()()
	for _, q := range slices.Clone(g.queues) {
		q.stop()
	}
	g.promises = nil
}

// ExpectFailures has Failing pass over the reconciles that it has named so far.
func (g *Guests) ExpectFailures() {
	defer g.lock()()
	g.expected = g.named
	g.named = nil
}

// IsStrayWatch reports whether a watch with that limit is neither an informer's of ours, nor made during a reconcile.
func (g *Guests) IsStrayWatch(limit string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	ticket, _ := strconv.ParseInt(limit, 10, 64) // without a limit it has no ticket
	return ticket < firstTicket && g.reconciling == 0
}

// Workers returns how many take keys from the queues.
func (g *Guests) Workers() (n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, q := range g.queues {
		n += q.workerCount()
	}
	return n
}
