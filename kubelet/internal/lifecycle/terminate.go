package lifecycle

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// minimumGrace is the least time between SIGTERM and SIGKILL.
const minimumGrace = 2 * time.Second

// Reject fails a pod that its node does not admit. The next sync reports that.
func (p *Pod) Reject(reason, message string) {
	p.rejected = true
	p.fail(reason, "Pod was rejected: "+message)
	p.podEvent(corev1.EventTypeWarning, reason, message)
}

// PowerOff ends every container, as the loss of the machine does. The next sync reports that.
func (p *Pod) PowerOff(now time.Time) {
	p.now, p.nextStep = now, time.Time{}
	for _, c := range p.containers {
		if c.Running() {
			c.crashes = 0
			p.kill(c, exitUnknown, "Unknown")
		}
	}
}

func (p *Pod) checkDeletion() {
	if p.spec.DeletionTimestamp != nil {
		p.terminate(p.gracePeriod(p.spec.DeletionGracePeriodSeconds))
	}
}

func (p *Pod) checkActiveDeadline() {
	limit := p.spec.Spec.ActiveDeadlineSeconds
	if limit == nil || p.ending() {
		return
	}
	if deadline := p.startTime.Add(seconds(*limit)); p.now.Before(deadline) {
		p.wakeAt(deadline)
		return
	}
	p.fail("DeadlineExceeded", "Pod was active on the node longer than the specified deadline")
	p.podEvent(corev1.EventTypeNormal, p.reason, p.message)
}

func (p *Pod) checkEviction(message string) {
	if message == "" || p.ending() {
		return
	}
	p.fail("Evicted", message)
	p.terminate(time.Second)
	p.podEvent(corev1.EventTypeWarning, p.reason, message)
}

func (p *Pod) fail(reason, message string) {
	p.reason, p.message = reason, message
	p.terminate(p.gracePeriod(nil))
}

// terminate starts the pod's termination. A later call can only shorten the grace period.
func (p *Pod) terminate(grace time.Duration) {
	if p.terminatingSince.IsZero() {
		p.terminatingSince = p.now
	}
	if end := p.terminatingSince.Add(grace); p.graceEnd.IsZero() || end.Before(p.graceEnd) {
		p.graceEnd = end
	}
}

func (p *Pod) gracePeriod(override *int64) time.Duration {
	for _, grace := range []*int64{override, p.spec.Spec.TerminationGracePeriodSeconds} {
		if grace != nil {
			return seconds(*grace)
		}
	}
	return corev1.DefaultTerminationGracePeriodSeconds * time.Second
}

// ending reports whether no container will start any more: the pod is terminating, an init container
// has failed for good, or the app's containers have all finished.
func (p *Pod) ending() bool {
	if !p.terminatingSince.IsZero() {
		return true
	}
	for _, c := range p.containers {
		switch finished := c.exited() && !p.shouldRestart(c); {
		case c.role == RoleInit && finished && c.Current.ExitCode != 0:
			return true
		case c.role == RoleApp && !finished:
			return false
		}
	}
	return true
}

// ended reports whether nothing runs, and nothing will.
func (p *Pod) ended() bool {
	return p.ending() && !slices.ContainsFunc(p.containers, (*Container).Running)
}

// stopContainers stops the containers together, and then the sidecars from the last to the first.
func (p *Pod) stopContainers() {
	p.terminate(p.gracePeriod(p.spec.DeletionGracePeriodSeconds))
	laterOneRuns := false
	for _, c := range slices.Backward(p.containers) {
		if !c.Running() {
			continue
		}
		if c.role == RoleSidecar && laterOneRuns && p.now.Before(p.graceEnd) {
			p.runHook(c, PreStop, p.terminatingSince) // all hooks begin together, even those of sidecars that wait their turn
			p.wakeAt(p.graceEnd)
		} else {
			p.stop(c, p.graceEnd, "Stopping container "+c.Spec.Name)
		}
		laterOneRuns = true
	}
}

func (p *Pod) stopForRestart(c *Container, message string) {
	c.Current.mustRestart = true
	p.stop(c, p.now.Add(p.gracePeriod(nil)), message)
}

// stop begins to stop a running container. A later call can only bring the end forward.
func (p *Pod) stop(c *Container, graceEnd time.Time, message string) {
	run := c.Current
	if run.stopBegan.IsZero() {
		p.event(c, corev1.EventTypeNormal, "Killing", message)
		run.stopBegan = cmp.Or(p.terminatingSince, p.now)
	} else if !graceEnd.Before(run.graceEnd) {
		return
	}
	run.graceEnd = graceEnd
	p.changed = true
}

// sendSignals sends a container that is being stopped SIGTERM, and then SIGKILL, each when it is due.
func (p *Pod) sendSignals(c *Container) {
	run := c.Current
	if run.sigtermAt.IsZero() {
		if !p.awaitPreStop(c) {
			return
		}
		run.sigtermAt = p.now
		run.Log.Note(p.now, "received SIGTERM")
		run.process.Terminate(p.now)
		p.poll(c)
		if c.exited() {
			return
		}
	}
	if sigkillAt := latest(run.graceEnd, run.sigtermAt.Add(minimumGrace)); p.now.Before(sigkillAt) {
		p.wakeAt(sigkillAt)
		return
	}
	p.kill(c, exitKilled, "Error")
}
