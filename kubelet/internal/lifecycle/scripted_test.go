package lifecycle_test

import (
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
	"github.com/miniplane/miniplane/kubelet/internal/logs"
)

// scriptedRuntime reads no annotations. Its processes do nothing until a scenario tells them to, so
// nobody knows when one will end. It prints starts and signals, and checks the contract of Process.
type scriptedRuntime struct {
	scenario  *scenario
	processes map[string]*scriptedProcess // the latest of each container
}

func (*scriptedRuntime) CanPull(lifecycle.Spec) bool             { return true }
func (*scriptedRuntime) StartDelay(lifecycle.Spec) time.Duration { return 0 }

func (r *scriptedRuntime) Start(spec lifecycle.Spec, origin lifecycle.Origin) lifecycle.Process {
	r.scenario.printf("  runtime: start %s with %s", spec.Container.Name, origin.Env)
	return r.add(spec, origin)
}

func (r *scriptedRuntime) Recover(spec lifecycle.Spec, origin lifecycle.Origin) lifecycle.Process {
	r.scenario.printf("runtime: recover %s, started at %s", spec.Container.Name, since(origin.At))
	return r.add(spec, origin)
}

func (r *scriptedRuntime) add(spec lifecycle.Spec, origin lifecycle.Origin) *scriptedProcess {
	p := &scriptedProcess{scenario: r.scenario, log: origin.Log, name: spec.Container.Name, failures: map[lifecycle.ProbeKind]string{}}
	r.processes[p.name] = p
	return p
}

// direct runs the command
//
//	process CONTAINER [sleep=DURATION] [print=WORD] [exit=CODE] [Startup|Liveness|Readiness=FAILURE]
//
// The process prints and exits only once it has slept. An empty failure lets the probe pass.
func (r *scriptedRuntime) direct(d *datadriven.TestData) {
	p := r.processes[d.CmdArgs[0].Key]
	for _, arg := range d.CmdArgs[1:] {
		switch value := strings.Join(arg.Vals, ", "); arg.Key {
		case "sleep":
			p.wakeAt = r.scenario.now.Add(must(time.ParseDuration(value)))
		case "print":
			p.toPrint += value + "\n"
		case "exit":
			p.exitCode = new(int32(must(strconv.ParseInt(value, 10, 32))))
		case string(lifecycle.Startup), string(lifecycle.Liveness), string(lifecycle.Readiness):
			p.failures[lifecycle.ProbeKind(arg.Key)] = value
		default:
			d.Fatalf(r.scenario.t, "unknown argument %q", arg.Key)
		}
	}
}

type scriptedProcess struct {
	scenario *scenario
	name     string
	log      *logs.Log

	wakeAt           time.Time
	toPrint          string
	exitCode         *int32
	failures         map[lifecycle.ProbeKind]string
	terminated, over bool
}

func (p *scriptedProcess) mustRun(method string) {
	if p.over {
		p.scenario.t.Errorf("%s was called after %s had ended", method, p.name)
	}
}

func (p *scriptedProcess) Poll(now time.Time) lifecycle.State {
	p.mustRun("Poll")
	if now.Before(p.wakeAt) {
		return lifecycle.State{NextPoll: p.wakeAt}
	}
	p.log.Write(now, p.toPrint)
	p.toPrint = ""
	if p.exitCode == nil {
		return lifecycle.State{}
	}
	p.over = true
	return lifecycle.State{Exited: true, ExitCode: *p.exitCode}
}

func (p *scriptedProcess) Probe(kind lifecycle.ProbeKind, _ time.Time) lifecycle.ProbeResult {
	p.mustRun("Probe")
	return lifecycle.ProbeResult{Failure: p.failures[kind]}
}

func (p *scriptedProcess) Hook(lifecycle.HookKind, time.Time) lifecycle.HookResult {
	p.mustRun("Hook")
	return lifecycle.HookResult{}
}

func (*scriptedProcess) TerminationMessage(bool) string { return "" }

func (p *scriptedProcess) Usage(int64) (milliCPU, memory int64) {
	p.mustRun("Usage")
	return 0, 0
}

func (p *scriptedProcess) Update(lifecycle.Spec) { p.mustRun("Update") }

func (p *scriptedProcess) Terminate(time.Time) {
	p.mustRun("Terminate")
	if p.terminated {
		p.scenario.t.Errorf("%s got SIGTERM twice", p.name)
	}
	p.terminated = true
	p.scenario.printf("  runtime: SIGTERM to %s", p.name)
}

func (p *scriptedProcess) Kill() {
	p.mustRun("Kill")
	p.over = true
	p.scenario.printf("  runtime: SIGKILL to %s", p.name)
}
