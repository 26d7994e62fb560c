package runner

import (
	"sync"
	"time"

	"k8s.io/utils/lru"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/panics"
)

const (
	// persistent is the number of failures in a row from which a user should hear of them.
	persistent = 8
	// repeatLogAfter is wall time, since a skip goes through a day's retries in a moment.
	repeatLogAfter = time.Minute
	// maxLoggedKeys is how many keys a loop logs within that time, when thousands fail alike.
	maxLoggedKeys = 20
)

// Failures logs what goes wrong in a loop: a panic at once, and any other error once it persists.
// A Queue has one. A loop that retries on a schedule of its own, and so returns no error, needs its own.
type Failures struct {
	runner *Runner

	mu      sync.Mutex
	streaks *lru.Cache // of failures in a row, by key
	logged  map[kube.Key]struct{}
	since   time.Time
}

// NewFailures returns a log of failures that bears the runner's name.
func (r *Runner) NewFailures() *Failures { return &Failures{runner: r} }

// Note takes the outcome of one attempt at a key.
func (f *Failures) Note(key kube.Key, err error) {
	if streak := f.count(key, err); err != nil {
		f.log(key, streak, err)
	}
}

func (f *Failures) count(key kube.Key, err error) (streak int) {
	const remembered = 1024
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.streaks == nil {
		f.streaks = lru.New(remembered)
	}
	if err == nil {
		f.streaks.Remove(key)
		return 0
	}
	if before, ok := f.streaks.Get(key); ok {
		streak = before.(int)
	}
	f.streaks.Add(key, streak+1)
	return streak + 1
}

func (f *Failures) log(key kube.Key, streak int, err error) {
	log := f.runner.Log.With("queue", f.runner.Name, "key", key.String())
	switch {
	case panics.Is(err) && f.due(key):
		log.Error("a reconcile panicked, and will be tried again", panics.Attr(err))
	case streak >= persistent && f.due(key):
		log.Error("a reconcile keeps failing", "failures", streak, "error", err)
	default:
		log.Debug("will try again", "error", err)
	}
}

// due reports whether a key's failure may be logged as an error now.
func (f *Failures) due(key kube.Key) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.since) >= repeatLogAfter {
		f.since, f.logged = time.Now(), map[kube.Key]struct{}{}
	}
	if _, done := f.logged[key]; done || len(f.logged) >= maxLoggedKeys {
		return false
	}
	f.logged[key] = struct{}{}
	return true
}
