package planner

import (
	"cmp"

	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/heaps"
)

// A queuedPod is a pod that is not bound yet. It is in the active queue or among the unschedulable
// pods, or in neither while it is assumed or backs off.
type queuedPod struct {
	pod *placement.Pod
	// Place is in the active queue.
	heaps.Place
	arrival, failures int

	// What its last scheduling cycle found.
	message       string
	dependsOnPods bool // pods on one node kept it from another
	nominatedNode string
	victims       []*placement.Pod

	// freedNodes is set if the pod was requeued only because these nodes had gained room, and
	// requeueRound says when that was.
	freedNodes   []*placement.Node
	requeueRound int
}

// queue is the scheduling queue.
type queue struct {
	pods          map[types.UID]*queuedPod
	active        heaps.Heap[*queuedPod]
	unschedulable map[*queuedPod]struct{}
	arrivals      int
}

func newQueue() *queue {
	return &queue{pods: map[types.UID]*queuedPod{}, unschedulable: map[*queuedPod]struct{}{}}
}

// put adds a pod or updates it, and does not activate it.
func (q *queue) put(pod *placement.Pod) *queuedPod {
	queued := q.pods[pod.UID]
	if queued == nil {
		q.arrivals++
		queued = &queuedPod{arrival: q.arrivals}
		q.pods[pod.UID] = queued
	}
	queued.pod = pod
	queued.freedNodes = nil
	return queued
}

// remove returns nil if the queue does not have the pod.
func (q *queue) remove(uid types.UID) *queuedPod {
	queued := q.pods[uid]
	if queued == nil {
		return nil
	}
	delete(q.pods, uid)
	delete(q.unschedulable, queued)
	if queued.InHeap() {
		q.active.Remove(queued)
	}
	return queued
}

func (q *queue) activate(queued *queuedPod) {
	delete(q.unschedulable, queued)
	if !queued.InHeap() {
		q.active.Add(queued)
	}
}

func (q *queue) addUnschedulable(queued *queuedPod) { q.unschedulable[queued] = struct{}{} }

func (q *queue) pop() *queuedPod { return q.active.TakeFirst() }

// Before puts higher priority first, and then the older pod.
func (q *queuedPod) Before(other *queuedPod) bool {
	a, b := q.pod, other.pod
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(q.arrival, other.arrival)) < 0
}
