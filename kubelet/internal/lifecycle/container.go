package lifecycle

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/kubelet/internal/logs"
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
	Log               logs.Log

	// process is nil once the run has finished.
	process                      Process
	id, image, reason, message   string
	startup, liveness, readiness probeState
	// loadMemory is the memory that Loads add.
	loadMemory int64
	// A run that is being stopped has its hook from stopBegan, then gets SIGTERM, and SIGKILL at graceEnd.
	stopBegan, sigtermAt, graceEnd time.Time
	inPostStart                    bool
	// started and ready are those of the container's status.
	started, ready bool
	// mustRestart starts the container again whatever the pod's policy, and without back-off.
	mustRestart bool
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

// newRun returns a run whose process is yet to be made, and what that is made from.
func (p *Pod) newRun(c *Container, id, image string, at time.Time) (*Run, Origin) {
	run := &Run{Started: at, id: id, image: image, liveness: probeState{passing: true}}
	run.Log.Note(at, kubeletapi.Started+c.Spec.Name+" from image "+image+" on node "+p.spec.Spec.NodeName)
	return run, Origin{ID: id, At: at, Restarts: c.restartCount, Log: &run.Log}
}

func (r *Run) finish(at time.Time, code int32, reason, message string) {
	r.Finished, r.ExitCode, r.reason, r.message = at, code, reason, message
	r.process = nil
	r.started, r.ready, r.inPostStart = false, false, false
	r.Log.Note(at, fmt.Sprintf("exited with code %d (%s)", code, reason))
	r.Log.Close(at)
}
