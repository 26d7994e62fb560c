// Package annotated is the container runtime in which nothing runs: a container does what its pod's
// miniplane.dev annotations say, and a change to them takes effect at once.
//
// Without annotations an init container succeeds at once, an app container of a pod that is meant to
// finish succeeds after a second, and any other runs until it gets SIGTERM.
package annotated

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
	"github.com/miniplane/miniplane/kubelet/internal/profiles"
)

const (
	// defaultRunFor is how long a container lasts if it is meant to end and has no run-for.
	defaultRunFor   = time.Second
	defaultMilliCPU = 1
	defaultMemory   = 8 << 20

	exitTerminated = 143
)

// Runtime is a [lifecycle.Runtime].
type Runtime struct {
	// Profiles may be nil.
	Profiles *profiles.Profiles
}

// CanPull is true unless the image-pull annotation says otherwise.
func (r Runtime) CanPull(spec lifecycle.Spec) bool { return !r.behaviourOf(spec).PullFails }

// StartDelay returns the start-after annotation.
func (r Runtime) StartDelay(spec lifecycle.Spec) time.Duration { return r.behaviourOf(spec).StartAfter }

// Start returns a process, to which variables make no difference.
func (r Runtime) Start(spec lifecycle.Spec, _ []string, now time.Time) lifecycle.Process {
	return r.newProcess(spec, now)
}

// Recover loses nothing, since all that a process does follows from its pod and the time of its start.
func (r Runtime) Recover(spec lifecycle.Spec, started time.Time) lifecycle.Process {
	return r.newProcess(spec, started)
}

func (r Runtime) behaviourOf(spec lifecycle.Spec) behaviour.Container {
	if r.Profiles == nil {
		return behaviour.Resolve(nil, spec.Pod, spec.Container)
	}
	return behaviour.Resolve(r.Profiles.List(), spec.Pod, spec.Container)
}

type process struct {
	runtime   Runtime
	spec      lifecycle.Spec
	behaviour behaviour.Container
	// terminated is when it got SIGTERM, if it has.
	started, terminated time.Time
	role                lifecycle.Role
	// podFinishes says that the pod's restartPolicy is not Always.
	podFinishes bool
	outputRead  bool
}

func (r Runtime) newProcess(spec lifecycle.Spec, started time.Time) *process {
	p := &process{runtime: r, started: started}
	p.Update(spec)
	return p
}

func (p *process) Update(spec lifecycle.Spec) {
	p.spec, p.behaviour = spec, p.runtime.behaviourOf(spec)
	p.role = spec.Role
	p.podFinishes = spec.Pod.Spec.RestartPolicy != corev1.RestartPolicyAlways
}

func (p *process) Poll(now time.Time) lifecycle.State {
	var next time.Time
	creating := false
	if profiles := p.runtime.Profiles; profiles != nil {
		p.Update(p.spec) // a profile may have changed
		profiles.Started(p.spec.Pod, p.spec.Container.Name)
		creating = profiles.Pending(p.spec.Pod, p.spec.Container.Name)
	}
	if runFor, ends := p.runFor(); ends && !creating {
		next = p.started.Add(runFor)
		if !now.Before(next) {
			return lifecycle.State{Exited: true, ExitCode: ptr.Deref(p.behaviour.ExitCode, 0)}
		}
	}
	if !p.terminated.IsZero() {
		stopped := p.terminated.Add(ptr.Deref(p.behaviour.StopAfter, 0))
		if !now.Before(stopped) {
			return lifecycle.State{Exited: true, ExitCode: exitTerminated}
		}
		if next.IsZero() || stopped.Before(next) {
			next = stopped
		}
	}
	return lifecycle.State{NextPoll: next}
}

// runFor returns how long the process runs before it exits by itself, if it does.
func (p *process) runFor() (_ time.Duration, ends bool) {
	switch {
	case p.behaviour.RunFor != nil:
		return *p.behaviour.RunFor, true
	case p.role == lifecycle.RoleInit:
		return 0, true
	}
	return defaultRunFor, p.behaviour.ExitCode != nil || p.role == lifecycle.RoleApp && p.podFinishes && !p.behaviour.Server
}

func (p *process) Probe(kind lifecycle.ProbeKind, now time.Time) lifecycle.ProbeResult {
	if kind != lifecycle.Readiness {
		if p.behaviour.Dead {
			return lifecycle.ProbeResult{Failure: miniplanev1.AnnotationLive + ` is "false"`}
		}
		return lifecycle.ProbeResult{}
	}
	if p.behaviour.Unready {
		return lifecycle.ProbeResult{Failure: miniplanev1.AnnotationReady + ` is "false"`}
	}
	if ready := p.started.Add(p.behaviour.ReadyAfter); now.Before(ready) {
		return lifecycle.ProbeResult{Failure: miniplanev1.AnnotationReadyAfter + " has not passed", Starting: true, Until: ready}
	}
	return lifecycle.ProbeResult{}
}

func (p *process) ReadOutput() string {
	if p.outputRead {
		return ""
	}
	p.outputRead = true
	return p.behaviour.Log
}

func (p *process) Usage(memoryLimit int64) (milliCPU, memory int64) {
	milliCPU, memory = defaultMilliCPU, defaultMemory
	if memoryLimit > 0 {
		memory = min(memory, memoryLimit) // only an annotation or a Load may get a container killed
	}
	if p.behaviour.MilliCPU != nil {
		milliCPU = *p.behaviour.MilliCPU
	}
	if p.behaviour.Memory != nil {
		memory = *p.behaviour.Memory
	}
	return milliCPU, memory
}

func (p *process) Terminate(now time.Time) { p.terminated = now }

func (*process) Kill() {}
