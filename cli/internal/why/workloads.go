package why

import (
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// pods groups those that are not well by state, and explains one of each group.
func (q *inquiry) pods(pods []*corev1.Pod) (causes []Finding) {
	byState := map[string][]*corev1.Pod{}
	for _, pod := range pods {
		if !well(pod) {
			byState[State(pod)] = append(byState[State(pod)], pod)
		}
	}
	for _, state := range slices.Sorted(maps.Keys(byState)) {
		group := byState[state]
		if len(group) == 1 {
			causes = append(causes, q.pod(group[0]))
		} else {
			causes = append(causes, found("%d of %d pods are %s, such as %s", len(group), len(pods), state, group[0].Name).because(q.podCauses(group[0])...))
		}
	}
	return causes
}

// shortfall explains the pods that an owner lacks, and those that it has but that are not well.
func (q *inquiry) shortfall(owner metav1.Object, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec, wanted int32) []Finding {
	pods := owned(q, kube.Pods, owner, selector)
	causes := q.pods(pods)
	if len(pods) < int(wanted) {
		causes = append(causes, q.refused(owner, template)...)
	}
	return causes
}

func (q *inquiry) replicaSet(set *appsv1.ReplicaSet) Finding {
	finding := found("replicaset/%s has %d of %d pods available", set.Name, set.Status.AvailableReplicas, *set.Spec.Replicas)
	finding.Healthy = set.Status.AvailableReplicas == *set.Spec.Replicas
	if !finding.Healthy {
		finding = finding.because(q.shortfall(set, set.Spec.Selector, &set.Spec.Template, *set.Spec.Replicas)...)
	}
	return q.butForNodes(finding, q.podsIfAllowed(set, set.Spec.Selector))
}

func (q *inquiry) replicationController(rc *corev1.ReplicationController) Finding {
	wanted, selector := *rc.Spec.Replicas, &metav1.LabelSelector{MatchLabels: rc.Spec.Selector}
	finding := found("replicationcontroller/%s has %d of %d pods available", rc.Name, rc.Status.AvailableReplicas, wanted)
	finding.Healthy = rc.Status.AvailableReplicas == wanted
	if !finding.Healthy {
		finding = finding.because(q.shortfall(rc, selector, rc.Spec.Template, wanted)...)
	}
	return q.butForNodes(finding, q.podsIfAllowed(rc, selector))
}

// podsIfAllowed returns the pods of an owner whose own status is an answer without them.
func (q *inquiry) podsIfAllowed(owner metav1.Object, selector *metav1.LabelSelector) []*corev1.Pod {
	return ifAllowed(q, func() []*corev1.Pod { return owned(q, kube.Pods, owner, selector) })
}

func (q *inquiry) deployment(d *appsv1.Deployment) Finding {
	return q.butForNodes(q.rollout(d), ifAllowed(q, func() []*corev1.Pod {
		sets := owned(q, kube.ReplicaSets, d, d.Spec.Selector)
		return slices.DeleteFunc(selected(q, kube.Pods, d.Namespace, d.Spec.Selector), func(pod *corev1.Pod) bool {
			return !slices.ContainsFunc(sets, func(set *appsv1.ReplicaSet) bool { return metav1.IsControlledBy(pod, set) })
		})
	}))
}

func (q *inquiry) rollout(d *appsv1.Deployment) Finding {
	wanted, status := *d.Spec.Replicas, d.Status
	finding := found("deployment/%s has %d of %d pods available", d.Name, status.AvailableReplicas, wanted)
	rolling := status.Replicas > status.UpdatedReplicas
	switch {
	case status.ObservedGeneration < d.Generation:
		return found("deployment/%s has a change that no controller has acted on yet", d.Name)
	case !rolling && status.AvailableReplicas == wanted:
		finding.Healthy = true
		return finding
	case d.Spec.Paused:
		finding = found("deployment/%s is paused with %d of %d pods updated", d.Name, status.UpdatedReplicas, wanted).
			fix("`minictl rollout resume -n %s deployment/%s`", d.Namespace, d.Name)
	case rolling && slices.ContainsFunc(status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Reason == "ProgressDeadlineExceeded" }):
		finding = found("the rollout of deployment/%s has stalled with %d of %d pods updated", d.Name, status.UpdatedReplicas, wanted).
			fix("mend the cause above, or `minictl rollout undo -n %s deployment/%s`", d.Namespace, d.Name)
	case rolling:
		finding = found("deployment/%s is rolling out, with %d of %d pods updated", d.Name, status.UpdatedReplicas, wanted)
	}
	for _, set := range owned(q, kube.ReplicaSets, d, d.Spec.Selector) {
		if set.Status.AvailableReplicas != *set.Spec.Replicas {
			finding = finding.because(q.shortfall(set, set.Spec.Selector, &set.Spec.Template, *set.Spec.Replicas)...)
		}
	}
	return finding
}

