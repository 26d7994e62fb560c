package guest

import (
	"context"
	"slices"
)

// ExpectOperator is for a cluster whose guests are one operator, which is made to fail and to crash. The
// cluster is then not idle while there is no queue, and every wait hurries every retry, so that a fault
// costs no cluster time.
func (g *Guests) ExpectOperator() {
	defer g.lock()()
	g.required, g.impatient = true, true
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

// HasInformers reports whether any informer runs.
func (g *Guests) HasInformers() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.informers) > 0
}
