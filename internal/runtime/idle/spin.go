package idle

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

const (
	// freshTurns is how often a key can be reconciled in one wait and still count as progress.
	freshTurns = 20
	// spinTurns is how often a key is reconciled, with no progress anywhere, before it is put off.
	spinTurns = 60
	// relapseTurns is that for a key which has been put off lately.
	relapseTurns = 5

	firstLoopPause = time.Second
	lastLoopPause  = 10 * time.Minute
)

// spinDetector finds the keys that are reconciled without end while someone waits for the cluster to
// be idle, as when a webhook undoes what a controller writes. Upstream's controllers would go round
// at the pace of the network. Here the clock may stand still, so each round must be made to take time.
//
// A long rollout also comes back to one key thousands of times, but it moves on to new pods all
// the while. So a key spins only if nothing fresh was reconciled since it began to repeat.
type spinDetector struct {
	waiters atomic.Int32

	mu       sync.Mutex
	turns    map[Item]turns // in this wait
	progress int            // turns of fresh keys
	paused   map[Item]loopPause
}

// Item is a key on a queue.
type Item struct {
	// Queue tells the queue from all others.
	Queue uint64
	Key   kube.Key
}

type turns struct {
	total int
	// repeats counts the turns for which progress has had this value.
	repeats, progress int
}

type loopPause struct {
	length time.Duration
	until  time.Time
}

// start counts turns until stop is called.
func (d *spinDetector) start() (stop func()) {
	d.waiters.Add(1)
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.waiters.Add(-1) == 0 {
			d.turns = nil
		}
	}
}

// PutOff must be asked before each reconcile. It returns how long that must wait, if it is spinning.
func (t *Tracker) PutOff(item Item, now func() time.Time) time.Duration {
	return t.spins.pause(item, now)
}

func (d *spinDetector) pause(id Item, clock func() time.Time) time.Duration {
	if d.waiters.Load() == 0 {
		return 0
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	t := d.count(id)
	if t.repeats < relapseTurns {
		return 0
	}
	now := clock()
	maps.DeleteFunc(d.paused, func(_ Item, p loopPause) bool { return now.Sub(p.until) > lastLoopPause })
	last, relapsed := d.paused[id]
	switch {
	case !relapsed && t.repeats < spinTurns:
		return 0
	case now.Before(last.until):
		return last.until.Sub(now)
	case d.paused == nil:
		d.paused = map[Item]loopPause{}
	}
	length := min(max(2*last.length, firstLoopPause), lastLoopPause)
	d.paused[id] = loopPause{length: length, until: now.Add(length)}
	return length
}

func (d *spinDetector) count(id Item) turns {
	if d.turns == nil {
		d.turns = map[Item]turns{}
	}
	t := d.turns[id]
	t.total++
	if t.total <= freshTurns {
		d.progress++
	}
	if t.progress == d.progress {
		t.repeats++
	} else {
		t.repeats, t.progress = 0, d.progress
	}
	d.turns[id] = t
	return t
}
