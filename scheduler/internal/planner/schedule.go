package planner

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/miniplane/miniplane/internal/model/placement"
)

// Decision is what to write about a pod: a binding if Node is set, and otherwise why there is none.
// It replaces any earlier one about that pod.
type Decision struct {
	Pod *placement.Pod

	Node string
	// Volumes must be bound before the pod is.
	Volumes []placement.VolumeChoice
	// Devices must be written to its ResourceClaims before then too.
	Devices []placement.DeviceChoice

	// Reason and Message are those of the PodScheduled condition.
	Reason, Message string
	NominatedNode   string
	// Victims are to be preempted first.
	Victims []*placement.Pod
	// Deallocate is a ResourceClaim to free, so that the pod may fit elsewhere.
	Deallocate *resourcev1.ResourceClaim
}

// NextPod returns the head of the active queue, or nil.
func (p *Planner) NextPod() *placement.Pod {
	if len(p.queue.active) == 0 {
		return nil
	}
	return p.queue.active[0].pod
}

// ScheduleNext runs the scheduling cycle of the first pod in the queue, which must have one. There is
// nothing to write about a pod that is as unschedulable as before.
func (p *Planner) ScheduleNext() (_ Decision, write bool) {
	queued := p.queue.pop()
	if p.freedRoomIsTaken(queued) {
		p.queue.addUnschedulable(queued)
		return Decision{}, false
	}
	found := p.cluster.Schedule(queued.pod)
	if found.Node == "" {
		return p.markUnschedulable(queued, &found)
	}
	p.endNomination(queued, found.Node)
	p.cluster.Add(queued.pod, found.Node, found.Volumes...)
	p.cluster.AssumeDevices(queued.pod, found.Devices)
	queued.message = ""
	return Decision{Pod: queued.pod, Node: found.Node, Volumes: found.Volumes, Devices: found.Devices}, true
}

func (p *Planner) markUnschedulable(queued *queuedPod, found *placement.Decision) (_ Decision, write bool) {
	nominatedBefore := queued.nominatedNode
	switch {
	case found.Waiting, slices.ContainsFunc(queued.victims, p.notYetDeleted):
		// Room is being made, so it keeps its nomination and preempts no more.
	case found.Preemption != nil:
		p.nominate(queued, found.Preemption.Node)
		queued.victims = make([]*placement.Pod, len(found.Preemption.Victims))
		for i, victim := range found.Preemption.Victims {
			queued.victims[i] = new(*victim) // the writer reads it while PodSuperseded may change the original
		}
		p.clearLowerNominations(queued)
	default:
		p.nominate(queued, "")
	}
	write = found.Message != queued.message || nominatedBefore != queued.nominatedNode || found.Preemption != nil || found.Deallocate != nil
	queued.message, queued.dependsOnPods = found.Message, found.DependsOnOtherPods
	p.queue.addUnschedulable(queued)
	reason := corev1.PodReasonUnschedulable
	if found.Faulty {
		reason = corev1.PodReasonSchedulerError
	}
	return Decision{
		Pod: queued.pod, Reason: reason, Message: found.Message,
		NominatedNode: queued.nominatedNode, Victims: queued.victims, Deallocate: found.Deallocate,
	}, write && !found.Gated
}

// notYetDeleted reports whether a victim's deletion has yet to show.
func (p *Planner) notYetDeleted(victim *placement.Pod) bool {
	pod := p.cluster.Placed(victim.UID)
	return pod != nil && pod.DeletionTimestamp == nil
}

// nominate holds room for a pod on a node, or with "" on none.
func (p *Planner) nominate(queued *queuedPod, node string) {
	p.endNomination(queued, node)
	queued.nominatedNode = node
	p.cluster.Nominate(queued.pod, node)
}

// endNomination is for a pod that is about to be counted on a node, or nominated to it.
// Room that was held for it on another is free.
func (p *Planner) endNomination(queued *queuedPod, node string) {
	if node != queued.nominatedNode {
		p.changes.free(p.cluster.Node(queued.nominatedNode))
	}
	queued.nominatedNode, queued.victims = "", nil
}

// clearLowerNominations makes the pods of lower priority that were nominated to the same node look again.
func (p *Planner) clearLowerNominations(preemptor *queuedPod) {
	for queued := range p.queue.unschedulable {
		if queued.nominatedNode == preemptor.nominatedNode && queued.pod.Priority < preemptor.pod.Priority {
			p.nominate(queued, "")
			p.retryAndReport(queued)
		}
	}
}
