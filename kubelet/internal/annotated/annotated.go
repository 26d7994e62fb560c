// Package annotated is the container in which nothing runs: it does what its pod's miniplane.dev annotations
// and its profiles say, and a change to them takes effect at once.
//
// Without any, an init container succeeds at once, an app container of a pod that is meant to finish
// succeeds after a second, and any other runs until it gets SIGTERM.
package annotated

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
)

const (
	// defaultRunFor is how long a container lasts if it is meant to end and has no run-for.
	defaultRunFor = time.Second
	// DefaultMemory is what a container uses of which nothing else is said.
	DefaultMemory = 8 << 20

	exitTerminated = 143
)

// Process has the methods of a [lifecycle.Process] that follow from a behaviour.
type Process struct {
	// Behaviour may be replaced at any time.
	Behaviour behaviour.Container
	// terminated is when it got SIGTERM, if it has.
	started, terminated time.Time
	role                lifecycle.Role
	// podFinishes says that the pod's restartPolicy is not Always.
	podFinishes bool
}

// New returns a process, and logs what it prints on starting.
func New(spec lifecycle.Spec, origin lifecycle.Origin, b behaviour.Container) Process {
	if b.Log != "" {
		origin.Log.Write(origin.At, strings.TrimSuffix(b.Log, "\n")+"\n")
	}
	return Process{Behaviour: b, started: origin.At, role: spec.Role, podFinishes: spec.Pod.Spec.RestartPolicy != corev1.RestartPolicyAlways}
}

// Poll returns the state at a time.
func (p *Process) Poll(now time.Time) lifecycle.State {
	state := p.Stopping(now)
	runFor, ends := p.runFor()
	switch end := p.started.Add(runFor); {
	case !ends:
	case !now.Before(end):
		return lifecycle.State{Exited: true, ExitCode: ptr.Deref(p.Behaviour.ExitCode, 0)}
	case state.NextPoll.IsZero() || end.Before(state.NextPoll):
		state.NextPoll = end
	}
	return state
}

// Stopping is Poll for a process that only SIGTERM ends.
func (p *Process) Stopping(now time.Time) lifecycle.State {
	if p.terminated.IsZero() {
		return lifecycle.State{}
	}
	if stopped := p.terminated.Add(ptr.Deref(p.Behaviour.StopAfter, 0)); now.Before(stopped) {
		return lifecycle.State{NextPoll: stopped}
	}
	return lifecycle.State{Exited: true, ExitCode: exitTerminated}
}

// runFor returns how long the process runs before it exits by itself, if it does.
func (p *Process) runFor() (_ time.Duration, ends bool) {
	switch {
	case p.Behaviour.RunFor != nil:
		return *p.Behaviour.RunFor, true
	case p.role == lifecycle.RoleInit:
		return 0, true
	}
	return defaultRunFor, p.Behaviour.ExitCode != nil || p.role == lifecycle.RoleApp && p.podFinishes && !p.Behaviour.Server
}

// Decides reports whether the behaviour says what a probe finds.
func (p *Process) Decides(kind lifecycle.ProbeKind) bool {
	if kind == lifecycle.Readiness {
		return p.Behaviour.ReadinessSet
	}
	return p.Behaviour.LivenessSet
}

// Probe returns what a probe finds at a time.
func (p *Process) Probe(kind lifecycle.ProbeKind, now time.Time) lifecycle.ProbeResult {
	if kind != lifecycle.Readiness {
		if p.Behaviour.Dead {
			return lifecycle.ProbeResult{Failure: miniplanev1.AnnotationLive + ` is "false"`}
		}
		return lifecycle.ProbeResult{}
	}
	if p.Behaviour.Unready {
		return lifecycle.ProbeResult{Failure: miniplanev1.AnnotationReady + ` is "false"`}
	}
	if ready := p.started.Add(p.Behaviour.ReadyAfter); now.Before(ready) {
		return lifecycle.ProbeResult{Failure: miniplanev1.AnnotationReadyAfter + " has not passed", Starting: true, Until: ready}
	}
	return lifecycle.ProbeResult{}
}

// Usage returns what the process uses.
func (p *Process) Usage(memoryLimit int64) (milliCPU, memory int64) {
	memory = DefaultMemory
	if memoryLimit > 0 {
		memory = min(memory, memoryLimit) // only an annotation or a Load may get a container killed
	}
	return ptr.Deref(p.Behaviour.MilliCPU, behaviour.DefaultMilliCPU), ptr.Deref(p.Behaviour.Memory, memory)
}

// Terminate sends SIGTERM.
func (p *Process) Terminate(now time.Time) { p.terminated = now }
