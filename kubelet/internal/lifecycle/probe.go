package lifecycle

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
)

// A probe that keeps failing has no more to decide, and is run rarely: upstream's event recorder
// lets through about as many of its events.
const (
	promptFailures = 10
	latePeriod     = 5 * time.Minute
)

// probe is the state of one of a run's probes. One that passes is not run until it would fail.
type probe struct {
	passing bool
	// streak counts the results in a row that equal healthy.
	streak  int32
	healthy bool
	next    time.Time
}

// Probes for a container that is told to fail one that it does not declare.
var (
	defaultLiveness  = corev1.Probe{PeriodSeconds: 10, SuccessThreshold: 1, FailureThreshold: 3}
	defaultReadiness = corev1.Probe{PeriodSeconds: 10, SuccessThreshold: 1, FailureThreshold: 1}
)

// probeHealth runs the startup probe until it passes, and then the liveness probe.
func (p *Pod) probeHealth(c *Container) (changed bool) {
	run := c.Current
	kind, state, spec := "Liveness", &run.liveness, c.Spec.LivenessProbe
	if !run.started {
		kind, state, spec = "Startup", &run.startup, c.Spec.StartupProbe
	} else if spec == nil {
		spec = &defaultLiveness
	}
	cause := ""
	if c.does.Dead {
		cause = miniplanev1.AnnotationLive + ` is "false"`
	}
	if spec != nil && p.stopping.IsZero() && p.runProbe(c, kind, state, spec, cause) {
		why := "Container " + c.Spec.Name + " failed " + strings.ToLower(kind) + " probe"
		if c.role == roleSidecar || p.spec.Spec.RestartPolicy != corev1.RestartPolicyNever {
			why += ", will be restarted"
		}
		return p.stop(c, p.now.Add(p.grace(spec.TerminationGracePeriodSeconds)), why)
	}
	if !run.started && (spec == nil || state.passing) {
		run.started = true
		return true
	}
	return false
}

func (p *Pod) probeReadiness(c *Container) (changed bool) {
	run := c.Current
	if !run.started || c.role == roleInit || c.role == roleEphemeral {
		return false
	}
	spec, cause := c.Spec.ReadinessProbe, ""
	switch {
	case c.does.Unready:
		cause = miniplanev1.AnnotationReady + ` is "false"`
		if spec == nil {
			spec = &defaultReadiness
		}
	case !p.reached(run.Started.Add(c.does.ReadyAfter)):
		cause = miniplanev1.AnnotationReadyAfter + " has not passed"
	}
	if spec == nil {
		run.readiness = probe{passing: cause == ""}
	} else {
		p.runProbe(c, "Readiness", &run.readiness, spec, cause)
	}
	if run.ready == run.readiness.passing {
		return false
	}
	run.ready = run.readiness.passing
	if run.ready {
		run.log(p.now, "ready")
	} else {
		run.log(p.now, "no longer ready")
	}
	return true
}

// runProbe probes if it is time to, or if the result would differ from the last. An empty cause
// passes. It reports whether the failures have reached their threshold.
func (p *Pod) runProbe(c *Container, kind string, state *probe, spec *corev1.Probe, cause string) (failed bool) {
	healthy := cause == ""
	if healthy != state.healthy {
		state.healthy, state.streak, state.next = healthy, 0, time.Time{}
	}
	if healthy && state.passing || !p.reached(latest(state.next, c.Current.Started.Add(seconds(spec.InitialDelaySeconds)))) {
		return false
	}
	state.streak++
	period := seconds(max(spec.PeriodSeconds, 1))
	if healthy {
		state.passing = state.streak >= spec.SuccessThreshold
	} else {
		p.event(c, corev1.EventTypeWarning, "Unhealthy", kind+" probe failed: "+cause)
		failed = state.streak >= spec.FailureThreshold
		state.passing = state.passing && !failed
		if failed && state.streak >= promptFailures {
			period = max(period, latePeriod)
		}
	}
	state.next = p.now.Add(period)
	if !healthy || !state.passing {
		p.reached(state.next)
	}
	return failed
}
