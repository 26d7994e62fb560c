package idle

import "context"

// What is due at one moment of a scenario happens in three turns, so that its course does not depend on which
// goroutine is quickest: First work samples the cluster as it stood, then all else runs, and the Last comes last.

// AwaitFirst waits for a moment without First work.
func (t *Tracker) AwaitFirst(ctx context.Context) {
	t.mu.Lock()
	if t.first > 0 && t.noFirst == nil {
		t.noFirst = make(chan struct{})
	}
	noFirst := t.noFirst
	t.mu.Unlock()
	if noFirst != nil {
		select {
		case <-noFirst:
		case <-ctx.Done():
		}
	}
}

// Last has f called by a wait that finds nothing else left to do, in place of any earlier one. So it is only for
// a cluster whose every change is followed by a wait.
func (t *Tracker) Last(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last = f
}

func (t *Tracker) takeLast(begun uint64) (idle bool, last func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.begun != begun {
		return false, nil
	}
	last, t.last = t.last, nil
	return true, last
}
