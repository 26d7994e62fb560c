package statefulset

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/miniplane/miniplane/internal/model/podstate"
)

// statusOf returns a set's status, and the time until the next of its pods becomes available.
func statusOf(s state, now time.Time) (appsv1.StatefulSetStatus, time.Duration) {
	p := newPlanner(s, now)
	status := p.status()
	return status, p.Recheck
}

func (p *planner) status() appsv1.StatefulSetStatus {
	status := appsv1.StatefulSetStatus{
		ObservedGeneration: p.Generation, Replicas: int32(len(p.pods)),
		CurrentRevision: p.current, UpdateRevision: p.update, Conditions: p.Status.Conditions,
	}
	for _, pod := range p.pods {
		if podstate.Ready(pod) && !podstate.Terminal(pod) {
			status.ReadyReplicas++
			if p.Available(pod) {
				status.AvailableReplicas++
			}
		}
		if !podstate.Terminating(pod) && revisionOf(pod) == p.current {
			status.CurrentReplicas++
		}
		if !podstate.Terminating(pod) && revisionOf(pod) == p.update {
			status.UpdatedReplicas++
		}
	}
	// Against the wanted number, so that deleting the pods below a partition completes nothing.
	if p.rolling() && status.UpdatedReplicas >= *p.Spec.Replicas && status.ReadyReplicas >= *p.Spec.Replicas {
		status.CurrentRevision, status.CurrentReplicas = p.update, status.UpdatedReplicas
	}
	return status
}
