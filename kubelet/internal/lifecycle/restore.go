package lifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// restore takes over what an earlier kubelet reported.
func (p *Pod) restore(status *corev1.PodStatus) {
	p.startTime, p.ip = status.StartTime.Time, status.PodIP
	p.reason, p.message = status.Reason, status.Message
	if status.Phase == corev1.PodSucceeded || status.Phase == corev1.PodFailed || status.Reason == "DeadlineExceeded" {
		p.terminate(p.gracePeriod(nil))
	}
	for _, reported := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses) {
		if c := p.Container(reported.Name); c != nil {
			p.restoreContainer(c, &reported)
			p.initialized = p.initialized || c.role == RoleApp && c.Current != nil
		}
	}
}

func (p *Pod) restoreContainer(c *Container, status *corev1.ContainerStatus) {
	c.restartCount = max(status.RestartCount, 0) // anyone may write a status, and nothing validates the count
	c.crashes = int(c.restartCount)
	if status.Resources != nil {
		c.allocated = *status.Resources
	}
	ended := func(state *corev1.ContainerStateTerminated) *Run {
		if state == nil {
			return nil
		}
		run := p.recoverRun(c, state.ContainerID, status.Image, state.StartedAt.Time)
		run.process.Kill()
		run.finish(latest(state.FinishedAt.Time, p.startTime), state.ExitCode, state.Reason, state.Message)
		return run
	}
	c.Previous = ended(status.LastTerminationState.Terminated)
	switch state := status.State; {
	case state.Running != nil:
		run := p.recoverRun(c, status.ContainerID, status.Image, state.Running.StartedAt.Time)
		run.started, run.ready = status.Started == nil || *status.Started, status.Ready
		run.readiness.passing = run.ready
		if run.ready {
			run.Log.Note(run.Started, "ready")
		}
		c.Current = run
	case state.Terminated != nil:
		c.Current = ended(state.Terminated)
	case state.Waiting != nil:
		c.Current, c.Previous = c.Previous, nil
		if c.Current != nil && state.Waiting.Reason == "CrashLoopBackOff" {
			c.restartAt = c.Current.Finished.Add(backoff(c.crashes))
			c.crashes++
		}
	}
}

func (p *Pod) recoverRun(c *Container, id, image string, started time.Time) *Run {
	run, origin := p.newRun(c, id, image, started)
	run.process = p.runtime.Recover(p.specOf(c), origin)
	return run
}
