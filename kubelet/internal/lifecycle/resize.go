package lifecycle

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// pendingResize is why a resize has not happened. It is empty while none is wanted.
type pendingResize struct{ reason, message string }

// tryResize gives the containers what their spec asks for, if the node has it.
func (p *Pod) tryResize(world World) (changed bool) {
	before := p.resize
	p.resize = pendingResize{}
	if !slices.ContainsFunc(p.containers, func(c *Container) bool {
		return c.resized(corev1.ResourceCPU) || c.resized(corev1.ResourceMemory)
	}) {
		return false
	}
	p.resize.reason, p.resize.message = world.Resize()
	if p.resize.reason != "" {
		if p.resize.reason != before.reason {
			p.events = append(p.events, Event{
				Type: corev1.EventTypeWarning, Reason: "Resize" + p.resize.reason, Message: "Pod resize " + p.resize.reason + ": " + p.resize.message,
			})
		}
		return false
	}
	for _, c := range p.containers {
		if c.Running() && slices.ContainsFunc(c.Spec.ResizePolicy, func(policy corev1.ContainerResizePolicy) bool {
			return policy.RestartPolicy == corev1.RestartContainer && c.resized(policy.ResourceName)
		}) {
			p.replace(c, "Container "+c.Spec.Name+" resize requires restart")
		}
		c.allocated = c.Spec.Resources
	}
	p.events = append(p.events, Event{Type: corev1.EventTypeNormal, Reason: "ResizeCompleted", Message: "Pod resize completed"})
	return true
}

func (c *Container) resized(name corev1.ResourceName) bool {
	wanted := &c.Spec.Resources
	return !wanted.Requests[name].Equal(c.allocated.Requests[name]) || !wanted.Limits[name].Equal(c.allocated.Limits[name])
}
