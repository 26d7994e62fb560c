package lifecycle

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Status returns the status that the pod should have. What others have put in the last one stays.
// No pod is Ready on a node that is not.
func (p *Pod) Status(hostIP string, nodeReady bool) corev1.PodStatus {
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
		case roleApp:
			list = &status.ContainerStatuses
		case roleEphemeral:
			list = &status.EphemeralContainerStatuses
		}
		*list = append(*list, p.ContainerStatus(c))
	}
	status.Conditions = p.conditions(status.Phase, nodeReady)
	return status
}

func (p *Pod) phase() corev1.PodPhase {
	everyApp := func(holds func(*Container) bool) bool {
		return !slices.ContainsFunc(p.containers, func(c *Container) bool { return c.role == roleApp && !holds(c) })
	}
	switch ended := p.Ended(); {
	case ended && p.reason == "" && everyApp((*Container).succeeded):
		return corev1.PodSucceeded
	case ended:
		return corev1.PodFailed
	case everyApp(func(c *Container) bool { return c.Current != nil }):
		return corev1.PodRunning
	}
	return corev1.PodPending
}

// ContainerStatus returns the status of one of the pod's containers.
func (p *Pod) ContainerStatus(c *Container) corev1.ContainerStatus {
	status := corev1.ContainerStatus{Name: c.Spec.Name, Image: c.Spec.Image, RestartCount: c.restarts, Started: new(false), Ready: c.ready()}
	if c.role != roleEphemeral {
		status.AllocatedResources, status.Resources = c.allocated.Requests, new(c.allocated)
	}
	run := c.Current
	if run != nil {
		status.ContainerID, status.Image, status.ImageID = run.id, run.image, imageID(run.image)
		status.Started, status.LastTerminationState = new(run.started), c.Previous.terminated()
	}
	switch {
	case c.Running():
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(run.Started)}
	case run != nil && (p.ending() || !p.restarts(c)):
		status.State = run.terminated()
	default:
		waiting := c.attempt.waiting
		if waiting.Reason == "" {
			waiting.Reason = "ContainerCreating"
			if len(p.spec.Spec.InitContainers) > 0 {
				waiting.Reason = "PodInitializing"
			}
		}
		status.State.Waiting, status.LastTerminationState = &waiting, run.terminated()
	}
	return status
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
	if c.role == roleInit {
		return c.succeeded()
	}
	return c.Running() && c.Current.ready
}

func (r *Run) terminated() corev1.ContainerState {
	if r == nil {
		return corev1.ContainerState{}
	}
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: r.ExitCode, Reason: r.reason, ContainerID: r.id,
		StartedAt: metav1.NewTime(r.Started), FinishedAt: metav1.NewTime(r.Finished),
	}}
}

// A verdict is a condition without its type and times.
type verdict struct {
	holds           bool
	reason, message string
}

func (p *Pod) conditions(phase corev1.PodPhase, nodeReady bool) []corev1.PodCondition {
	initialized, containers := verdict{holds: true}, verdict{holds: true}
	if names := p.names(func(c *Container) bool { return c.role <= roleSidecar && !c.clearsTheWay() }); !p.initialized && names != nil {
		initialized = verdict{false, "ContainersNotInitialized", fmt.Sprintf("containers with incomplete status: %v", names)}
	}
	if names := p.names(func(c *Container) bool { return (c.role == roleSidecar || c.role == roleApp) && !c.ready() }); names != nil {
		containers = verdict{false, "ContainersNotReady", fmt.Sprintf("containers with unready status: %v", names)}
	}
	switch phase {
	case corev1.PodSucceeded:
		initialized.reason, containers = "PodCompleted", verdict{reason: "PodCompleted"}
	case corev1.PodFailed:
		containers = verdict{reason: "PodFailed"}
	}
	ready := containers
	if ready.holds {
		ready = p.gates()
		ready.holds = ready.holds && nodeReady
	}

	ours := append(make([]corev1.PodCondition, 0, 6),
		p.condition(corev1.PodReadyToStartContainers, verdict{holds: p.ip != "" && !p.Ended()}),
		p.condition(corev1.PodInitialized, initialized),
		p.condition(corev1.PodReady, ready),
		p.condition(corev1.ContainersReady, containers),
		p.condition(corev1.PodScheduled, verdict{holds: true}))
	if p.resize.reason != "" {
		ours = append(ours, p.condition(corev1.PodResizePending, verdict{true, p.resize.reason, p.resize.message}))
	}
	var foreign []corev1.PodCondition
	for _, c := range p.spec.Status.Conditions {
		if c.Type != corev1.PodResizePending && find(ours, c.Type) == nil {
			foreign = append(foreign, c)
		}
	}
	if foreign == nil {
		return ours
	}
	return append(foreign, ours...)
}

func (p *Pod) names(pick func(*Container) bool) []string {
	var names []string
	for _, c := range p.containers {
		if pick(c) {
			names = append(names, c.Spec.Name)
		}
	}
	return names
}

func (p *Pod) gates() verdict {
	var unmet []string
	for _, gate := range p.spec.Spec.ReadinessGates {
		switch c := find(p.spec.Status.Conditions, gate.ConditionType); {
		case c == nil:
			unmet = append(unmet, fmt.Sprintf("corresponding condition of pod readiness gate %q does not exist.", gate.ConditionType))
		case c.Status != corev1.ConditionTrue:
			unmet = append(unmet, fmt.Sprintf("the status of pod readiness gate %q is not \"True\", but %v", gate.ConditionType, c.Status))
		}
	}
	if unmet != nil {
		return verdict{false, "ReadinessGatesNotReady", strings.Join(unmet, ", ")}
	}
	return verdict{holds: true}
}

func (p *Pod) condition(conditionType corev1.PodConditionType, v verdict) corev1.PodCondition {
	c := corev1.PodCondition{
		Type: conditionType, Status: corev1.ConditionFalse, Reason: v.reason, Message: v.message,
		ObservedGeneration: p.spec.Generation, LastTransitionTime: metav1.NewTime(p.now),
	}
	if v.holds {
		c.Status = corev1.ConditionTrue
	}
	if last := find(p.spec.Status.Conditions, conditionType); last != nil && last.Status == c.Status {
		c.LastTransitionTime = last.LastTransitionTime
	}
	return c
}

func find(conditions []corev1.PodCondition, conditionType corev1.PodConditionType) *corev1.PodCondition {
	if at := slices.IndexFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == conditionType }); at >= 0 {
		return &conditions[at]
	}
	return nil
}
