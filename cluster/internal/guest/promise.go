package guest

import (
	"errors"
	"fmt"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// promise is a queue or an informer that has been asked for, and has not started. As a rule a goroutine
// is on its way to start it, so a wait holds on for it. But it may be that of a replica which stands by.
type promise struct {
	what  string
	queue bool
	// excused is set once a wait has given up on it.
	excused bool
}

func (p *promise) awaited() bool { return !p.excused }

func (g *Guests) promise(what string, queue bool) *promise {
	defer g.lock()()
	p := &promise{what: what, queue: queue}
	g.begun++
	g.promises = append(g.promises, p)
	return p
}

var errExcused = errors.New("what has not started is no longer waited for")

// excuse gives up on the promises, unless no controller has ever started: then there is no other replica.
func (g *Guests) excuse() error {
	for _, p := range g.promises {
		if p.queue && !g.everStarted {
			return fmt.Errorf("no progress for %s: %s has not started. Start it before the first Settle or Skip", kube.Patience, p.what)
		}
	}
	for _, p := range g.promises {
		if !p.excused {
			p.excused = true
			g.log.Error("Settle and Skip go on without " + p.what + ", which has not started")
		}
	}
	return errExcused
}

// expectSuccessors has waits hold on again for the controllers that stand by, when one has stopped.
func (g *Guests) expectSuccessors() {
	for _, p := range g.promises {
		p.excused = p.excused && !p.queue
	}
}
