package replicaset

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/controllers/internal/podcontrol"
	"github.com/miniplane/miniplane/internal/model/podstate"
)

// failure is what went wrong in scaling, if err is set.
type failure struct {
	verb podcontrol.Verb
	err  error
}

// statusOf returns the status of a set with these active pods, and when time alone will change it.
func statusOf(set *appsv1.ReplicaSet, pods []*corev1.Pod, failed failure, now time.Time) (appsv1.ReplicaSetStatus, time.Duration) {
	status := appsv1.ReplicaSetStatus{Replicas: int32(len(pods)), ObservedGeneration: set.Generation, Conditions: set.Status.Conditions}
	availability := podstate.Availability{Now: now, MinReadySeconds: set.Spec.MinReadySeconds}
	templateLabels := labels.SelectorFromValidatedSet(set.Spec.Template.Labels)
	for _, pod := range pods {
		if templateLabels.Matches(labels.Set(pod.Labels)) {
			status.FullyLabeledReplicas++
		}
		if podstate.Ready(pod) {
			status.ReadyReplicas++
		}
		if availability.Available(pod) {
			status.AvailableReplicas++
		}
	}

	isFailure := func(c appsv1.ReplicaSetCondition) bool { return c.Type == appsv1.ReplicaSetReplicaFailure }
	if failed.err == nil {
		status.Conditions = slices.DeleteFunc(slices.Clone(status.Conditions), isFailure)
	} else if !slices.ContainsFunc(status.Conditions, isFailure) {
		first, _, _ := strings.Cut(failed.err.Error(), "\n")
		status.Conditions = append(slices.Clip(status.Conditions), appsv1.ReplicaSetCondition{
			Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now),
			Reason: "Failed" + string(failed.verb), Message: first,
		})
	}
	return status, availability.Recheck
}
