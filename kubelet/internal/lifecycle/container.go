package lifecycle

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/behaviour"
)

type role int

const (
	roleInit role = iota
	roleSidecar
	roleApp
	roleEphemeral
)

const (
	// defaultRun is how long a container lasts if it is meant to end and has no run-for.
	defaultRun = time.Second
	// minimumGrace is the least time between SIGTERM and SIGKILL.
	minimumGrace = 2 * time.Second
	// stableRun is how long a container must last for its crashes to be forgotten.
	stableRun = 10 * time.Minute

	defaultMilliCPU = 1
	defaultMemory   = 8 << 20

	exitKilled     = 137
	exitTerminated = 143
)

// Container is one of a pod's containers, through all its restarts.
type Container struct {
	Spec *corev1.Container
	// Current is the latest run, and Previous the one before. Either may be nil.
	Current, Previous *Run

	role      role
	does      behaviour.Container
	allocated corev1.ResourceRequirements
	restarts  int32
	crashes   int
	restartAt time.Time
	attempt   attempt
}

// Run is a container from one start to its exit.
type Run struct {
	Started, Finished time.Time
	ExitCode          int32
	// Env is nil for a run that began before the kubelet did.
	Env []string
	Log []Line

	id, image, reason            string
	startup, liveness, readiness probe
	started, ready               bool
	// burden is the memory that Loads add.
	burden int64
	// A run that is being stopped gets SIGTERM at term, and SIGKILL at the deadline.
	term, deadline time.Time
	signalled      bool
	// replace restarts the container whatever the pod's policy.
	replace bool
}

// Line is one line of a container's log.
type Line struct {
	At   time.Time
	Text string
}

// Running reports whether the container runs now.
func (c *Container) Running() bool { return c.Current != nil && c.Current.Finished.IsZero() }

func (c *Container) exited() bool { return c.Current != nil && !c.Current.Finished.IsZero() }

func (c *Container) succeeded() bool { return c.exited() && c.Current.ExitCode == 0 }

// clearsTheWay reports whether the container after this init container may start.
func (c *Container) clearsTheWay() bool {
	if c.role == roleSidecar {
		return c.Running() && c.Current.started
	}
	return c.succeeded()
}

// Usage returns what the container uses with its share of a demand on top. CPU is capped at the limit.
func (c *Container) Usage(extraMilliCPU, extraMemory int64) (milliCPU, memory int64) {
	milliCPU, memory = defaultMilliCPU, defaultMemory
	if limit := c.memoryLimit(); limit > 0 {
		memory = min(memory, limit)
	}
	if c.does.MilliCPU != nil {
		milliCPU = *c.does.MilliCPU
	}
	if c.does.Memory != nil {
		memory = *c.does.Memory
	}
	milliCPU += extraMilliCPU
	if limit := c.allocated.Limits.Cpu().MilliValue(); limit > 0 {
		milliCPU = min(milliCPU, limit)
	}
	return milliCPU, memory + extraMemory
}

// Burden sets the memory that Loads add to the current run. It reports whether that is too much,
// in which case the next step kills the container.
func (c *Container) Burden(memory int64) (tooMuch bool) {
	if !c.Running() {
		return false
	}
	c.Current.burden = memory
	return c.outOfMemory()
}

func (c *Container) memoryLimit() int64 { return c.allocated.Limits.Memory().Value() }

func (c *Container) outOfMemory() bool {
	_, memory := c.Usage(0, c.Current.burden)
	return c.memoryLimit() > 0 && memory > c.memoryLimit()
}

// restarts reports whether a container that has exited starts again, as long as the pod goes on.
func (p *Pod) restarts(c *Container) bool {
	policy := p.spec.Spec.RestartPolicy
	switch {
	case c.role == roleEphemeral:
		return false
	case c.role == roleSidecar, c.Current.replace:
		return true
	case c.Current.ExitCode != 0:
		return policy != corev1.RestartPolicyNever
	}
	return c.role == roleApp && policy == corev1.RestartPolicyAlways
}

