package mirror

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/ptr"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cli/internal/why"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
)

// statusOf says how an object is, by its own fields alone.
func statusOf(source kube.Object) Status {
	switch o := source.(type) {
	case *corev1.Pod:
		return podStatus(o)
	case *corev1.Node:
		return nodeStatus(o)
	case *appsv1.Deployment:
		return deploymentStatus(o)
	case *appsv1.ReplicaSet:
		return share(o.Status.ReadyReplicas, ptr.Deref(o.Spec.Replicas, 1), "ready")
	case *appsv1.StatefulSet:
		return share(o.Status.ReadyReplicas, ptr.Deref(o.Spec.Replicas, 1), "ready")
	case *corev1.ReplicationController:
		return share(o.Status.ReadyReplicas, ptr.Deref(o.Spec.Replicas, 1), "ready")
	case *appsv1.DaemonSet:
		return share(o.Status.NumberReady, o.Status.DesiredNumberScheduled, "ready")
	case *miniplanev1.NodeGroup:
		return share(o.Status.ReadyReplicas, o.Spec.Replicas, "ready")
	case *policyv1.PodDisruptionBudget:
		if o.Status.ExpectedPods > 0 && o.Status.CurrentHealthy < o.Status.DesiredHealthy {
			return share(o.Status.CurrentHealthy, o.Status.DesiredHealthy, "healthy")
		}
		return Status{State: "allows " + phrase.Count(int(o.Status.DisruptionsAllowed), "eviction")}
	case *batchv1.Job:
		return jobStatus(o)
	case *batchv1.CronJob:
		if ptr.Deref(o.Spec.Suspend, false) {
			return Status{"suspended", Busy}
		}
		if last := o.Status.LastScheduleTime; last != nil && len(o.Status.Active) == 0 && (o.Status.LastSuccessfulTime == nil || o.Status.LastSuccessfulTime.Before(last)) {
			return Status{"its last run did not succeed", Unwell}
		}
		return Status{State: o.Spec.Schedule}
	case *autoscalingv2.HorizontalPodAutoscaler:
		return autoscalerStatus(o)
	case *corev1.PersistentVolumeClaim:
		return reportedStatus(why.Report{Phase: string(o.Status.Phase)})
	case *corev1.PersistentVolume:
		return reportedStatus(why.Report{Phase: string(o.Status.Phase)})
	case *apiregistrationv1.APIService:
		for _, c := range o.Status.Conditions {
			return reportedStatus(why.Report{Conditions: []why.Condition{{Type: string(c.Type), Status: metav1.ConditionStatus(c.Status), Reason: c.Reason}}})
		}
	case *custom:
		return reportedStatus(o.Status)
	}
	return Status{}
}

func share(some, wanted int32, word string) Status {
	status := Status{State: fmt.Sprintf("%d/%d %s", some, wanted, word)}
	if some < wanted {
		status.Health = Unwell
	}
	return status
}

func podStatus(pod *corev1.Pod) Status {
	state := why.State(pod)
	switch state {
	case "Ready", "Succeeded":
		return Status{state, Well}
	case "Starting":
		return Status{state, Busy}
	case "Terminating":
		// Nobody is there to stop it, which also a user who may not see its node can tell.
		if c := podstate.Condition(pod, corev1.DisruptionTarget); c != nil && c.Reason == "DeletionByTaintManager" {
			return Status{state, Unwell}
		}
		return Status{state, Busy}
	case "Pending":
		if c := podstate.Condition(pod, corev1.PodScheduled); c == nil || c.Reason == corev1.PodReasonSchedulingGated {
			return Status{state, Busy}
		}
	}
	reason := pod.Status.Reason
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := c.State.Waiting; waiting != nil && waiting.Reason != "PodInitializing" && waiting.Reason != "ContainerCreating" {
			reason = cmp.Or(reason, waiting.Reason)
		}
	}
	return Status{cmp.Or(reason, state), Unwell}
}

func nodeStatus(node *corev1.Node) Status {
	var words []string
	if !machine.Ready(node) {
		words = append(words, "NotReady")
	}
	if fault := behaviour.Fault(node); fault != "" {
		words = append(words, string(fault))
	} else {
		for _, c := range node.Status.Conditions {
			if (strings.HasSuffix(string(c.Type), "Pressure") || c.Type == corev1.NodeNetworkUnavailable) && c.Status == corev1.ConditionTrue {
				words = append(words, string(c.Type))
			}
		}
	}
	health := Busy
	if len(words) > 0 {
		health = Unwell
	}
	if node.Spec.Unschedulable {
		words = append(words, "cordoned")
	}
	if len(words) == 0 {
		return Status{"Ready", Well}
	}
	return Status{strings.Join(words, ", "), health}
}

func deploymentStatus(d *appsv1.Deployment) Status {
	wanted := ptr.Deref(d.Spec.Replicas, 1)
	status := share(d.Status.ReadyReplicas, wanted, "ready")
	switch {
	case slices.ContainsFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
		return c.Type == appsv1.DeploymentProgressing && c.Status == corev1.ConditionFalse
	}):
		return Status{status.State + ", stalled", Unwell}
	case d.Spec.Paused:
		return Status{status.State + ", paused", max(status.Health, Busy)}
	case d.Status.UpdatedReplicas < d.Status.Replicas:
		return Status{status.State + ", rolling out", max(status.Health, Busy)}
	}
	return status
}

func jobStatus(job *batchv1.Job) Status {
	for _, c := range job.Status.Conditions {
		if health, ok := map[batchv1.JobConditionType]Health{batchv1.JobComplete: Well, batchv1.JobSuspended: Busy, batchv1.JobFailed: Unwell}[c.Type]; ok && c.Status == corev1.ConditionTrue {
			return Status{string(c.Type), health}
		}
	}
	status := Status{fmt.Sprintf("%d active, %d failed", job.Status.Active, job.Status.Failed), Busy}
	if job.Status.Active == 0 {
		status.Health = Unwell
	}
	return status
}

func autoscalerStatus(hpa *autoscalingv2.HorizontalPodAutoscaler) Status {
	status := Status{State: phrase.Count(int(hpa.Status.DesiredReplicas), "replica")}
	for _, c := range hpa.Status.Conditions {
		switch {
		case c.Reason == "ScalingDisabled":
			return Status{"off at 0 replicas", Busy}
		case c.Type != autoscalingv2.ScalingLimited && c.Status == corev1.ConditionFalse:
			return Status{c.Reason, Unwell}
		case c.Reason == "TooManyReplicas":
			status = Status{status.State + ", its most", Busy}
		}
	}
	return status
}

// reportedStatus goes by the names that operators commonly give their phases and conditions.
func reportedStatus(report why.Report) Status {
	phase, bad := report.Word()
	status := Status{State: phase}
	if bad {
		status.Health = Unwell
	} else if phase == string(corev1.ClaimPending) || phase == string(corev1.VolumeReleased) {
		status.Health = Busy
	}
	for _, c := range report.All() {
		switch trouble := c.Trouble(); {
		case trouble != "" && c.Status != metav1.ConditionUnknown:
			return Status{strings.TrimSuffix(trouble+": "+c.Reason, ": "), Unwell}
		case trouble != "" && status.Health == Well:
			status = Status{trouble, Busy}
		case c.Reassures() && status.State == "":
			status.State = c.Type
		}
	}
	return status
}
