package rest

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// These are about a client's processor, so they are wall time.
const (
	// writeTime is about what a write takes on upstream.
	writeTime = 2 * time.Millisecond
	// lingerTime is how long a deleted object is left to be seen.
	lingerTime = 8 * time.Millisecond
	// turnTime bounds the wait for an earlier write, whose webhook may be waiting for this one.
	turnTime = 8 * time.Millisecond
)

// Pace has writes take as long as upstream's while a client is watching. Test suites count on that: by a
// test's next write its caches have the last one, and its next read comes before a controller has answered.
type Pace struct {
	mu      sync.Mutex
	watches int
	// latest has, for each object that is being written, what is closed when the last write to come has ended.
	latest map[pacedObject]chan struct{}
}

type pacedObject struct {
	schema.GroupResource
	kube.Key
}

// begin holds a call up if it must, and returns what to call when that has ended. A nil Pace does nothing.
func (p *Pace) begin(c *Call) (end func()) {
	switch {
	case p == nil || c.Resource == "" || c.Verb == "get" || c.Verb == "list" || c.User.In(identity.Parts):
	case c.Verb == "watch":
		p.countWatches(1)
		return func() { p.countWatches(-1) }
	case p.countWatches(0) == 0:
	case c.Name == "":
		hold(writeTime)
	default:
		return p.takeTurn(pacedObject{c.GVR().GroupResource(), c.Key()})
	}
	return func() {}
}

func (p *Pace) countWatches(more int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watches += more
	return p.watches
}

// takeTurn keeps the writes to an object in the order in which they came, which a timer alone would not.
func (p *Pace) takeTurn(object pacedObject) (end func()) {
	ended := make(chan struct{})
	p.mu.Lock()
	if p.latest == nil {
		p.latest = map[pacedObject]chan struct{}{}
	}
	earlier := p.latest[object]
	p.latest[object] = ended
	p.mu.Unlock()

	hold(writeTime)
	if earlier != nil {
		select {
		case <-earlier:
		case <-time.After(turnTime):
		}
	}
	return func() {
		close(ended)
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.latest[object] == ended {
			delete(p.latest, object)
		}
	}
}

// Linger is the pause between marking an object as deleted and removing it at once. A controller that looks in
// its cache on the first event expects to find the object there.
func (p *Pace) Linger() {
	if p.countWatches(0) > 0 {
		hold(lingerTime)
	}
}

func hold(d time.Duration) {
	time.Sleep(d) //nolint:forbidigo // taking wall time is the point, and no condition tells when a client has caught up
}
