package job

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/podstate"
)

// backoff is a Job's failures since its last success. It is kept in memory, since the pods may be deleted.
type backoff struct {
	lastSuccess time.Time
	failures    map[types.UID]time.Time
}

// after returns a copy that includes the pods that have finished.
func (b backoff) after(pods []*corev1.Pod, failed func(*corev1.Pod) bool) backoff {
	next := backoff{lastSuccess: b.lastSuccess, failures: make(map[types.UID]time.Time, len(b.failures))}
	maps.Copy(next.failures, b.failures)
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodSucceeded {
			next.addSuccess(finishTime(pod))
		} else if failed(pod) && (tracked(pod) || !podstate.Terminating(pod)) {
			next.addFailure(pod)
		}
	}
	return next
}

func (b *backoff) addSuccess(at time.Time) {
	if at.After(b.lastSuccess) {
		b.lastSuccess = at
		maps.DeleteFunc(b.failures, func(_ types.UID, failure time.Time) bool { return !failure.After(at) })
	}
}

func (b *backoff) addFailure(pod *corev1.Pod) {
	if _, known := b.failures[pod.UID]; !known && finishTime(pod).After(b.lastSuccess) {
		b.failures[pod.UID] = finishTime(pod)
	}
}

// retryAt returns when the next pod may be created.
func (b backoff) retryAt() time.Time {
	if len(b.failures) == 0 {
		return time.Time{}
	}
	return slices.MaxFunc(slices.Collect(maps.Values(b.failures)), time.Time.Compare).Add(backoffDelay(len(b.failures)))
}

func backoffDelay(failures int) time.Duration {
	return min(10*time.Second<<min(failures-1, 10), 10*time.Minute)
}

// finishTime returns when a pod's last container ended or, failing that, when it was deleted or made.
func finishTime(pod *corev1.Pod) (end time.Time) {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if exit := container.State.Terminated; exit != nil && exit.FinishedAt.After(end) {
			end = exit.FinishedAt.Time
		}
	}
	switch {
	case podstate.Terminal(pod) && !end.IsZero():
		return end
	case podstate.Terminating(pod):
		return pod.DeletionTimestamp.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
	}
	return pod.CreationTimestamp.Time
}
