package lifecycle

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/kubelet/internal/logs"
)

// Runtime runs containers, as a container runtime does for upstream's kubelet. The state machine decides
// when a container starts, is probed, is signalled and starts again; the runtime, what it does meanwhile.
//
// A runtime and its processes live on the time that they are passed, which is behind the clock while a
// sync catches up. They must not block, read a clock or change a Spec. The calls about one pod never
// overlap. When something happens that a process could not foretell, the runtime has the pod synced.
type Runtime interface {
	// CanPull reports whether the container's image exists.
	CanPull(spec Spec) bool
	// StartDelay is how long the container takes to be created, once its image is there.
	StartDelay(spec Spec) time.Duration
	// Start begins a run of the container.
	Start(spec Spec, origin Origin) Process
	// Recover returns the process of a run that an earlier kubelet started. If the pod's status says
	// that the run is over, it is killed before it is polled.
	Recover(spec Spec, origin Origin) Process
}

// Origin is how a run begins.
type Origin struct {
	ID       string
	At       time.Time
	Restarts int32
	// Env holds the variables that the container declares, as NAME=VALUE. Those of a recovered run are lost.
	Env []string
	Log *logs.Log
}

// Process is one run of a container. After Kill or its exit, it is only asked for its TerminationMessage.
type Process interface {
	// Poll brings the process to a time, and returns its state then. It is called at every step of the
	// pod, often more than once.
	Poll(now time.Time) State
	// Probe returns what a probe would find. It is asked at every step too, and also about probes that
	// the container does not declare: periods and thresholds are the state machine's business.
	Probe(kind ProbeKind, now time.Time) ProbeResult
	// Hook begins an exec or httpGet hook at the first call, and returns how that is doing.
	Hook(kind HookKind, now time.Time) HookResult
	// TerminationMessage returns what a process that has ended has left for its status.
	TerminationMessage(failed bool) string
	// Usage returns what the process uses. With more memory than the limit, which is 0 for none, it is killed.
	Usage(memoryLimit int64) (milliCPU, memory int64)
	// Update passes on a newer version of the pod.
	Update(spec Spec)
	// Terminate sends SIGTERM, at most once. The process may exit when it likes, or not at all.
	Terminate(now time.Time)
	// Kill ends the process at once.
	Kill()
}

// Spec is a container with its pod.
type Spec struct {
	Pod       *corev1.Pod
	Container *corev1.Container
	Role      Role
}

// Role is the part that a container has in its pod.
type Role uint8

// A sidecar is an init container whose restartPolicy is Always.
const (
	RoleInit Role = iota
	RoleSidecar
	RoleApp
	RoleEphemeral
)

// State is how a process is doing.
type State struct {
	// Exited says that it has ended. The time of the poll becomes the time of its exit.
	Exited   bool
	ExitCode int32
	// Reason, if set, stands for Completed or Error.
	Reason string
	// NextPoll is when a running process next does something, which need not be its exit. It is polled at
	// exactly that time. With the zero time it costs no timer, and is polled when the pod is next synced.
	NextPoll time.Time
}

// ProbeKind is one of a container's three probes, by its name in Events.
type ProbeKind string

// The kinds of probe.
const (
	Startup   ProbeKind = "Startup"
	Liveness  ProbeKind = "Liveness"
	Readiness ProbeKind = "Readiness"
)

// ProbeResult is what a probe finds. The zero value passes until further notice.
type ProbeResult struct {
	// Failure says why the probe fails. It is empty if it passes.
	Failure string
	// Starting says that a readiness failure is only that of a slow start. Unless the container declares
	// a readiness probe, it is then unready without an Event.
	Starting bool
	// Until, if set, is when the result may change by itself, and so when to ask again.
	Until time.Time
	// Pending says that there is no result yet.
	Pending bool
	// Streak is set by a runtime that really runs the probe at its periods. It counts the results in a row
	// that are like this one, and may stop once it has passed the thresholds.
	Streak int32
}

// ReasonStartError is that of a container whose program could not be started.
const ReasonStartError = "StartError"

// HookKind is one of a container's two hooks.
type HookKind uint8

// The kinds of hook.
const (
	PostStart HookKind = iota
	PreStop
)

// HookResult is how a hook is doing. The zero value has passed.
type HookResult struct {
	Running, Failed bool
	// until is when a sleep ends.
	until time.Time
}
