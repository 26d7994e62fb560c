package lifecycle_test

import (
	"time"

	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/kubelet/internal/annotated"
	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
)

// annotatedRuntime runs no command, and has no profiles but those that are built in.
type annotatedRuntime struct{}

func behaviourOf(spec lifecycle.Spec) behaviour.Container {
	return behaviour.Resolve(nil, spec.Pod, spec.Container)
}

func (annotatedRuntime) CanPull(spec lifecycle.Spec) bool { return !behaviourOf(spec).PullFails }

func (annotatedRuntime) StartDelay(spec lifecycle.Spec) time.Duration {
	return behaviourOf(spec).StartAfter
}

func (annotatedRuntime) Start(spec lifecycle.Spec, origin lifecycle.Origin) lifecycle.Process {
	return &annotatedProcess{annotated.New(spec, origin, behaviourOf(spec))}
}

func (r annotatedRuntime) Recover(spec lifecycle.Spec, origin lifecycle.Origin) lifecycle.Process {
	return r.Start(spec, origin)
}

type annotatedProcess struct{ annotated.Process }

func (p *annotatedProcess) Update(spec lifecycle.Spec)   { p.Behaviour = behaviourOf(spec) }
func (*annotatedProcess) TerminationMessage(bool) string { return "" }
func (*annotatedProcess) Kill()                          {}

func (*annotatedProcess) Hook(lifecycle.HookKind, time.Time) lifecycle.HookResult {
	return lifecycle.HookResult{}
}
