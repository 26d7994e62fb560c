// Package loop is the scheduler's shell around the placement engine.
//
// One task owns the engine. It reads changes from an inbox, decides about one pod at a time, and
// charges each pod to its node at once; a writer with many workers then makes the decisions true.
// A pod that fits nowhere is parked until something happens that may help it, and is then tried
// without back-off.
package loop

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/panics"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const (
	// batch is how many pods are decided between two looks at the inbox.
	batch = 32
	// remindEvery keeps a parked pod's event from expiring.
	remindEvery = 30 * time.Minute
	maxBackoff  = 10 * time.Second
)

type loop struct {
	r        *runner.Runner
	task     *runner.Task
	writer   *writer
	failures *runner.Failures
	cluster  *placement.Cluster
	pending  *pending
	news     news
	// bulletins counts the times that news has been spread.
	bulletins int
	// reminder is when the parked pods are tried again unprompted.
	reminder time.Time

	mu    sync.Mutex
	inbox []func()
}

// news is what has happened that may help parked pods.
type news struct {
	anything, volumes, placed bool
	// freed holds the nodes that a pod has left or changed on.
	freed []*placement.Node
}

// Register adds the scheduler's task and its writer.
func Register(r *runner.Runner, options placement.Options) {
	l := &loop{r: r, cluster: placement.NewCluster(placement.Cached(r.Caches), options), pending: newPending()}
	l.failures = r.NewFailures()
	l.task = r.Task(l.run)
	l.writer = newWriter(r, func(p *placement.Pod, err error) { l.post(func() { l.bindFailed(p, err) }) })

	runner.CachedClient(r, kube.Nodes).OnChange(func(old, current *corev1.Node) { l.post(func() { l.nodeChanged(old, current) }) })
	l.writer.pods.OnChange(func(old, current *corev1.Pod) {
		if matters(old, current) {
			l.post(func() { l.podChanged(old, current) })
		}
	})
	runner.CachedClient(r, kube.Namespaces).OnChange(func(old, current *corev1.Namespace) {
		if old != nil && current != nil && !maps.Equal(old.Labels, current.Labels) {
			l.post(func() { l.cluster.Reconsider(); l.news.anything = true })
		}
	})
	for _, cache := range []kube.Metadata{l.writer.claims, l.writer.volumes, runner.CachedClient(r, kube.StorageClasses)} {
		cache.Observe(func(_, _ metav1.Object) { l.post(func() { l.news.volumes = true }) })
	}
}

// matters spares the task the status updates that make up most of a pod's changes.
func matters(old, current *corev1.Pod) bool {
	if old == nil || current == nil {
		return true
	}
	resizing := current.Generation > 1 && current.Spec.NodeName != "" // a resize shows in the status
	return resizing || old.Generation != current.Generation || old.Spec.NodeName != current.Spec.NodeName ||
		podstate.Terminal(old) != podstate.Terminal(current) ||
		!old.DeletionTimestamp.Equal(current.DeletionTimestamp) || !maps.Equal(old.Labels, current.Labels)
}

// post has f run by the task.
func (l *loop) post(f func()) {
	l.mu.Lock()
	l.inbox = append(l.inbox, f)
	l.mu.Unlock()
	l.task.Wake()
}

func (l *loop) run(ctx context.Context) (time.Duration, error) {
	if !l.r.Clock.Now().Before(l.reminder) {
		l.reminder = l.r.Clock.Now().Add(l.r.UntilTick(remindEvery, 0))
		l.pending.unpark(func(e *entry) bool { e.message = ""; return true })
	}
	for ctx.Err() == nil {
		l.mu.Lock()
		inbox := l.inbox
		l.inbox = nil
		l.mu.Unlock()
		for _, f := range inbox {
			_ = l.guard(kube.Key{}, f) // it is logged
		}
		l.spreadNews()
		if l.pending.idle() {
			break
		}
		for i := 0; i < batch && !l.pending.idle(); i++ {
			e := l.pending.pop()
			if err := l.guard(kube.KeyOf(e.pod), func() { l.decide(e) }); err != nil {
				l.bindFailed(e.pod, err)
			}
		}
	}
	if len(l.pending.parked) == 0 {
		return 0, nil
	}
	return max(l.reminder.Sub(l.r.Clock.Now()), time.Nanosecond), nil
}

// guard keeps a panic over one pod or node from losing the others that the task has in hand.
func (l *loop) guard(key kube.Key, f func()) error {
	err := panics.Catch(func() error {
		f()
		return nil
	})
	if err != nil {
		l.failures.Note(key, err)
	}
	return err
}

func (l *loop) nodeChanged(old, current *corev1.Node) {
	if current == nil {
		l.cluster.RemoveNode(old.Name)
	} else if !l.cluster.SetNode(current) {
		return
	}
	l.news.anything = true
}

