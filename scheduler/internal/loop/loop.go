// Package loop is the scheduler's shell around package planner: it does the watching, the timers and
// the writing.
//
// One task owns the planner. It passes on the changes that the caches put in its inbox, and runs one
// scheduling cycle after another. A writer with many workers runs the binding cycles meanwhile.
package loop

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/panics"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/scheduler/internal/planner"
)

// batch is how many scheduling cycles run between two looks at the inbox.
const batch = 32

// mostLeft is how much may lie in the inbox that is not worth waking the task for.
const mostLeft = 256

type loop struct {
	r        *runner.Runner
	task     *runner.Task
	planner  *planner.Planner
	writer   *writer
	failures *runner.Failures

	mu    sync.Mutex
	inbox []note
}

// A note is for the task to run. pod is the zero key unless it tells of one.
type note struct {
	pod kube.Key
	run func()
}

// Register adds the scheduler's task and its writer.
func Register(r *runner.Runner, options placement.Options) {
	objects := placement.Cached(r.Caches)
	l := &loop{r: r, planner: planner.New(objects, options), failures: r.NewFailures()}
	l.task = r.Task(l.run)
	l.writer = newWriter(r, objects, func(pod *placement.Pod, err error) {
		l.post(func() { l.retryLater(pod, err) })
	})

	runner.CachedClient(r, kube.Nodes).OnChange(func(old, current *corev1.Node) {
		l.post(func() { l.planner.NodeChanged(old, current) })
	})
	l.writer.pods.OnChange(func(old, current *corev1.Pod) {
		if planner.AffectsScheduling(old, current) {
			l.leave(note{kube.KeyOf(cmp.Or(current, old)), func() { l.planner.PodChanged(old, current) }})
			l.wake()
		} else if current.Spec.NodeName != "" && l.leave(note{kube.KeyOf(current), func() { l.planner.PodSuperseded(current) }}) > mostLeft {
			l.wake()
		}
	})
	runner.CachedClient(r, kube.Namespaces).OnChange(func(old, current *corev1.Namespace) {
		if old != nil && current != nil && !maps.Equal(old.Labels, current.Labels) {
			l.post(l.planner.NamespaceRelabelled)
		}
	})
	for _, cache := range []kube.Metadata{l.writer.claims, l.writer.volumes, runner.CachedClient(r, kube.StorageClasses)} {
		cache.Observe(func(_, _ metav1.Object) { l.post(l.planner.StorageChanged) })
	}
	for _, cache := range []kube.Metadata{runner.CachedClient(r, kube.ResourceSlices), runner.CachedClient(r, kube.DeviceClasses)} {
		cache.Observe(func(_, _ metav1.Object) { l.post(l.planner.DevicesChanged) })
	}
	l.writer.devices.claims.OnChange(func(old, current *resourcev1.ResourceClaim) {
		l.post(func() { l.planner.DeviceClaimChanged(old, current) })
	})
}

// post has f run by the task.
func (l *loop) post(f func()) {
	l.leave(note{run: f})
	l.wake()
}

// wake has the task run. In a scenario that is after all else of the moment, and with the news in the order of the
// pods' names, so that where a pod goes does not depend on which goroutine was first.
func (l *loop) wake() {
	if l.r.Private {
		l.r.Idle.Last(l.task.Wake)
	} else {
		l.task.Wake()
	}
}

// leave has a note run by the task when that next runs, and returns how much waits for it.
func (l *loop) leave(n note) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inbox = append(l.inbox, n)
	return len(l.inbox)
}

func (l *loop) run(ctx context.Context) (again time.Duration, _ error) {
	l.planner.Flush(l.r.Clock.Now())
	for first := true; ctx.Err() == nil; first = false {
		if first || !l.r.Private {
			l.runInbox()
		}
		l.planner.Requeue()
		if l.planner.NextPod() == nil {
			break
		}
		l.scheduleBatch()
	}
	flush := l.planner.NextFlush()
	if flush.IsZero() {
		return 0, nil
	}
	return max(flush.Sub(l.r.Clock.Now()), time.Nanosecond), nil
}

func (l *loop) runInbox() {
	l.mu.Lock()
	inbox := l.inbox
	l.inbox = nil
	l.mu.Unlock()
	if l.r.Private {
		slices.SortStableFunc(inbox, func(a, b note) int {
			return cmp.Or(cmp.Compare(a.pod.Namespace, b.pod.Namespace), cmp.Compare(a.pod.Name, b.pod.Name))
		})
	}
	for _, n := range inbox {
		_ = l.catchPanic(kube.Key{}, n.run) // it is logged
	}
}

func (l *loop) scheduleBatch() {
	for range batch {
		pod := l.planner.NextPod()
		if pod == nil {
			return
		}
		err := l.catchPanic(kube.KeyOf(pod), func() {
			decision, write := l.planner.ScheduleNext()
			if write {
				l.writer.submit(decision)
			}
		})
		if err != nil {
			l.retryLater(pod, err)
		}
	}
}

// catchPanic keeps a panic over one pod or node from losing the rest of the inbox or the batch.
func (l *loop) catchPanic(key kube.Key, f func()) error {
	err := panics.Catch(func() error {
		f()
		return nil
	})
	if err != nil {
		l.failures.Note(key, err)
	}
	return err
}

// retryLater reports an error on a pod, and keeps the timer of its back-off.
func (l *loop) retryLater(pod *placement.Pod, err error) {
	decision, backoff, ok := l.planner.Failed(pod, err)
	if !ok {
		return
	}
	l.writer.submit(decision)
	l.r.Clock.AfterFunc(backoff.Duration, func() {
		l.post(func() { l.planner.BackoffEnded(backoff) })
	})
}
