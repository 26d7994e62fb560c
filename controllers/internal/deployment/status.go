package deployment

import (
	"fmt"
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Reasons of the Progressing condition.
const (
	reasonCreated     = "NewReplicaSetCreated"
	reasonCreateError = "ReplicaSetCreateError"
	reasonFound       = "FoundNewReplicaSet"
	reasonUpdated     = "ReplicaSetUpdated"
	reasonComplete    = "NewReplicaSetAvailable"
	reasonTimedOut    = "ProgressDeadlineExceeded"
	reasonPaused      = "DeploymentPaused"
	reasonResumed     = "DeploymentResumed"
)

// withStatus returns the Deployment with its status and revision, and the time left until its deadline.
func (r *rollout) withStatus() (*appsv1.Deployment, time.Duration) {
	r.count()
	if r.status.AvailableReplicas >= r.replicas-r.unavailable {
		r.setCondition(appsv1.DeploymentAvailable, corev1.ConditionTrue, "MinimumReplicasAvailable", "Deployment has minimum availability.")
	} else {
		r.setCondition(appsv1.DeploymentAvailable, corev1.ConditionFalse, "MinimumReplicasUnavailable", "Deployment does not have minimum availability.")
	}
	var left time.Duration
	if !r.hasDeadline() {
		r.removeCondition(appsv1.DeploymentProgressing)
	} else if r.tracksProgress {
		left = r.checkProgress()
	}
	r.copyFailure()

	updated := *r.Deployment
	updated.Status = r.status
	if r.current != nil && r.DeletionTimestamp == nil {
		updated.Annotations = labels.Merge(r.Annotations, labels.Set{revisionAnnotation: r.current.Annotations[revisionAnnotation]})
	}
	return &updated, left
}

func (r *rollout) count() {
	all := r.all()
	r.status.ObservedGeneration = r.Generation
	r.status.Replicas = sum(all, func(s *set) int32 { return s.Status.Replicas })
	r.status.ReadyReplicas = sum(all, func(s *set) int32 { return s.Status.ReadyReplicas })
	r.status.AvailableReplicas = sum(all, func(s *set) int32 { return s.Status.AvailableReplicas })
	r.status.UnavailableReplicas = max(sum(all, (*set).size)-r.status.AvailableReplicas, 0)
	r.status.UpdatedReplicas = 0
	if r.current != nil {
		r.status.UpdatedReplicas = r.current.Status.Replicas
	}
}

func (r *rollout) complete() bool {
	return r.status.UpdatedReplicas == r.replicas && r.status.Replicas == r.replicas && r.status.AvailableReplicas == r.replicas
}

func (r *rollout) progressed() bool {
	was, is := r.Status, r.status
	return is.UpdatedReplicas > was.UpdatedReplicas || is.Replicas-is.UpdatedReplicas < was.Replicas-was.UpdatedReplicas ||
		is.ReadyReplicas > was.ReadyReplicas || is.AvailableReplicas > was.AvailableReplicas
}

func (r *rollout) hasDeadline() bool {
	return r.Spec.ProgressDeadlineSeconds != nil && *r.Spec.ProgressDeadlineSeconds != math.MaxInt32
}

// checkProgress sets the Progressing condition, and returns the time left to make more.
func (r *rollout) checkProgress() time.Duration {
	subject := fmt.Sprintf("Deployment %q", r.Name)
	if r.current != nil {
		subject = fmt.Sprintf("ReplicaSet %q", r.current.Name)
		if r.condition(appsv1.DeploymentProgressing) == nil {
			r.setProgressing(corev1.ConditionTrue, reasonFound, fmt.Sprintf("Found new replica set %q", r.current.Name))
		}
	}
	switch c := r.condition(appsv1.DeploymentProgressing); {
	case r.complete():
		r.setProgressing(corev1.ConditionTrue, reasonComplete, subject+" has successfully progressed.")
	case c != nil && c.Reason == reasonComplete && r.status.Replicas == r.status.UpdatedReplicas:
		// Losing pods or scaling is no new rollout.
	case r.progressed():
		r.setProgressing(corev1.ConditionTrue, reasonUpdated, subject+" is progressing.")
		r.condition(appsv1.DeploymentProgressing).LastUpdateTime = r.timestamp()
	}

	c := r.condition(appsv1.DeploymentProgressing)
	if c == nil || c.Reason == reasonComplete || c.Reason == reasonTimedOut {
		return 0
	}
	left := c.LastUpdateTime.Add(time.Duration(*r.Spec.ProgressDeadlineSeconds) * time.Second).Sub(r.now)
	if left <= 0 {
		r.setProgressing(corev1.ConditionFalse, reasonTimedOut, subject+" has timed out progressing.")
	}
	return max(left, 0)
}

// followPause stops the deadline while the Deployment is paused, and starts it afresh afterwards.
func (r *rollout) followPause() {
	var reason string
	if c := r.condition(appsv1.DeploymentProgressing); c != nil {
		reason = c.Reason
	}
	if r.Spec.Paused && reason != reasonTimedOut {
		r.setProgressing(corev1.ConditionUnknown, reasonPaused, "Deployment is paused")
	} else if reason == reasonPaused {
		r.setProgressing(corev1.ConditionUnknown, reasonResumed, "Deployment is resumed")
	}
}

func (r *rollout) copyFailure() {
	for _, s := range slices.Backward(r.all()) {
		for _, c := range s.Status.Conditions {
			if c.Type == appsv1.ReplicaSetReplicaFailure {
				r.setCondition(appsv1.DeploymentReplicaFailure, c.Status, c.Reason, c.Message)
				return
			}
		}
	}
	r.removeCondition(appsv1.DeploymentReplicaFailure)
}

func (r *rollout) setProgressing(status corev1.ConditionStatus, reason, message string) {
	r.setCondition(appsv1.DeploymentProgressing, status, reason, message)
}

func (r *rollout) condition(conditionType appsv1.DeploymentConditionType) *appsv1.DeploymentCondition {
	for i := range r.status.Conditions {
		if r.status.Conditions[i].Type == conditionType {
			return &r.status.Conditions[i]
		}
	}
	return nil
}

func (r *rollout) setCondition(conditionType appsv1.DeploymentConditionType, status corev1.ConditionStatus, reason, message string) {
	wanted := appsv1.DeploymentCondition{
		Type: conditionType, Status: status, Reason: reason, Message: message, LastUpdateTime: r.timestamp(), LastTransitionTime: r.timestamp(),
	}
	if c := r.condition(conditionType); c != nil && c.Status == status {
		if c.Reason == reason && (c.Message == message || reason == reasonCreateError) {
			return
		}
		wanted.LastTransitionTime = c.LastTransitionTime
	}
	r.removeCondition(conditionType)
	r.status.Conditions = append(r.status.Conditions, wanted)
}

func (r *rollout) removeCondition(conditionType appsv1.DeploymentConditionType) {
	r.status.Conditions = slices.DeleteFunc(r.status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == conditionType })
}

func (r *rollout) timestamp() metav1.Time { return metav1.NewTime(r.now).Rfc3339Copy() }