func (q *inquiry) statefulSet(set *appsv1.StatefulSet) Finding {
	pods := owned(q, kube.Pods, set, set.Spec.Selector)
	return q.butForNodes(q.ordinals(set, pods), pods)
}

func (q *inquiry) ordinals(set *appsv1.StatefulSet, pods []*corev1.Pod) Finding {
	wanted := *set.Spec.Replicas
	finding := found("statefulset/%s has %d of %d pods ready", set.Name, set.Status.ReadyReplicas, wanted)
	first := ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start
	for ordinal := first; ordinal < first+wanted; ordinal++ {
		name := fmt.Sprintf("%s-%d", set.Name, ordinal)
		i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Name == name })
		switch {
		case i < 0:
			return finding.because(found("pod/%s has not been created", name).because(q.refused(set, &set.Spec.Template, q.claimsToMake(set, name)...)...))
		case well(pods[i]):
		case pods[i].DeletionTimestamp != nil:
			return finding.because(found("it can't make ordinal %d anew until the old pod has gone", ordinal).because(q.pod(pods[i])))
		case set.Spec.PodManagementPolicy == appsv1.OrderedReadyPodManagement && len(pods) < int(wanted):
			return finding.because(found("it starts pods in order, and waits for ordinal %d", ordinal).because(q.pod(pods[i])))
		default:
			return finding.because(q.pods(pods)...)
		}
	}
	finding = finding.because(q.pods(pods)...) // those that it is scaling away
	finding.Healthy = len(finding.Causes) == 0
	return finding
}

func (q *inquiry) daemonSet(set *appsv1.DaemonSet) Finding {
	wanted := set.Status.DesiredNumberScheduled
	finding := found("daemonset/%s is ready on %d of %d nodes", set.Name, set.Status.NumberReady, wanted)
	finding.Healthy = set.Status.NumberReady == wanted
	if !finding.Healthy {
		finding = finding.because(q.shortfall(set, set.Spec.Selector, &set.Spec.Template, wanted)...)
	}
	return q.butForNodes(finding, q.podsIfAllowed(set, set.Spec.Selector))
}

func (q *inquiry) job(job *batchv1.Job) Finding {
	finding := found("job/%s has %d of %d completions", job.Name, job.Status.Succeeded, ptr.Deref(job.Spec.Completions, 1))
	for _, c := range job.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == batchv1.JobComplete:
			return healthy("job/%s is complete", job.Name)
		case c.Type == batchv1.JobSuspended:
			return found("job/%s is suspended", job.Name).fix("set its spec.suspend to false")
		case c.Type == batchv1.JobFailed:
			finding = found("job/%s has failed: %s", job.Name, c.Message)
		}
	}
	finding = finding.because(q.shortfall(job, job.Spec.Selector, &job.Spec.Template, 1)...)
	finding.Healthy = len(finding.Causes) == 0 && job.Status.Active > 0
	return q.butForNodes(finding, q.podsIfAllowed(job, job.Spec.Selector))
}

func (q *inquiry) cronJob(cron *batchv1.CronJob) Finding {
	if ptr.Deref(cron.Spec.Suspend, false) {
		return found("cronjob/%s is suspended", cron.Name).fix("set its spec.suspend to false")
	}
	jobs := owned(q, kube.Jobs, cron, &metav1.LabelSelector{})
	if len(jobs) == 0 {
		return unjudged("cronjob/%s has no Job at present", cron.Name)
	}
	last := q.job(slices.MaxFunc(jobs, func(a, b *batchv1.Job) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }))
	if last.Healthy {
		return healthy("cronjob/%s is well: %s", cron.Name, last.Text)
	}
	return found("cronjob/%s has a latest Job that is not well", cron.Name).because(last)
}
