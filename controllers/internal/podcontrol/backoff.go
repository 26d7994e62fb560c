package podcontrol

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const (
	// shortLife is the age below which a pod counts as lost at once. Timestamps are cut to the second.
	shortLife = 2 * time.Second
	// freeRounds is how often such pods are replaced without a pause.
	freeRounds = 4
	firstPause = time.Second
	// The pause can be long, since whatever may let a pod live ends it.
	maxPause = time.Hour
)

// backoff slows down a workload whose pods are lost as soon as they are made: refused by their
// kubelet, evicted for a taint, or deleted by the workload itself. Upstream remakes them at the pace
// of the network. Here that takes no cluster time, so the clock would never move again.
//
// Pods that a user deletes, evicts or preempts don't count, and are always replaced at once.
type backoff struct {
	runner *runner.Runner
	queue  *runner.Queue
	nodes  kube.CachedClient[*corev1.Node]

	mu      sync.Mutex
	records map[kube.Key]*lossRecord
}

// A lossRecord counts how often in a row a workload's replacements were lost in their turn. Pods
// that are lost together count as one round.
type lossRecord struct {
	rounds int
	// replacements are the pods made since the last round.
	replacements sets.Set[types.UID]
	cause        string
	last, until  time.Time
}

func newBackoff[T kube.Object](r *runner.Runner, kind kube.Kind[T], queue *runner.Queue) *backoff {
	b := &backoff{runner: r, queue: queue, nodes: runner.CachedClient(r, kube.Nodes), records: map[kube.Key]*lossRecord{}}
	runner.CachedClient(r, kube.Pods).OnChange(func(old, current *corev1.Pod) {
		if owner, ok := kind.ControllerOf(cmp.Or(current, old)); ok {
			b.podChanged(owner, old, current)
		}
		if b.freesRoom(old, current) {
			b.wakeAll(func(s *lossRecord) { s.until = time.Time{} })
		}
	})
	b.nodes.OnChange(func(old, current *corev1.Node) {
		if current != nil && (old == nil || !acceptSamePods(old, current)) {
			b.wakeAll(func(s *lossRecord) {
				s.rounds = 0
				s.until = time.Time{}
			})
		}
	})
	runner.CachedClient(r, kind).Observe(func(old, current metav1.Object) {
		if old != nil && (current == nil || current.GetGeneration() != old.GetGeneration()) {
			b.mu.Lock()
			defer b.mu.Unlock()
			delete(b.records, kube.KeyOf(old))
		}
	})
	return b
}

// lossReason returns why the cluster has ended a pod, or "" if it has not.
func lossReason(pod *corev1.Pod) string {
	if pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "" {
		return pod.Status.Reason
	}
	if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Reason == "DeletionByTaintManager"
	}) {
		return "evicted for a NoExecute taint"
	}
	return ""
}

// freesRoom reports whether a pod has left its node. One that may be part of a loop must not count,
// or its workload would be woken for ever.
func (b *backoff) freesRoom(old, current *corev1.Pod) bool {
	if old == nil || old.Spec.NodeName == "" || podstate.Terminal(old) || current != nil && !podstate.Terminal(current) {
		return false
	}
	if _, exists := b.nodes.Get(kube.Key{Name: old.Spec.NodeName}); !exists {
		return false
	}
	// Only a workload remakes a pod.
	return metav1.GetControllerOfNoCopy(old) == nil || b.runner.Clock.Since(old.CreationTimestamp.Time) >= shortLife && lossReason(cmp.Or(current, old)) == ""
}

func acceptSamePods(a, b *corev1.Node) bool {
	return maps.Equal(a.Labels, b.Labels) && equality.Semantic.DeepEqual(a.Spec, b.Spec) &&
		maps.EqualFunc(a.Status.Allocatable, b.Status.Allocatable, resource.Quantity.Equal)
}

func (b *backoff) podChanged(owner kube.Key, old, current *corev1.Pod) {
	if old != nil && current != nil {
		if cause := lossReason(current); cause != "" && lossReason(old) == "" {
			b.lost(owner, current, cause)
		}
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch s := b.records[owner]; {
	case s == nil:
	case old == nil:
		s.replacements.Insert(current.UID)
	default:
		s.replacements.Delete(old.UID)
	}
}

// lost notes the end of one of a workload's pods.
func (b *backoff) lost(owner kube.Key, pod *corev1.Pod, cause string) {
	now := b.runner.Clock.Now()
	if now.Sub(pod.CreationTimestamp.Time) >= shortLife {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.records[owner]
	if s == nil || now.Sub(s.last) > 2*maxPause {
		s = &lossRecord{}
		b.records[owner] = s
	} else if !s.replacements.Has(pod.UID) {
		return
	}
	s.rounds++
	s.replacements = sets.New[types.UID]()
	s.cause = cause
	s.last = now
	if s.rounds > freeRounds {
		s.until = now.Add(min(firstPause<<min(s.rounds-freeRounds-1, 20), maxPause))
	}
}

// wakeAll changes every record, and queues the workloads that were pausing.
func (b *backoff) wakeAll(change func(*lossRecord)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for owner, s := range b.records {
		if !s.until.IsZero() {
			b.queue.Add(owner)
		}
		change(s)
	}
}

// pause returns how long a workload must wait before it makes a pod, and why its last one was lost.
func (b *backoff) pause(owner kube.Key) (left time.Duration, cause string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.records[owner]; s != nil && !s.until.IsZero() {
		return s.until.Sub(b.runner.Clock.Now()), s.cause
	}
	return 0, ""
}
