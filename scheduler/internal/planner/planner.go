// Package planner makes the scheduler's decisions: which pod is next, where it goes or why it can't,
// which pods make way for it, and which change is worth another try. Package placement judges the nodes.
//
// It does no I/O, reads no clock, and never changes an object that it is given. Changes to the cluster and
// the time go in, and a [Decision] comes out for each thing to write. As upstream does, it assumes a pod:
// it counts it on its node at once, before the binding is written.
//
// Unlike upstream it tries an unschedulable pod again as soon as something may help it, without back-off.
//
// The scenarios in testdata show each decision.
package planner

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
)

// Planner is the scheduler's view of the cluster, and its queue. It is not safe for concurrent use.
//
// The caller tells it of changes, calls Requeue, and calls ScheduleNext while there is a NextPod. There is
// nothing left to do once there is no NextPod right after Requeue.
type Planner struct {
	cluster *placement.Cluster
	queue   *queue
	// changes is what has happened since the last Requeue, and requeueRound counts those that had any.
	changes      changes
	requeueRound int
	nextFlush    time.Time
}

// New returns a planner that knows no nodes or pods. It looks up all other objects when it needs them.
func New(objects placement.Objects, options placement.Options) *Planner {
	return &Planner{cluster: placement.NewCluster(objects, options), queue: newQueue()}
}

// NodeChanged takes a change to a node. old is nil for a new one, and current for one that is deleted.
func (p *Planner) NodeChanged(old, current *corev1.Node) {
	if current == nil {
		p.cluster.RemoveNode(old.Name)
		p.changes.cluster = true
		return
	}
	changed := p.cluster.SetNode(current)
	p.changes.cluster = p.changes.cluster || changed
}

// NamespaceRelabelled takes a change to a namespace's labels, which affinity terms may select.
func (p *Planner) NamespaceRelabelled() {
	p.cluster.Invalidate()
	p.changes.cluster = true
}

// StorageChanged takes any change to a claim, a volume or a storage class.
func (p *Planner) StorageChanged() { p.changes.storage = true }

// AffectsScheduling reports whether PodChanged must be told of a change. Most are status updates that don't.
func AffectsScheduling(old, current *corev1.Pod) bool {
	if old == nil || current == nil {
		return true
	}
	resizing := current.Generation > 1 && current.Spec.NodeName != "" // a resize shows in the status
	return resizing || old.Generation != current.Generation || old.Spec.NodeName != current.Spec.NodeName ||
		podstate.Terminal(old) != podstate.Terminal(current) ||
		!old.DeletionTimestamp.Equal(current.DeletionTimestamp) || !maps.Equal(old.Labels, current.Labels) ||
		!slices.Equal(placement.DeviceClaims(old), placement.DeviceClaims(current)) ||
		len(old.Status.ResourceClaimStatuses) != len(current.Status.ResourceClaimStatuses)
}

// PodChanged takes a change to a pod. old is nil for a new one, and current for one that is deleted.
func (p *Planner) PodChanged(old, current *corev1.Pod) {
	switch {
	case current == nil:
		p.removePod(old.UID)
	case podstate.Terminal(current):
		p.removePod(current.UID)
	case current.Spec.NodeName != "":
		p.setAssignedPod(current)
	case current.DeletionTimestamp != nil || current.Spec.SchedulerName != corev1.DefaultSchedulerName || len(current.Spec.SchedulingGates) > 0:
		p.removePod(current.UID)
	default:
		queued := p.queue.put(placement.NewPod(current))
		if old == nil && current.Status.NominatedNodeName != "" {
			p.nominate(queued, current.Status.NominatedNodeName) // by the scheduler that ran before this one
		}
		p.activateUnlessAssumed(queued)
	}
}

// PodSuperseded takes a change to a bound pod that does not affect scheduling, so that the earlier
// version need not stay in memory.
func (p *Planner) PodSuperseded(current *corev1.Pod) {
	if placed := p.cluster.Placed(current.UID); placed != nil && placed.Spec.NodeName != "" {
		placed.Pod = current
	}
}

func (p *Planner) activateUnlessAssumed(queued *queuedPod) {
	if p.cluster.Placed(queued.pod.UID) == nil {
		p.queue.activate(queued)
	}
}

func (p *Planner) setAssignedPod(current *corev1.Pod) {
	pod := placement.NewPod(current)
	before := p.cluster.Placed(current.UID)
	queued := p.queue.remove(current.UID)
	if queued != nil {
		p.endNomination(queued, current.Spec.NodeName)
	}
	from := p.cluster.Remove(current.UID)
	p.cluster.Add(pod, current.Spec.NodeName)
	p.changes.podAssigned = true
	if from != nil && (from != p.cluster.Node(current.Spec.NodeName) || !before.Alike(pod)) {
		p.changes.free(from)
	}
}

func (p *Planner) removePod(uid types.UID) {
	queued := p.queue.remove(uid)
	if queued != nil {
		p.nominate(queued, "")
	}
	from := p.cluster.Remove(uid)
	p.changes.free(from)
	if queued != nil && from != nil && queued.pod.HasDeviceClaims() {
		p.changes.devices = true // it was assumed, with devices that may never be written
	}
}
