package runner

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

// loopBreaker finds the keys that are reconciled without end while someone waits for the cluster to
// be idle, as when a webhook undoes what a controller writes. Upstream's controllers would go round
// at the pace of the network. Here the clock may stand still, so each round must be made to take time.
//
// A long rollout also comes back to one key thousands of times, but it moves on to new pods all
// the while. So a key spins only if nothing fresh was reconciled since it began to repeat.
type loopBreaker struct {
	waiters atomic.Int32

	mu       sync.Mutex
	turns    map[queuedKey]turns // in this wait
	progress int                 // turns of fresh keys
	paused   map[queuedKey]loopPause
}

type queuedKey struct {
	queue *Queue
	key   kube.Key
}

type turns struct {
	total int
	// idle counts the turns for which progress has had this value.
	idle, progress int
}

type loopPause struct {
	length time.Duration
	until  time.Time
}

// watch counts turns until done is called.
func (b *loopBreaker) watch() (done func()) {
	b.waiters.Add(1)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.waiters.Add(-1) == 0 {
			b.turns = nil
		}
	}
}

// pause counts a key's turn, and returns how long it must be put off, if at all.
func (b *loopBreaker) pause(q *Queue, key kube.Key) time.Duration {
	if b.waiters.Load() == 0 {
		return 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	id := queuedKey{q, key}
	t := b.count(id)
	if t.idle < relapseTurns {
		return 0
	}
	now := q.runner.Clock.Now()
	maps.DeleteFunc(b.paused, func(_ queuedKey, p loopPause) bool { return now.Sub(p.until) > lastLoopPause })
	last, relapsed := b.paused[id]
	switch {
	case !relapsed && t.idle < spinTurns:
		return 0
	case now.Before(last.until):
		return last.until.Sub(now)
	case b.paused == nil:
		b.paused = map[queuedKey]loopPause{}
	}
	length := min(max(2*last.length, firstLoopPause), lastLoopPause)
	b.paused[id] = loopPause{length: length, until: now.Add(length)}
	return length
}

func (b *loopBreaker) count(id queuedKey) turns {
	if b.turns == nil {
		b.turns = map[queuedKey]turns{}
	}
	t := b.turns[id]
	t.total++
	if t.total <= freshTurns {
		b.progress++
	}
	if t.progress == b.progress {
		t.idle++
	} else {
		t.idle, t.progress = 0, b.progress
	}
	b.turns[id] = t
	return t
}
