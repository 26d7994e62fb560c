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
	// stalls counts the times that a wait has run out of patience while no controller ran.
	stalls int
}

func (p *promise) awaited() bool { return !p.excused }

func (g *Guests) promise(what string, queue bool) *promise {
	defer g.lock()()
	p := &promise{what: what, queue: queue}
	g.begun++
	g.promises = append(g.promises, p)
	return p
}

// errWaitOn has a wait that ran out of patience begin again.
var errWaitOn = errors.New("the wait goes on")

// excuse gives up on the promises, unless no controller runs: then nobody does their work.
func (g *Guests) excuse() error {
	// A leader's Lease runs out in wall time, as a rule after 15 s.
	const leaseStalls = 3
	for _, p := range g.promises {
		switch {
		case !p.queue || p.excused || len(g.queues) > 0:
		case !g.everStarted:
			return fmt.Errorf("no progress for %s: %s has not started. Start it before the first Settle or Skip", kube.Patience, p.what)
		case p.stalls+1 < leaseStalls:
			p.stalls++
			return errWaitOn
		default:
			p.excused = true // it may have been stopped while it stood by
			return fmt.Errorf("no progress for %s: the last controller has stopped, and %s has not taken over", leaseStalls*kube.Patience, p.what)
		}
	}
	for _, p := range g.promises {
		if !p.excused {
			p.excused = true
			g.log.Error("Settle and Skip go on without " + p.what + ", which has not started")
		}
	}
	return errWaitOn
}

// expectSuccessors has waits hold on again for the controllers that stand by, when one has stopped.
func (g *Guests) expectSuccessors() {
	for _, p := range g.promises {
		p.excused, p.stalls = p.excused && !p.queue, 0
	}
}
