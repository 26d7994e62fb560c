package containers

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
	"github.com/miniplane/miniplane/kubelet/internal/podenv"
)

// maxProbeOutput is how much of what a probe prints its Event shows.
const maxProbeOutput = 1 << 10

var probeKinds = [...]lifecycle.ProbeKind{lifecycle.Startup, lifecycle.Liveness, lifecycle.Readiness}

// Probe returns what a probe finds. A command passes in a container whose files and programs are not known.
func (c *Container) Probe(kind lifecycle.ProbeKind, now time.Time) lifecycle.ProbeResult {
	at := slices.Index(probeKinds[:], kind)
	spec := [...]*corev1.Probe{c.spec.StartupProbe, c.spec.LivenessProbe, c.spec.ReadinessProbe}[at]
	scripted := c.scripted.Load()
	switch {
	case spec == nil || c.annotated.Decides(kind) || c.Opaque() || spec.Exec != nil && !c.modelled():
		return c.annotated.Probe(kind, now)
	case scripted && !c.inside.Load().hasLaunched():
		return lifecycle.ProbeResult{Pending: true}
	case spec.Exec != nil:
		return c.enter().execProbe(at, spec)
	}
	return c.ask(&spec.ProbeHandler, now)
}

func (in *inside) hasLaunched() bool {
	if in == nil {
		return false
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.launched
}

// ask puts a probe to what listens in the pod, and has the pod synced if the files that it was answered from change.
func (c *Container) ask(handler *corev1.ProbeHandler, now time.Time) lifecycle.ProbeResult {
	failure, usesFiles := c.pod.rt.Network.Probe(c, handler, now)
	if usesFiles && c.enter().watch() {
		failure, _ = c.pod.rt.Network.Probe(c, handler, now) // they may have changed before the watch began
	}
	return lifecycle.ProbeResult{Failure: failure}
}

// watch reports whether it has had to begin.
func (in *inside) watch() (began bool) {
	if in.watching.Swap(true) {
		return false
	}
	stop := in.box.Files.Watch(func() {
		in.watching.Store(false)
		in.syncPod()
	})
	in.mu.Lock()
	defer in.mu.Unlock()
	in.stopWatch = stop
	return true
}

func (in *inside) unwatch() {
	in.mu.Lock()
	stop := in.stopWatch
	in.mu.Unlock()
	if stop != nil {
		stop()
	}
}

// A prober runs a probe's command at its periods. While the result is settled, and has come from nothing but
// files that do not change, it rests and costs no timer.
type prober struct {
	*inside
	spec *corev1.Probe
	// once has it stop when it has passed.
	once bool

	timer     *kernel.Timer
	stopWatch func()
	// stale says that files have changed since the last run began.
	stale, resting, stopped bool
	// result is guarded by mu.
	result lifecycle.ProbeResult
}

func (in *inside) execProbe(at int, spec *corev1.Probe) lifecycle.ProbeResult {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.probers[at] == nil {
		p := &prober{inside: in, spec: spec, once: probeKinds[at] == lifecycle.Startup, result: lifecycle.ProbeResult{Pending: true}}
		in.probers[at] = p
		in.c.post(func(*inside) { p.scheduleAt(p.firstTime()) })
	}
	return in.probers[at].result
}

func (in *inside) stopProbers() {
	in.mu.Lock()
	probers := in.probers
	in.mu.Unlock()
	for _, p := range probers {
		if p != nil {
			p.stop()
		}
	}
}

func (p *prober) stop() {
	p.stopped = true
	p.timer.Stop()
	if p.stopWatch != nil {
		p.stopWatch()
	}
}

func (p *prober) firstTime() time.Time {
	return p.c.origin.At.Add(time.Duration(p.spec.InitialDelaySeconds) * time.Second)
}

func (p *prober) scheduleAt(at time.Time) {
	if !p.stopped && p.c.modelled() {
		p.timer = p.kernel.At(at, &p.box, p.run)
	}
}

func (p *prober) scheduleNext() {
	period := time.Duration(max(p.spec.PeriodSeconds, 1)) * time.Second
	now := p.kernel.Now()
	p.scheduleAt(now.Add(period - now.Sub(p.firstTime())%period))
}

func (p *prober) filesChanged() {
	p.stale, p.stopWatch = true, nil
	if p.resting {
		p.resting = false
		p.scheduleNext()
	}
}

func (p *prober) run() {
	p.stale = false
	if p.stopWatch == nil {
		p.stopWatch = p.box.Files.Watch(func() { p.kernel.Post(p.filesChanged) })
	}
	output, timedOut := &excerpt{kernel: p.kernel}, false
	job := p.handlerJob(p.spec.Exec, output)
	timeout := time.Duration(max(p.spec.TimeoutSeconds, 1)) * time.Second
	p.timer = p.kernel.At(p.kernel.Now().Add(timeout), &p.box, func() {
		timedOut = true
		job.Kill()
	})
	job.Done = func(exit kernel.Exit) {
		p.timer.Stop()
		failure := ""
		switch {
		case p.stopped:
			return
		case exit.Lack != "":
			p.stop() // it passes, as that of an opaque container does
		case timedOut:
			failure = fmt.Sprintf("command timed out: %q timed out after %s", strings.Join(job.Args, " "), timeout)
		case exit.Status != 0 && len(output.text) == 0:
			failure = fmt.Sprintf("command terminated with exit code %d", exit.Status)
		case exit.Status != 0:
			failure = string(output.text)
		}
		settled := p.record(failure)
		switch {
		case p.once && failure == "":
			p.stop()
		case settled && !exit.Worldly && !p.stale && !timedOut:
			p.resting = true
		default:
			p.scheduleNext()
		}
	}
	p.start(job)
}

// record counts a result, and reports whether more of the same would change nothing.
func (p *prober) record(failure string) (settled bool) {
	enough := p.spec.SuccessThreshold
	if failure != "" {
		enough = max(p.spec.FailureThreshold, lifecycle.SlowAfterFailures)
	}
	p.mu.Lock()
	streak := p.result.Streak
	if (p.result.Failure == "") != (failure == "") {
		streak = 0
	}
	news := streak < max(enough, 1)
	switch {
	case p.stopped:
		p.result = lifecycle.ProbeResult{}
	case news:
		p.result = lifecycle.ProbeResult{Failure: failure, Streak: streak + 1}
	}
	p.mu.Unlock()
	if news {
		p.syncPod()
	}
	return streak+1 >= enough
}

// handlerJob returns the job of a probe's or a hook's command.
func (in *inside) handlerJob(action *corev1.ExecAction, output *excerpt) *kernel.Job {
	args := make([]string, len(action.Command))
	for i, arg := range action.Command {
		args[i] = podenv.Expand(arg, in.env)
	}
	return &kernel.Job{Args: args, Program: runExec, Stdout: output, Stderr: output, Strict: true, Attended: true}
}

// An excerpt keeps the start of what a process writes.
type excerpt struct {
	kernel *kernel.Kernel
	text   []byte
}

func (e *excerpt) Write(data []byte) (int, error) {
	e.text = append(e.text, data[:min(len(data), maxProbeOutput-len(e.text))]...)
	e.kernel.Current().Work(1 + len(data)/kernel.BytesPerStep)
	return len(data), nil
}

// Hook begins a hook, and returns how it is doing.
func (c *Container) Hook(kind lifecycle.HookKind, now time.Time) lifecycle.HookResult {
	handler, scripted := lifecycle.HandlerOf(c.spec, kind), c.scripted.Load()
	switch {
	case !c.modelled():
		return lifecycle.HookResult{}
	case scripted && !c.inside.Load().hasLaunched():
		return lifecycle.HookResult{Running: true}
	case handler.Exec == nil:
		// Any answer will do.
		failure := c.ask(&corev1.ProbeHandler{HTTPGet: handler.HTTPGet}, now).Failure
		return lifecycle.HookResult{Failed: failure != "" && !strings.Contains(failure, "statuscode")}
	}
	in := c.enter()
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.hooks[kind] == nil {
		in.hooks[kind] = &lifecycle.HookResult{Running: true}
		c.post(func(*inside) { in.runHook(kind, handler.Exec) })
	}
	return *in.hooks[kind]
}

func (in *inside) runHook(kind lifecycle.HookKind, action *corev1.ExecAction) {
	job := in.handlerJob(action, &excerpt{kernel: in.kernel})
	job.Args = action.Command // as upstream, a hook's $(NAME) is left to its shell
	job.Done = func(exit kernel.Exit) {
		in.mu.Lock()
		*in.hooks[kind] = lifecycle.HookResult{Failed: exit.Status != 0 && exit.Lack == "" && in.c.modelled()}
		in.mu.Unlock()
		in.syncPod()
	}
	in.start(job)
}
