package dump

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/utils/ptr"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// preparePods has each pod go on as it was.
func (c *cluster) preparePods() {
	for _, pod := range c.pods {
		node, bound := get(c, kube.Nodes, "", pod.Spec.NodeName)
		if !bound {
			c.useOurScheduler(pod, &pod.Spec)
		}
		if !bound || pod.Status.Phase == "" || podstate.Terminal(pod) {
			continue
		}
		pod.Spec.ActiveDeadlineSeconds = nil
		// A dump of a miniplane cluster may have these, which would end the pod.
		maps.DeleteFunc(pod.Annotations, func(key, _ string) bool {
			return strings.HasSuffix(key, miniplanev1.AnnotationRunFor) || strings.HasSuffix(key, miniplanev1.AnnotationExitCode)
		})
		completeStatus(pod)
		state := "true"
		if !well(pod) || podstate.Terminating(pod) || behaviour.Fault(node) == miniplanev1.FaultNotReady || behaviour.Silent(node) {
			state = miniplanev1.DumpedHeld
		}
		if state == miniplanev1.DumpedHeld && !podstate.Terminating(pod) {
			c.account.change("held as unwell as it was", pod)
		}
		annotate(pod, miniplanev1.AnnotationDumped, state)
		c.keepOn(node, pod)
		if ref := metav1.GetControllerOfNoCopy(pod); ref != nil && !podstate.Mirror(pod) && ref.Kind != kube.Jobs.Name && !podstate.OfBuiltInWorkload(pod) {
			c.account.note(passedOver, "that miniplane does not run, and whose pods nothing here would replace", "owner", ref.Kind+" "+pod.Namespace+"/"+ref.Name)
		}
	}
}

func (c *cluster) unreplaced() (pods []*corev1.Pod) {
	owners := map[identity][]*corev1.Pod{}
	for _, pod := range active(c.pods) {
		if pod.Spec.RestartPolicy != corev1.RestartPolicyAlways || podstate.Mirror(pod) || podstate.OfBuiltInWorkload(pod) {
			continue
		}
		owner := identityOf(pod)
		if ref := metav1.GetControllerOfNoCopy(pod); ref != nil {
			owner = c.ownerOf(pod.Namespace, ref)
		}
		owners[owner] = append(owners[owner], pod)
	}
	for _, owned := range owners {
		shared := common(owned, (*corev1.Pod).GetLabels)
		for _, pod := range owned {
			pods = append(pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, OwnerReferences: pod.OwnerReferences, Labels: shared}})
		}
	}
	return pods
}

// well reports whether a pod is Ready, with all of its containers running.
func well(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && podstate.Ready(pod) &&
		!slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Running == nil || !s.Ready })
}

// completeStatus adds what the kubelet goes by in taking a pod over, and a dump that was trimmed may lack.
func completeStatus(pod *corev1.Pod) {
	status := &pod.Status
	status.StartTime = cmp.Or(status.StartTime, &pod.CreationTimestamp)
	running := status.Phase == corev1.PodRunning
	if running && podstate.Condition(pod, corev1.PodReady) == nil && !slices.ContainsFunc(status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return !s.Ready }) {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: *status.StartTime})
	}
	ready := running && podstate.Ready(pod)
	complete := func(containers []corev1.Container, statuses *[]corev1.ContainerStatus, init bool) {
		for _, container := range containers {
			at := slices.IndexFunc(*statuses, func(s corev1.ContainerStatus) bool { return s.Name == container.Name })
			if at < 0 && !ready {
				continue
			} else if at < 0 {
				at, *statuses = len(*statuses), append(*statuses, corev1.ContainerStatus{Name: container.Name, Ready: true})
			}
			s := &(*statuses)[at]
			// A runtime names an image in full, and the kubelet would take that for a change.
			s.Image, s.Resources, s.AllocatedResources = container.Image, nil, nil
			switch {
			case !ready || s.State != corev1.ContainerState{}:
			case init && !podstate.Sidecar(&container):
				s.State.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: *status.StartTime, FinishedAt: *status.StartTime}
			default:
				s.State.Running = &corev1.ContainerStateRunning{StartedAt: *status.StartTime}
			}
		}
	}
	complete(pod.Spec.InitContainers, &status.InitContainerStatuses, true)
	complete(pod.Spec.Containers, &status.ContainerStatuses, false)
}

