package why

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// State says in a word or two how a pod is: "Ready" and "Succeeded" are well.
func State(pod *corev1.Pod) string {
	switch {
	case pod.DeletionTimestamp != nil:
		return "Terminating"
	case podstate.Terminal(pod), pod.Spec.NodeName == "":
		return string(pod.Status.Phase)
	case podstate.Ready(pod):
		return "Ready"
	case troubled(pod) != nil:
		return "Failing"
	case pod.Status.Phase == corev1.PodPending:
		return "Starting"
	}
	return "NotReady"
}

func well(pod *corev1.Pod) bool { return State(pod) == "Ready" || State(pod) == "Succeeded" }

// troubled returns the first container that has failed and not recovered.
func troubled(pod *corev1.Pod) *corev1.ContainerStatus {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting, ended := c.State.Waiting, c.State.Terminated; ended != nil && ended.ExitCode != 0 ||
			waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing" {
			return &c
		}
	}
	return nil
}

func (q *inquiry) pod(pod *corev1.Pod) Finding {
	if q.stranded(pod) {
		return q.strandedOn(pod.Spec.NodeName, []string{pod.Name})
	}
	if well(pod) {
		return healthy("pod/%s is %s on %s", pod.Name, State(pod), pod.Spec.NodeName)
	}
	return found("pod/%s is %s", pod.Name, State(pod)).because(q.podCauses(pod)...)
}

func (q *inquiry) podCauses(pod *corev1.Pod) []Finding {
	if !podstate.Terminal(pod) && q.hasFailed(pod.Spec.NodeName) {
		return q.onFailedNode(pod)
	}
	switch c := troubled(pod); {
	case q.seemsCutOff(pod):
		return []Finding{found("the control plane has found its node %s not ready", pod.Spec.NodeName).fix("have someone who may read nodes ask `minictl why node/%s`", pod.Spec.NodeName)}
	case pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0:
		return []Finding{found("its containers have until %s to stop", pod.DeletionTimestamp.UTC().Format("15:04:05"))}
	case pod.DeletionTimestamp != nil:
		return q.deletion(kube.Pods.Name, pod).Causes
	case pod.Status.Reason != "":
		return []Finding{found("%s: %s", pod.Status.Reason, pod.Status.Message)}
	case pod.Spec.NodeName == "":
		return q.unscheduled(pod)
	case c != nil && (c.State.Waiting == nil || c.State.Waiting.Reason != "CreateContainerConfigError"):
		return []Finding{failing(pod, c)}
	}
	if missing := slices.Concat(q.runningInit(pod), q.missingConfig(pod), q.unboundClaims(pod), q.missingDeviceClaims(pod)); len(missing) > 0 {
		return missing
	}
	if c := troubled(pod); c != nil {
		return []Finding{found("container %s can't be made: %s", c.Name, c.State.Waiting.Message)}
	}
	return []Finding{q.notReady(pod)}
}

func (q *inquiry) onFailedNode(pod *corev1.Pod) []Finding {
	if q.nodes[pod.Spec.NodeName] == nil {
		return []Finding{q.failure(pod.Spec.NodeName)}
	}
	causes := append(q.strandedVolumes(pod), q.failure(pod.Spec.NodeName))
	if _, stateful := kube.StatefulSets.ControllerOf(pod); stateful && pod.DeletionTimestamp != nil {
		causes = append(causes, found("a StatefulSet does not replace a pod that may still be running on a silent node").
			fix("once the node is known to be off, delete it, or taint it %s:NoExecute", corev1.TaintNodeOutOfService))
	}
	return causes
}

func failing(pod *corev1.Pod, c *corev1.ContainerStatus) Finding {
	ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
	if waiting := c.State.Waiting; waiting != nil && (waiting.Reason != "CrashLoopBackOff" || ended == nil) {
		return found("container %s can't get the image %s (%s)", c.Name, c.Image, waiting.Reason).
			fix("correct the image, or remove the annotation %s", miniplanev1.AnnotationImagePull)
	}
	finding := found("container %s keeps crashing: %d restarts, last with exit code %d (%s)", c.Name, c.RestartCount, ended.ExitCode, ended.Reason)
	if pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
		finding = found("container %s ended with exit code %d (%s)", c.Name, ended.ExitCode, ended.Reason)
	}
	if ended.Reason == "OOMKilled" {
		return finding.fix("raise its memory limit, or lower its use")
	}
	if ended.ExitCode == 0 {
		return finding.fix("restartPolicy Always starts it again even after a success: give it a command that lasts, such as `sleep infinity`, or make it a Job")
	}
	if ended.Reason == "StartError" {
		return finding.because(found("%s", ended.Message)).fix("correct its command")
	}
	return finding.fix("see `minictl logs -n %s %s -c %s`, and its annotations run-for, exit-code and live", pod.Namespace, pod.Name, c.Name)
}

func (q *inquiry) notReady(pod *corev1.Pod) Finding {
	if failure := q.said(pod, "Unhealthy"); failure != "" {
		return found("%s", failure).fix("see its probes, and its annotations %s and %s", miniplanev1.AnnotationReady, miniplanev1.AnnotationReadyAfter)
	}
	if failure := q.said(pod, "FailedMount", "FailedAttachVolume", "FailedPrepareDynamicResources"); failure != "" && pod.Status.Phase == corev1.PodPending {
		if failure == q.said(pod, "FailedAttachVolume") {
			return found("%s", failure).fix("a ReadWriteOnce volume is on one node at a time: end the pod that has it or, if its node is off, taint that %s:NoExecute", corev1.TaintNodeOutOfService)
		}
		return found("%s", failure)
	}
	if c := podstate.Condition(pod, corev1.PodReady); c != nil && c.Message != "" {
		return found("it is still starting: %s", c.Message).fix("wait, or `minictl time skip 1m`")
	}
	return found("the kubelet of %s has not reported on it yet", pod.Spec.NodeName)
}

// unboundClaims explains a pod's claims that are not bound, but for those that wait for the pod.
func (q *inquiry) unboundClaims(pod *corev1.Pod) (causes []Finding) {
	for _, volume := range pod.Spec.Volumes {
		name := placement.ClaimOf(pod, &volume)
		if name == "" {
			continue
		}
		claim, ok, allowed := getIfAllowed(q, kube.PersistentVolumeClaims, pod.Namespace, name)
		if !allowed {
			continue
		}
		if !ok {
			causes = append(causes, found("it needs persistentvolumeclaim/%s, which does not exist", name).fix("create the claim"))
		} else if placement.CheckOwner(pod, &volume, claim) != nil {
			causes = append(causes, found("its ephemeral volume needs the name of persistentvolumeclaim/%s, which was not made for this pod", name).
				fix("delete that claim, or rename the pod or its volume"))
		} else if finding := q.claim(claim); !finding.Healthy {
			causes = append(causes, finding)
		}
	}
	return causes
}
