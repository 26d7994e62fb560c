package rest

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/internal/runtime/identity"
)

// These are about a client's processor, so they are wall time.
const (
	// lullLength is about what one request takes on upstream.
	lullLength = 2 * time.Millisecond
	// longestLullWait bounds the wait where the writes never pause.
	longestLullWait = 8 * time.Millisecond
)

// Lull gives clients the time to act on their watches that a slower server gives them by being slow. Test
// suites count on it: they write an object, and with the next request expect a webhook's cache to have it,
// or a controller to have answered. So reads and calls to webhooks wait for a pause in the watched writes.
// A write itself is not held up, or a controller would overtake the test's next one.
//
// A nil Lull never waits.
type Lull struct {
	mu      sync.Mutex
	watches map[schema.GroupResource]int
	written time.Time
}

// around is told of a call as it starts, and returns what to call when it has ended.
func (l *Lull) around(c *Call) (ended func()) {
	name, ours := c.GVR().GroupResource(), c.User.In(identity.Parts)
	switch {
	case l == nil || c.Resource == "":
	case c.Verb == "get" || c.Verb == "list":
		if !ours {
			l.Await(c.Context())
		}
	case c.Verb != "watch":
		return func() { l.noteWrite(name) }
	case !ours:
		l.countWatches(name, 1)
		return func() { l.countWatches(name, -1) }
	}
	return func() {}
}

func (l *Lull) countWatches(name schema.GroupResource, more int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watches == nil {
		l.watches = map[schema.GroupResource]int{}
	}
	l.watches[name] += more
}

func (l *Lull) noteWrite(name schema.GroupResource) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watches[name] > 0 {
		l.written = time.Now()
	}
}

// Await returns once no watched resource has been written for a moment.
func (l *Lull) Await(ctx context.Context) {
	if l == nil {
		return
	}
	for limit := time.Now().Add(longestLullWait); ctx.Err() == nil; {
		l.mu.Lock()
		left := min(lullLength-time.Since(l.written), time.Until(limit))
		l.mu.Unlock()
		if left <= 0 {
			return
		}
		time.Sleep(left)
	}
}
