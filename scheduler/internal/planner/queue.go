package planner

import (
	"cmp"
	"container/heap"

	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/internal/model/placement"
)

// A queuedPod is a pod that is not bound yet. It is in the active queue or among the unschedulable
// pods, or in neither while it is assumed or backs off.
type queuedPod struct {
	pod *placement.Pod
	// index is its place in the active queue, or -1.
	index             int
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
	active        activeQueue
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
		queued = &queuedPod{index: -1, arrival: q.arrivals}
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
	if queued.index >= 0 {
		heap.Remove(&q.active, queued.index)
	}
	return queued
}

func (q *queue) activate(queued *queuedPod) {
	delete(q.unschedulable, queued)
	if queued.index < 0 {
		heap.Push(&q.active, queued)
	}
}

func (q *queue) addUnschedulable(queued *queuedPod) { q.unschedulable[queued] = struct{}{} }

func (q *queue) pop() *queuedPod { return heap.Pop(&q.active).(*queuedPod) }

// activeQueue is a heap that puts higher priority first, and then the older pod.
type activeQueue []*queuedPod

func (h activeQueue) Len() int { return len(h) }

func (h activeQueue) Less(i, j int) bool {
	a, b := h[i].pod, h[j].pod
	if order := cmp.Or(cmp.Compare(b.Priority, a.Priority), a.CreationTimestamp.Compare(b.CreationTimestamp.Time)); order != 0 {
		return order < 0
	}
	return h[i].arrival < h[j].arrival
}

func (h activeQueue) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *activeQueue) Push(x any) {
	queued := x.(*queuedPod)
	queued.index = len(*h)
	*h = append(*h, queued)
}

func (h *activeQueue) Pop() any {
	last := len(*h) - 1
	queued := (*h)[last]
	queued.index = -1
	(*h)[last] = nil
	*h = (*h)[:last]
	return queued
}
