package lifecycle

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// pendingResize is why a resize has not happened. It is empty while none is wanted.
type pendingResize struct{ reason, message string }

func (p *Pod) wantsResize() bool {
	return slices.ContainsFunc(p.containers, func(c *Container) bool {
		return c.wantsResize(corev1.ResourceCPU) || c.wantsResize(corev1.ResourceMemory)
	})
}

func (c *Container) wantsResize(name corev1.ResourceName) bool {
	wanted := &c.Spec.Resources
	return !wanted.Requests[name].Equal(c.allocated.Requests[name]) || !wanted.Limits[name].Equal(c.allocated.Limits[name])
}

func (p *Pod) postponeResize(reason, message string) {
	if reason != p.resize.reason {
		p.podEvent(corev1.EventTypeWarning, "Resize"+reason, "Pod resize "+reason+": "+message)
	}
	p.resize = pendingResize{reason, message}
}

// applyResize gives the containers what their spec asks for.
func (p *Pod) applyResize() {
	p.resize = pendingResize{}
	for _, c := range p.containers {
		if c.Running() && c.resizeNeedsRestart() {
			p.stopForRestart(c, "Container "+c.Spec.Name+" resize requires restart")
		}
		c.allocated = c.Spec.Resources
	}
	p.podEvent(corev1.EventTypeNormal, "ResizeCompleted", "Pod resize completed")
	p.changed = true
}

func (c *Container) resizeNeedsRestart() bool {
	return slices.ContainsFunc(c.Spec.ResizePolicy, func(policy corev1.ContainerResizePolicy) bool {
		return policy.RestartPolicy == corev1.RestartContainer && c.wantsResize(policy.ResourceName)
	})
}