// lifetime returns how long a container runs before it exits by itself, if it does.
func (p *Pod) lifetime(c *Container) (time.Duration, bool) {
	switch {
	case c.does.RunFor != nil:
		return *c.does.RunFor, true
	case c.role == roleInit:
		return 0, true
	}
	return defaultRun, c.does.ExitCode != nil || c.role == roleApp && p.spec.Spec.RestartPolicy != corev1.RestartPolicyAlways
}

// watch makes the next change to a running container, if one is due.
func (p *Pod) watch(c *Container) (changed bool) {
	run := c.Current
	if c.outOfMemory() {
		p.exit(c, exitKilled, "OOMKilled")
		return true
	}
	if lifetime, ends := p.lifetime(c); ends && p.reached(run.Started.Add(lifetime)) {
		var code int32
		if c.does.ExitCode != nil {
			code = *c.does.ExitCode
		}
		p.exit(c, code, "")
		return true
	}
	if !run.term.IsZero() {
		return p.obeyStop(c) || p.probeReadiness(c)
	}
	if run.image != c.Spec.Image && c.role != roleEphemeral {
		return p.replace(c, "Container "+c.Spec.Name+" definition changed, will be restarted")
	}
	return p.probeHealth(c) || p.probeReadiness(c)
}

func (p *Pod) replace(c *Container, why string) bool {
	c.Current.replace = true
	return p.stop(c, p.now.Add(p.grace(nil)), why)
}

// stop tells a running container to end by the deadline.
func (p *Pod) stop(c *Container, deadline time.Time, why string) (changed bool) {
	run := c.Current
	if run.term.IsZero() {
		p.event(c, corev1.EventTypeNormal, "Killing", why)
		run.term = p.now
		if hooks := c.Spec.Lifecycle; hooks != nil && hooks.PreStop != nil && hooks.PreStop.Sleep != nil {
			run.term = p.now.Add(seconds(hooks.PreStop.Sleep.Seconds))
		}
	} else if !deadline.Before(run.deadline) {
		return false
	}
	run.deadline = deadline
	if !run.signalled && run.term.After(deadline) {
		run.term = latest(deadline, p.now)
	}
	return true
}

func (p *Pod) obeyStop(c *Container) (exited bool) {
	run := c.Current
	if !p.reached(run.term) {
		return false
	}
	if !run.signalled {
		run.signalled = true
		run.log(p.now, "received SIGTERM")
	}
	switch {
	case p.reached(run.term.Add(c.does.StopAfter)):
		p.exit(c, exitTerminated, "")
	case p.reached(latest(run.deadline, run.term.Add(minimumGrace))):
		p.exit(c, exitKilled, "")
	}
	return c.exited()
}

// exit ends the current run, and sets the time of the next, should there be one.
func (p *Pod) exit(c *Container, code int32, reason string) {
	run := c.Current
	if reason == "" {
		reason = "Error"
		if code == 0 {
			reason = "Completed"
		}
	}
	run.end(p.now, code, reason)
	if run.replace || p.now.Sub(run.Started) >= stableRun {
		c.crashes = 0
	}
	c.restartAt = p.now.Add(backoff(c.crashes))
	if !run.replace {
		c.crashes++
	}
}

func (r *Run) end(at time.Time, code int32, reason string) {
	r.Finished, r.ExitCode, r.reason = at, code, reason
	r.started, r.ready = false, false
	r.log(at, fmt.Sprintf("exited with code %d (%s)", code, reason))
}

func (r *Run) log(at time.Time, text string) {
	const maxLines = 1000
	if len(r.Log) < maxLines {
		r.Log = append(r.Log, Line{at, text})
	}
}

// backoff returns the wait after that many failures in a row: none, then 10s, doubling up to 5m.
func backoff(failures int) time.Duration {
	if failures <= 0 {
		return 0
	}
	return min(10*time.Second<<min(failures-1, 5), 5*time.Minute)
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
