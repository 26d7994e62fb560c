package planner

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/placement"
)

const maxBackoff = 10 * time.Second

// Backoff is a pod's wait after a failure. The caller keeps the timer, and then calls BackoffEnded.
type Backoff struct {
	Duration time.Duration
	queued   *queuedPod
}

// Failed takes a binding that could not be written, or a cycle that panicked, and frees the pod's room.
// It reports false if the pod is bound or gone after all.
func (p *Planner) Failed(pod *placement.Pod, err error) (_ Decision, _ Backoff, ok bool) {
	queued := p.queue.pods[pod.UID]
	if queued == nil {
		return Decision{}, Backoff{}, false
	}
	from := p.cluster.Remove(pod.UID)
	p.changes.free(from)
	p.changes.devices = p.changes.devices || pod.HasDeviceClaims()
	backoff := Backoff{Duration: min(time.Second<<min(queued.failures, 4), maxBackoff), queued: queued}
	queued.failures++
	return Decision{Pod: pod, Reason: corev1.PodReasonSchedulerError, Message: err.Error()}, backoff, true
}

// BackoffEnded puts a pod back in the active queue, unless it has been placed or has gone meanwhile.
func (p *Planner) BackoffEnded(backoff Backoff) {
	if queued := backoff.queued; p.queue.pods[queued.pod.UID] == queued {
		p.activateUnlessAssumed(queued)
	}
}