// keepOn has a pod tolerate for good the taints that its node has, or is about to get, and that would evict it.
func (c *cluster) keepOn(node *corev1.Node, pod *corev1.Pod) {
	var keys []string
	for _, taint := range node.Spec.Taints {
		if taint.Effect == corev1.TaintEffectNoExecute {
			keys = append(keys, taint.Key)
		}
	}
	if behaviour.Silent(node) {
		keys = append(keys, corev1.TaintNodeUnreachable)
	} else if behaviour.Fault(node) == miniplanev1.FaultNotReady {
		keys = append(keys, corev1.TaintNodeNotReady)
	}
	for _, key := range keys {
		at := slices.IndexFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return (t.Key == key || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
		})
		if at < 0 || pod.Spec.Tolerations[at].TolerationSeconds != nil {
			pod.Spec.Tolerations = slices.Insert(pod.Spec.Tolerations, 0, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute})
			c.account.change("kept on a node whose taint would evict it", pod)
		}
	}
}

func (c *cluster) useOurScheduler(o kube.Object, spec *corev1.PodSpec) {
	if spec.SchedulerName != corev1.DefaultSchedulerName {
		c.account.change("handed from "+spec.SchedulerName+" to the default scheduler", o)
		c.doubt("Some pods have a scheduler of their own, which may place them otherwise.")
		spec.SchedulerName = corev1.DefaultSchedulerName
	}
}

// stillTimers stops what would make, end or replace pods as time goes by.
func (c *cluster) stillTimers() {
	for _, cronJob := range all(c, kube.CronJobs) {
		if !ptr.Deref(cronJob.Spec.Suspend, false) {
			cronJob.Spec.Suspend = new(true)
			c.account.change("suspended", cronJob)
		}
	}
	for _, job := range all(c, kube.Jobs) {
		if spec := &job.Spec; spec.TTLSecondsAfterFinished != nil || spec.ActiveDeadlineSeconds != nil {
			spec.TTLSecondsAfterFinished, spec.ActiveDeadlineSeconds = nil, nil
			c.account.change("kept past its deadline or time to live", job)
		}
	}
	for _, vpa := range all(c, kube.VerticalPodAutoscalers) {
		// Ours would learn from a history of one moment.
		vpa.Spec.Recommenders = []*vpav1.VerticalPodAutoscalerRecommenderSelector{{Name: "dump"}}
		policy := cmp.Or(vpa.Spec.UpdatePolicy, &vpav1.PodUpdatePolicy{})
		if ptr.Deref(policy.UpdateMode, "") != vpav1.UpdateModeOff {
			policy.UpdateMode, vpa.Spec.UpdatePolicy = new(vpav1.UpdateModeInitial), policy
		}
		c.account.change("kept at its recommendation, which only new pods get", vpa)
	}
}

// pinForeignBudgets gives a plain number to a budget that counts from the size of an owner that we don't run.
func (c *cluster) pinForeignBudgets() {
	foreign := slices.DeleteFunc(slices.Clone(c.pods), func(pod *corev1.Pod) bool {
		return metav1.GetControllerOfNoCopy(pod) == nil || podstate.OfBuiltInWorkload(pod)
	})
	for _, budget := range all(c, kube.PodDisruptionBudgets) {
		spec := &budget.Spec
		selector, err := metav1.LabelSelectorAsSelector(spec.Selector)
		selected := func(pod *corev1.Pod) bool {
			return pod.Namespace == budget.Namespace && selector.Matches(labels.Set(pod.Labels))
		}
		failed := slices.ContainsFunc(budget.Status.Conditions, func(c metav1.Condition) bool { return c.Reason == policyv1.SyncFailedReason })
		if err != nil || failed || spec.MaxUnavailable == nil && (spec.MinAvailable == nil || spec.MinAvailable.Type == intstr.Int) || !slices.ContainsFunc(foreign, selected) {
			continue
		}
		expected := cmp.Or(budget.Status.ExpectedPods, int32(len(slices.DeleteFunc(slices.Clone(c.pods), func(pod *corev1.Pod) bool { return !selected(pod) }))))
		spec.MinAvailable, spec.MaxUnavailable = new(intstr.FromInt32(podstate.DesiredHealthy(budget, expected))), nil
		c.account.change("given the number of pods that it asked for, as its owner's size is not known", budget)
	}
}
