package planner

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// flushEvery is short enough to keep an unschedulable pod's Event from expiring.
const flushEvery = 30 * time.Minute

// changes is what has happened that may help unschedulable pods.
type changes struct {
	// cluster is a change to a node or a namespace, which may help any pod.
	cluster, storage, podAssigned bool
	// devices says that some may have come free, and deviceClaims which claims have changed otherwise.
	devices      bool
	deviceClaims sets.Set[kube.Key]
	// freedNodes holds those that a pod or a nomination has left, or on which a pod has changed.
	freedNodes []*placement.Node
}

// free notes that a node may have gained room. It ignores nil.
func (c *changes) free(node *placement.Node) {
	if node != nil {
		c.freedNodes = append(c.freedNodes, node)
	}
}

// Requeue moves the unschedulable pods that the changes since the last call may help to the active queue.
func (p *Planner) Requeue() {
	changed := p.changes
	p.changes = changes{}
	if len(p.queue.active) > 0 {
		// An assigned pod frees no room that a pod of lower priority could take first, so the pods that
		// wait for one can wait until the active queue is empty.
		p.changes.podAssigned = changed.podAssigned
		changed.podAssigned = false
	}
	if !changed.cluster && !changed.storage && !changed.podAssigned && !changed.devices && len(changed.freedNodes)+len(changed.deviceClaims) == 0 {
		return
	}
	p.requeueRound++
	for queued := range p.queue.unschedulable {
		queued.freedNodes = nil
		switch {
		case changed.cluster, changed.storage && queued.pod.HasClaims(), changed.helpDevicesOf(queued.pod), changed.podAssigned && queued.dependsOnPods:
			p.queue.activate(queued)
		case len(changed.freedNodes) == 0:
		case queued.dependsOnPods || queued.nominatedNode != "" || p.cluster.HasLowerPriority(queued.pod):
			// It may now fit on another node than a freed one, or fit by preemption.
			p.queue.activate(queued)
		case anyHasRoom(changed.freedNodes, queued.pod):
			queued.freedNodes, queued.requeueRound = changed.freedNodes, p.requeueRound
			p.queue.activate(queued)
		}
	}
}

// freedRoomIsTaken reports whether pods ahead of this one have taken the room for which it was requeued,
// and nothing else has changed. That spares thousands of pods a cycle each when one pod leaves.
func (p *Planner) freedRoomIsTaken(queued *queuedPod) bool {
	return queued.freedNodes != nil && queued.requeueRound == p.requeueRound && !anyHasRoom(queued.freedNodes, queued.pod)
}

func anyHasRoom(nodes []*placement.Node, pod *placement.Pod) bool {
	return slices.ContainsFunc(nodes, func(node *placement.Node) bool { return node.HasRoom(pod) })
}

// Flush has every unschedulable pod tried and reported again, if it is time to. That is on the half hour,
// so that the timer costs a skip one step together with those of other loops.
func (p *Planner) Flush(now time.Time) {
	if now.Before(p.nextFlush) {
		return
	}
	p.nextFlush = now.Truncate(flushEvery).Add(flushEvery)
	for queued := range p.queue.unschedulable {
		p.retryAndReport(queued)
	}
}

// NextFlush returns when Flush is next due, or the zero time while no pod is unschedulable.
func (p *Planner) NextFlush() time.Time {
	if len(p.queue.unschedulable) == 0 {
		return time.Time{}
	}
	return p.nextFlush
}

// retryAndReport gives a pod a full cycle, whose outcome is written even if it is the same as the last.
func (p *Planner) retryAndReport(queued *queuedPod) {
	queued.freedNodes = nil
	queued.message = ""
	p.queue.activate(queued)
}
