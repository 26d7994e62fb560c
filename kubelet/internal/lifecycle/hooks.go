package lifecycle

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// HandlerOf returns one of a container's hooks, or nil.
func HandlerOf(c *corev1.Container, kind HookKind) *corev1.LifecycleHandler {
	switch {
	case c.Lifecycle == nil:
		return nil
	case kind == PostStart:
		return c.Lifecycle.PostStart
	}
	return c.Lifecycle.PreStop
}

// runHook begins a hook, or asks how it is doing. It began, or begins, at the time that is given.
func (p *Pod) runHook(c *Container, kind HookKind, began time.Time) HookResult {
	switch hook := HandlerOf(c.Spec, kind); {
	case hook == nil:
		return HookResult{}
	case hook.Sleep != nil:
		end := began.Add(seconds(hook.Sleep.Seconds))
		return HookResult{Running: p.now.Before(end), until: end}
	case hook.TCPSocket != nil || portError(c.Spec, hook.HTTPGet, nil) != nil: // no kubelet runs the first, though the API takes it
		return HookResult{Failed: true}
	}
	return c.Current.process.Hook(kind, p.now)
}

// awaitPostStart lets a container count as created once its hook has passed, and stops it if that fails.
func (p *Pod) awaitPostStart(c *Container) {
	run := c.Current
	result := p.runHook(c, PostStart, run.Started)
	if result.Running {
		p.wakeAt(result.until)
		return
	}
	run.inPostStart, p.changed = false, true
	if result.Failed {
		p.event(c, corev1.EventTypeWarning, "FailedPostStartHook", "PostStartHook failed")
		p.stop(c, p.now.Add(p.gracePeriod(nil)), "FailedPostStartHook")
	}
}

// awaitPreStop reports whether a container's hook is over, or has had its time.
func (p *Pod) awaitPreStop(c *Container) (over bool) {
	run := c.Current
	result := p.runHook(c, PreStop, run.stopBegan)
	if result.Running && p.now.Before(run.graceEnd) {
		p.wakeAt(result.until)
		p.wakeAt(run.graceEnd)
		return false
	}
	if result.Failed {
		p.event(c, corev1.EventTypeWarning, "FailedPreStopHook", "PreStopHook failed")
	}
	return true
}
