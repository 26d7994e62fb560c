package lifecycle

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Container is one of a pod's containers, through all its restarts.
type Container struct {
	Spec *corev1.Container
	// Current is the latest run, and Previous the one before. Either may be nil.
	Current, Previous *Run

	role         Role
	restartCount int32
	allocated    corev1.ResourceRequirements
	// crashes counts the exits in a row that make the back-off grow, and restartAt is when that ends.
	crashes   int
	restartAt time.Time
	attempt   startAttempt
}

// Run is a container from one start to its exit.
type Run struct {
	Started, Finished time.Time
	ExitCode          int32
	// Env is nil for a run that began before the kubelet did.
	Env []string
	Log []Line

	// process is nil once the run has finished.
	process                      Process
	id, image, reason            string
	startup, liveness, readiness probeState
	// loadMemory is the memory that Loads add.
	loadMemory int64
	// A run that is being stopped gets SIGTERM at sigtermAt, and SIGKILL at graceEnd.
	sigtermAt, graceEnd time.Time
	sigtermSent         bool
	// started and ready are those of the container's status.
	started, ready bool
	// mustRestart starts the container again whatever the pod's policy, and without back-off.
	mustRestart bool
}

// Line is one line of a container's log.
type Line struct {
	At   time.Time
	Text string
}

// Running reports whether the container runs now.
func (c *Container) Running() bool { return c.Current != nil && c.Current.process != nil }

func (c *Container) exited() bool { return c.Current != nil && c.Current.process == nil }

func (c *Container) succeeded() bool { return c.exited() && c.Current.ExitCode == 0 }

// initDone reports whether the container after this init container may start.
func (c *Container) initDone() bool {
	if c.role == RoleSidecar {
		return c.Running() && c.Current.started
	}
	return c.succeeded()
}

func (p *Pod) newRun(c *Container, process Process, id, image string, at time.Time) *Run {
	run := &Run{Started: at, process: process, id: id, image: image, liveness: probeState{passing: true}}
	run.log(at, "started container "+c.Spec.Name+" from image "+image+" on node "+p.spec.Spec.NodeName)
	run.logOutput(at)
	return run
}

func (r *Run) finish(at time.Time, code int32, reason string) {
	r.Finished, r.ExitCode, r.reason = at, code, reason
	r.process = nil
	r.started, r.ready = false, false
	r.log(at, fmt.Sprintf("exited with code %d (%s)", code, reason))
}

func (r *Run) logOutput(at time.Time) {
	output := r.process.ReadOutput()
	for line := range strings.Lines(output) {
		r.log(at, strings.TrimSuffix(line, "\n"))
	}
}

func (r *Run) log(at time.Time, text string) {
	const maxLines = 1000
	if len(r.Log) < maxLines {
		r.Log = append(r.Log, Line{at, text})
	}
}