func (l *loop) podChanged(old, current *corev1.Pod) {
	switch {
	case current == nil:
		l.forget(old)
	case podstate.Terminal(current):
		l.forget(current)
	case current.Spec.NodeName != "":
		p, before := placement.NewPod(current), l.cluster.Placed(current.UID)
		l.pending.remove(current.UID)
		from := l.cluster.Remove(current.UID)
		l.cluster.Add(p, current.Spec.NodeName)
		l.news.placed = true
		if from != nil && (from != l.cluster.Node(current.Spec.NodeName) || !before.Alike(p)) {
			l.news.freed = append(l.news.freed, from)
		}
	case current.DeletionTimestamp != nil || current.Spec.SchedulerName != corev1.DefaultSchedulerName || len(current.Spec.SchedulingGates) > 0:
		l.forget(current)
	default:
		e := l.pending.put(placement.NewPod(current))
		if old == nil && current.Status.NominatedNodeName != "" {
			l.nominate(e, current.Status.NominatedNodeName)
		}
		if l.cluster.Placed(current.UID) == nil {
			l.pending.activate(e)
		}
	}
}

func (l *loop) forget(pod *corev1.Pod) {
	if e := l.pending.remove(pod.UID); e != nil {
		l.nominate(e, "")
	}
	if from := l.cluster.Remove(pod.UID); from != nil {
		l.news.freed = append(l.news.freed, from)
	}
}

// spreadNews wakes the parked pods that the news may help.
func (l *loop) spreadNews() {
	// A newly placed pod frees no room that a pod of lower priority could take first, so the pods that
	// wait for one can wait until there is nothing else to do.
	n := l.news
	l.news = news{placed: n.placed && !l.pending.idle()}
	n.placed = n.placed && l.pending.idle()
	if !n.anything && !n.volumes && !n.placed && len(n.freed) == 0 {
		return
	}
	l.bulletins++
	l.pending.unpark(func(e *entry) bool {
		switch {
		case n.anything, n.volumes && e.pod.HasClaims(), n.placed && e.relational:
			return true
		case len(n.freed) == 0:
			return false
		case e.relational || e.nominated != "" || l.cluster.Outranks(e.pod):
			return true
		}
		e.hopes, e.heard = n.freed, l.bulletins
		return e.hopeful()
	})
}

func (l *loop) decide(e *entry) {
	if e.heard == l.bulletins && e.hopes != nil && !e.hopeful() {
		l.pending.park(e) // pods before it have taken the room
		return
	}
	d := l.cluster.Schedule(e.pod)
	if d.Node != "" {
		l.cluster.Add(e.pod, d.Node, d.Volumes...)
		l.writer.submit(&order{pod: e.pod, node: d.Node, volumes: d.Volumes})
		e.message, e.nominated, e.victims = "", "", nil
		return
	}
	nominated := e.nominated
	switch {
	case d.Waiting, slices.ContainsFunc(e.victims, l.stillRuns):
	case d.Preemption != nil:
		l.nominate(e, d.Preemption.Node)
		e.victims = d.Preemption.Victims
		l.displace(e)
	default:
		l.nominate(e, "")
	}
	if d.Message != e.message || nominated != e.nominated || d.Preemption != nil {
		l.writer.submit(&order{pod: e.pod, reason: corev1.PodReasonUnschedulable, message: d.Message, nominated: e.nominated, victims: e.victims})
	}
	e.message, e.relational = d.Message, d.Relational
	l.pending.park(e)
}

// stillRuns reports whether a victim's deletion has yet to show.
func (l *loop) stillRuns(victim *placement.Pod) bool {
	p := l.cluster.Placed(victim.UID)
	return p != nil && p.DeletionTimestamp == nil
}

func (l *loop) nominate(e *entry, node string) {
	if held := l.cluster.Node(e.nominated); held != nil && node != e.nominated {
		l.news.freed = append(l.news.freed, held)
	}
	e.nominated, e.victims = node, nil
	l.cluster.Nominate(e.pod, node)
}

// displace makes the pods of lower priority that were nominated to the same node look again.
func (l *loop) displace(by *entry) {
	l.pending.unpark(func(e *entry) bool {
		if e.nominated != by.nominated || e.pod.Priority >= by.pod.Priority {
			return false
		}
		l.nominate(e, "")
		e.message = ""
		return true
	})
}

// bindFailed takes back a pod's room, and tries it again after a back-off.
func (l *loop) bindFailed(p *placement.Pod, err error) {
	e := l.pending.entries[p.UID]
	if e == nil {
		return // it is bound or gone after all
	}
	if from := l.cluster.Remove(p.UID); from != nil {
		l.news.freed = append(l.news.freed, from)
	}
	l.writer.submit(&order{pod: p, reason: corev1.PodReasonSchedulerError, message: err.Error()})
	l.r.Clock.AfterFunc(min(time.Second<<min(e.failures, 4), maxBackoff), func() {
		l.post(func() {
			if l.pending.entries[p.UID] == e && l.cluster.Placed(p.UID) == nil {
				l.pending.activate(e)
			}
		})
	})
	e.failures++
}
