package daemonset

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/runtime/clock"
)

// The pause before a failed pod is replaced doubles on each node, so that a set does not fight a
// kubelet that keeps refusing it.
const (
	firstPause = time.Second
	maxPause   = 15 * time.Minute
)

// backoffs holds a set's back-off on each node where one of its pods has failed of late.
type backoffs map[string]backoff

type backoff struct {
	// last is when a failed pod was last deleted.
	last  time.Time
	pause time.Duration
}

// due returns the failed pods that may be deleted now, the back-offs as they are after that, and
// the time until the next pod may.
func (b backoffs) due(failed []*corev1.Pod, now time.Time) (due []*corev1.Pod, next backoffs, wait time.Duration) {
	next = backoffs{}
	for node, previous := range b {
		if now.Sub(previous.last) <= 2*maxPause {
			next[node] = previous
		}
	}
	for _, pod := range failed {
		node := nodeOf(pod)
		previous := next[node]
		if left := previous.last.Add(previous.pause).Sub(now); left > 0 {
			wait = clock.Sooner(wait, left)
			continue
		}
		next[node] = backoff{last: now, pause: min(max(2*previous.pause, firstPause), maxPause)}
		due = append(due, pod)
	}
	return due, next, wait
}
