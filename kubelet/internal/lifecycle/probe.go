package lifecycle

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A probe that keeps failing has no more to decide, and is run rarely: upstream's event recorder
// lets through about as many of its events.
const (
	SlowAfterFailures = 10
	slowPeriod        = 5 * time.Minute
)

// probeState is the state of one of a run's probes. One that passes is not run until it would fail.
type probeState struct {
	// passing is the verdict after the thresholds, and healthy the latest result.
	passing, healthy bool
	// streak counts the results in a row that equal healthy.
	streak int32
	next   time.Time
	// errored says that it has been found impossible to run.
	errored bool
}

// These stand in where the runtime fails a probe that the container does not declare.
var (
	defaultLiveness  = corev1.Probe{PeriodSeconds: 10, SuccessThreshold: 1, FailureThreshold: 3}
	defaultReadiness = corev1.Probe{PeriodSeconds: 10, SuccessThreshold: 1, FailureThreshold: 1}
)

// probeHealth runs the startup probe until it passes, and then the liveness probe.
func (p *Pod) probeHealth(c *Container) (changed bool) {
	run := c.Current
	kind, state, spec := Liveness, &run.liveness, c.Spec.LivenessProbe
	if !run.started {
		kind, state, spec = Startup, &run.startup, c.Spec.StartupProbe
	} else if spec == nil {
		spec = &defaultLiveness
	}
	if spec != nil && p.terminatingSince.IsZero() {
		result := p.askProbe(c, kind)
		failed := p.runProbe(c, kind, state, spec, result)
		if failed {
			p.stopUnhealthy(c, kind, spec)
			return true
		}
	}
	if !run.started && (spec == nil || state.passing) {
		run.started = true
		p.changed = true
		return true
	}
	return false
}

func (p *Pod) stopUnhealthy(c *Container, kind ProbeKind, spec *corev1.Probe) {
	message := "Container " + c.Spec.Name + " failed " + strings.ToLower(string(kind)) + " probe"
	if c.role == RoleSidecar || p.spec.Spec.RestartPolicy != corev1.RestartPolicyNever {
		message += ", will be restarted"
	}
	p.stop(c, p.now.Add(p.gracePeriod(spec.TerminationGracePeriodSeconds)), message)
}

func (p *Pod) probeReadiness(c *Container) {
	run := c.Current
	if !run.started || c.role == RoleInit || c.role == RoleEphemeral {
		return
	}
	result := p.askProbe(c, Readiness)
	spec := c.Spec.ReadinessProbe
	if spec == nil && result.Failure != "" && !result.Starting {
		spec = &defaultReadiness
	}
	if spec == nil {
		run.readiness = probeState{passing: result.Failure == ""}
	} else {
		p.runProbe(c, Readiness, &run.readiness, spec, result)
	}
	if run.ready == run.readiness.passing {
		return
	}
	run.ready = run.readiness.passing
	p.changed = true
	if run.ready {
		run.Log.Note(p.now, "ready")
	} else {
		run.Log.Note(p.now, "no longer ready")
	}
}

func (p *Pod) askProbe(c *Container, kind ProbeKind) ProbeResult {
	result := c.Current.process.Probe(kind, p.now)
	p.wakeAt(result.Until)
	return result
}

// reportProbeError tells once of a probe that cannot be run. As upstream, that counts as no result at all:
// the container is neither found ready or started, nor killed.
func (p *Pod) reportProbeError(c *Container, kind ProbeKind, state *probeState, spec *corev1.Probe, err error) {
	if due := c.Current.Started.Add(seconds(spec.InitialDelaySeconds)); p.now.Before(due) {
		p.wakeAt(due)
	} else if !state.errored {
		state.errored = true
		p.event(c, corev1.EventTypeWarning, "Unhealthy", string(kind)+" probe errored and resulted in unknown state: "+err.Error())
	}
}

// runProbe counts a result if the probe is due, or if it differs from the last.
// It reports whether the failures have reached their threshold.
func (p *Pod) runProbe(c *Container, kind ProbeKind, state *probeState, spec *corev1.Probe, result ProbeResult) (failed bool) {
	if err := portError(c.Spec, spec.HTTPGet, spec.TCPSocket); err != nil {
		p.reportProbeError(c, kind, state, spec, err)
		return false
	}
	if result.Pending {
		return false
	}
	healthy := result.Failure == ""
	if healthy != state.healthy {
		*state = probeState{passing: state.passing, healthy: healthy}
	}
	switch {
	case healthy && state.passing, result.Streak > 0 && result.Streak == state.streak:
		return false
	case result.Streak > 0:
		state.streak = result.Streak
		return p.judge(c, kind, state, spec, result.Failure)
	}
	if due := latest(state.next, c.Current.Started.Add(seconds(spec.InitialDelaySeconds))); p.now.Before(due) {
		p.wakeAt(due)
		return false
	}
	state.streak++
	failed = p.judge(c, kind, state, spec, result.Failure)
	period := seconds(max(spec.PeriodSeconds, 1))
	if failed && state.streak >= SlowAfterFailures {
		period = max(period, slowPeriod)
	}
	state.next = p.now.Add(period)
	if !healthy || !state.passing {
		p.wakeAt(state.next)
	}
	return failed
}

// judge applies the thresholds to a result that has just been counted.
func (p *Pod) judge(c *Container, kind ProbeKind, state *probeState, spec *corev1.Probe, failure string) (failed bool) {
	if state.healthy {
		state.passing = state.streak >= spec.SuccessThreshold
		return false
	}
	p.event(c, corev1.EventTypeWarning, "Unhealthy", string(kind)+" probe failed: "+failure)
	failed = state.streak >= spec.FailureThreshold
	state.passing = state.passing && !failed
	return failed
}
