package lifecycle

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// backoffResetAfter is how long a container must run for its crashes to be forgotten.
	backoffResetAfter = 10 * time.Minute

	exitKilled  = 137
	exitUnknown = 255
)

// syncRunningContainer makes the next change to a running container, if one is due.
func (p *Pod) syncRunningContainer(c *Container) {
	if c.OutOfMemory() {
		p.kill(c, exitKilled, "OOMKilled")
		return
	}
	p.poll(c)
	switch run := c.Current; {
	case c.exited():
	case !run.stopBegan.IsZero():
		p.sendSignals(c)
		p.probeReadiness(c)
	case run.inPostStart:
		p.awaitPostStart(c)
	case run.image != c.Spec.Image && c.role != RoleEphemeral:
		p.stopForRestart(c, "Container "+c.Spec.Name+" definition changed, will be restarted")
	default:
		changed := p.probeHealth(c)
		if !changed {
			p.probeReadiness(c)
		}
	}
}

// poll asks the runtime whether a container has exited.
func (p *Pod) poll(c *Container) {
	state := c.Current.process.Poll(p.now)
	switch {
	case !state.Exited:
		p.wakeAt(state.NextPoll)
	case state.Reason != "":
		p.recordExit(c, state.ExitCode, state.Reason)
	case state.ExitCode == 0:
		p.recordExit(c, 0, "Completed")
	default:
		p.recordExit(c, state.ExitCode, "Error")
	}
}

func (p *Pod) kill(c *Container, code int32, reason string) {
	c.Current.process.Kill()
	p.recordExit(c, code, reason)
}

// recordExit finishes the current run, and sets the time of the next, should there be one.
func (p *Pod) recordExit(c *Container, code int32, reason string) {
	run := c.Current
	run.finish(p.now, code, reason, run.process.TerminationMessage(code != 0))
	if reason == ReasonStartError {
		p.event(c, corev1.EventTypeWarning, "Failed", "Error: "+run.message)
	}
	if run.mustRestart || p.now.Sub(run.Started) >= backoffResetAfter {
		c.crashes = 0
	}
	c.restartAt = p.now.Add(backoff(c.crashes))
	if !run.mustRestart {
		c.crashes++
	}
	p.changed = true
}

// shouldRestart reports whether a container that has exited starts again, as long as the pod goes on.
func (p *Pod) shouldRestart(c *Container) bool {
	policy := p.spec.Spec.RestartPolicy
	switch {
	case c.role == RoleEphemeral:
		return false
	case c.role == RoleSidecar, c.Current.mustRestart:
		return true
	case c.Current.ExitCode != 0:
		return policy != corev1.RestartPolicyNever
	}
	return c.role == RoleApp && policy == corev1.RestartPolicyAlways
}

// backoff returns the wait after that many failures in a row: none, then 10s, doubling up to 5m.
func backoff(failures int) time.Duration {
	if failures <= 0 {
		return 0
	}
	return min(10*time.Second<<min(failures-1, 5), 5*time.Minute)
}
