package lifecycle

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// status returns the status that the pod should have. What others have put in the last one stays.
// No pod is Ready on a node that is not.
func (p *Pod) status(hostIP string, nodeReady bool) corev1.PodStatus {
	status := p.spec.Status
	status.ObservedGeneration, status.NominatedNodeName = p.spec.Generation, ""
	status.Phase, status.StartTime = p.phase(), new(metav1.NewTime(p.startTime))
	if p.reason != "" {
		status.Reason, status.Message = p.reason, p.message
	}
	if p.rejected {
		return status
	}
	if hostIP != "" {
		status.HostIP, status.HostIPs = hostIP, []corev1.HostIP{{IP: hostIP}}
	}
	if p.ip != "" {
		status.PodIP, status.PodIPs = p.ip, []corev1.PodIP{{IP: p.ip}}
	}
	status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses = nil, nil, nil
	for _, c := range p.containers {
		list := &status.InitContainerStatuses
		switch c.role {
		case RoleApp:
			list = &status.ContainerStatuses
		case RoleEphemeral:
			list = &status.EphemeralContainerStatuses
		}
		*list = append(*list, p.ContainerStatus(c))
	}
	status.Conditions = p.conditions(status.Phase, nodeReady)
	return status
}

func (p *Pod) phase() corev1.PodPhase {
	everyApp := func(holds func(*Container) bool) bool {
		return !slices.ContainsFunc(p.containers, func(c *Container) bool { return c.role == RoleApp && !holds(c) })
	}
	switch ended := p.ended(); {
	case ended && p.reason == "" && everyApp((*Container).succeeded):
		return corev1.PodSucceeded
	case ended:
		return corev1.PodFailed
	case everyApp(func(c *Container) bool { return c.Current != nil && (!c.Current.inPostStart || c.Previous != nil) }):
		return corev1.PodRunning
	}
	return corev1.PodPending
}

// ContainerStatus returns the status of one of the pod's containers.
func (p *Pod) ContainerStatus(c *Container) corev1.ContainerStatus {
	status := corev1.ContainerStatus{Name: c.Spec.Name, Image: c.Spec.Image, RestartCount: c.restartCount, Started: new(false), Ready: c.ready()}
	if c.role != RoleEphemeral {
		status.AllocatedResources, status.Resources = c.allocated.Requests, new(c.allocated)
	}
	run := c.Current
	if run != nil {
		status.ContainerID, status.Image, status.ImageID = run.id, run.image, imageID(run.image)
		status.Started, status.LastTerminationState = new(run.started), c.Previous.terminated()
	}
	switch {
	case c.Running() && run.inPostStart:
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: p.creatingReason()}
	case c.Running():
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(run.Started)}
	case run != nil && (p.ending() || !p.shouldRestart(c)):
		status.State = run.terminated()
	default:
		waiting := c.attempt.waiting
		waiting.Reason = cmp.Or(waiting.Reason, p.creatingReason())
		status.State.Waiting, status.LastTerminationState = &waiting, run.terminated()
	}
	return status
}

func (p *Pod) creatingReason() string {
	if len(p.spec.Spec.InitContainers) > 0 {
		return "PodInitializing"
	}
	return "ContainerCreating"
}

func imageID(image string) string {
	if strings.Contains(image, "@") {
		return image
	}
	name := image
	if tag := strings.LastIndexByte(image, ':'); tag > strings.LastIndexByte(image, '/') {
		name = image[:tag]
	}
	return name + "@sha256:" + digest(image)
}

func (c *Container) ready() bool {
	if c.role == RoleInit {
		return c.succeeded()
	}
	return c.Running() && c.Current.ready
}

func (r *Run) terminated() corev1.ContainerState {
	if r == nil {
		return corev1.ContainerState{}
	}
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: r.ExitCode, Reason: r.reason, Message: r.message, ContainerID: r.id,
		StartedAt: metav1.NewTime(r.Started), FinishedAt: metav1.NewTime(r.Finished),
	}}
}
