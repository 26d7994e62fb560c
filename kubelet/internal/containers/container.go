package containers

import (
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/kubelet/internal/annotated"
	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
	"github.com/miniplane/miniplane/kubelet/internal/network"
	"github.com/miniplane/miniplane/kubelet/internal/toolbox"
)

const (
	// busyMilliCPU is what a script uses that wants all the CPU it can get, and scriptMemory one that holds nothing.
	busyMilliCPU = 1000
	scriptMemory = 256 << 10

	maxMessage          = 4096
	maxMessageFromLog   = 2048
	messageLinesFromLog = 80
)

// Container is one run of a container: a [lifecycle.Process], and a [network.Container].
type Container struct {
	pod    *Pod
	spec   *corev1.Container
	origin lifecycle.Origin
	image  *toolbox.Image
	// services are the variables of the Services that there were at its start.
	services []string
	requests network.Requests

	// These are for the state machine's calls alone.
	annotated annotated.Process
	// profiles are those that the behaviour was resolved with.
	profiles *behaviour.Catalog
	begun    bool

	// scripted says that its command is run.
	scripted, ended atomic.Bool
	// knownServer says that it is the server of an image whose files are modelled, and does only what that is known to.
	knownServer atomic.Bool
	serves      atomic.Pointer[[]miniplanev1.Serve]
	memoryLimit atomic.Int64
	// inside is nil until something is to run in it.
	inside     atomic.Pointer[inside]
	makeInside sync.Once
}

func newContainer(pod *Pod, spec lifecycle.Spec, origin lifecycle.Origin) *Container {
	c := &Container{
		pod: pod, spec: spec.Container, origin: origin, image: toolbox.Of(spec.Container.Image),
		services: pod.rt.sources.ServiceVariables(spec.Pod), profiles: pod.rt.profiles.Catalog(),
	}
	c.annotated = annotated.New(spec, origin, pod.behaviourOf(spec))
	c.memoryLimit.Store(c.spec.Resources.Limits.Memory().Value())
	c.publishBehaviour()
	return c
}

func (c *Container) publishBehaviour() {
	b := &c.annotated.Behaviour
	c.knownServer.Store(b.BuiltIn && c.image.Name() != "")
	if b.Serve == nil {
		c.serves.Store(nil)
	} else {
		c.serves.Store(new(b.Serve))
	}
}

// leftToCommand reports whether no annotation and no profile says what a container does.
func leftToCommand(b *behaviour.Container) bool {
	return !b.IgnoreCommand && !b.Server && b.RunFor == nil && b.ExitCode == nil
}

// modelled reports whether enough is known of the container to run its probes and hooks.
func (c *Container) modelled() bool { return c.scripted.Load() || c.knownServer.Load() }

// Update passes on a newer version of the pod.
func (c *Container) Update(spec lifecycle.Spec) {
	old := c.pod.object.Swap(spec.Pod)
	if c.pod.hasBoxes.Load() && (!maps.Equal(old.Labels, spec.Pod.Labels) || !maps.Equal(old.Annotations, spec.Pod.Annotations)) {
		c.pod.rt.files.PodChanged(spec.Pod)
	}
	c.resolve()
}

func (c *Container) resolve() {
	c.profiles = c.pod.rt.profiles.Catalog()
	c.annotated.Behaviour = c.pod.behaviourOf(lifecycle.Spec{Pod: c.Pod(), Container: c.spec})
	c.publishBehaviour()
	if !leftToCommand(&c.annotated.Behaviour) && c.scripted.CompareAndSwap(true, false) {
		c.origin.Log.HideNotes(false)
		c.post((*inside).dropScript)
	}
}

// Poll returns the container's state.
func (c *Container) Poll(now time.Time) lifecycle.State {
	profiles := c.pod.rt.profiles
	if c.profiles != profiles.Catalog() {
		c.resolve()
	}
	if !c.begun {
		c.begin()
	}
	profiles.Started(c.Pod(), c.spec.Name)
	state, exited := c.inside.Load().exitState()
	switch {
	case exited:
	case !c.scripted.Load():
		state = c.annotated.Poll(now)
	case c.annotated.Behaviour.StopAfter != nil:
		state = c.annotated.Stopping(now)
	}
	if state.Exited && profiles.Pending(c.Pod(), c.spec.Name) {
		return lifecycle.State{}
	}
	if state.Exited {
		c.Kill()
	}
	return state
}

func (c *Container) begin() {
	c.begun = true
	if slices.ContainsFunc(c.spec.VolumeMounts, func(m corev1.VolumeMount) bool { return m.SubPath+m.SubPathExpr != "" }) {
		c.post(func(*inside) {}) // a subPath keeps what it has now
	}
	switch {
	case c.logsToFiles():
		c.post((*inside).createLogFiles)
	case !leftToCommand(&c.annotated.Behaviour):
	case c.image.Name() != "":
		c.scripted.Store(true)
		c.origin.Log.HideNotes(true)
		c.post((*inside).startScript)
	case len(c.spec.Command)+len(c.spec.Args) > 0:
		c.noteOpaque(c.origin.At, "the image "+c.spec.Image)
	}
}

// Usage returns what the container uses.
func (c *Container) Usage(memoryLimit int64) (milliCPU, memory int64) {
	c.memoryLimit.Store(memoryLimit)
	milliCPU, memory = c.annotated.Usage(memoryLimit)
	if in := c.inside.Load(); in != nil {
		in.box.MemoryLimit.Store(memoryLimit)
		busy, held := in.box.Usage()
		if busy && c.annotated.Behaviour.MilliCPU == nil {
			milliCPU = busyMilliCPU
		}
		if c.scripted.Load() && c.annotated.Behaviour.Memory == nil {
			memory = scriptMemory + held
			if memoryLimit > 0 {
				memory = min(memory, memoryLimit) // the kernel kills it
			}
		}
	}
	return milliCPU + c.requests.MilliCPU(c.pod.rt.r.Clock.Now()), memory
}

// Terminate sends SIGTERM.
func (c *Container) Terminate(now time.Time) {
	c.annotated.Terminate(now)
	if c.scripted.Load() && c.annotated.Behaviour.StopAfter == nil {
		c.post((*inside).terminate)
	}
}

// Kill ends all that runs in the container.
func (c *Container) Kill() {
	c.ended.Store(true)
	if in := c.inside.Load(); in != nil {
		in.keepMessage()
		c.pod.rt.kernel.Post(in.close)
	}
}

// TerminationMessage returns what the container has written to its terminationMessagePath or, if its policy says so, its log.
func (c *Container) TerminationMessage(failed bool) string {
	message := c.inside.Load().keptMessage()
	if message == "" && failed && c.spec.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
		message = c.origin.Log.Tail(messageLinesFromLog)
		message = message[max(len(message)-maxMessageFromLog, 0):]
	}
	return message
}

func (in *inside) keepMessage() {
	file, err := in.box.Files.OpenFile(path.Clean("/"+in.c.spec.TerminationMessagePath), os.O_RDONLY, 0)
	if err != nil {
		return
	}
	defer file.Close()
	if size, err := file.Seek(0, io.SeekEnd); err == nil {
		_, _ = file.Seek(max(size-maxMessage, 0), io.SeekStart) // at worst nothing is read
	}
	message, _ := io.ReadAll(io.LimitReader(file, maxMessage))
	in.mu.Lock()
	defer in.mu.Unlock()
	in.message += string(message)
}

func (in *inside) keptMessage() string {
	if in == nil {
		return ""
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.message
}

// Running reports whether the run goes on.
func (c *Container) Running() bool { return !c.ended.Load() }

// Pod returns the latest version of the container's pod.
func (c *Container) Pod() *corev1.Pod { return c.pod.object.Load() }

// Spec returns the container as it was started.
func (c *Container) Spec() *corev1.Container { return c.spec }

// Started returns when the run began.
func (c *Container) Started() time.Time { return c.origin.At }

// Serves returns the ports of its profiles.
func (c *Container) Serves() []miniplanev1.Serve {
	if serves := c.serves.Load(); serves != nil {
		return *serves
	}
	return nil
}

// Opaque reports whether nothing is known of what it listens on.
func (c *Container) Opaque() bool { return !c.scripted.Load() && len(c.Serves()) == 0 }

// IP returns its pod's address.
func (c *Container) IP() string {
	_, ip := c.pod.place()
	return ip
}

// Incomplete reports whether an opaque container may have written to one of its volumes.
func (c *Container) Incomplete() bool {
	return slices.ContainsFunc(c.pod.latestRuns(), func(other *Container) bool {
		return other != c && other.Opaque() && slices.ContainsFunc(other.spec.VolumeMounts, func(theirs corev1.VolumeMount) bool {
			return !theirs.ReadOnly && slices.ContainsFunc(c.spec.VolumeMounts, func(own corev1.VolumeMount) bool { return own.Name == theirs.Name })
		})
	})
}

// Log adds a line to its access log.
func (c *Container) Log(at time.Time, text string) {
	if c.logsToFiles() {
		c.enter().appendToLog("access.log", text+"\n")
		return
	}
	c.origin.Log.Write(at, text+"\n")
}

// Requests returns the count of what it serves.
func (c *Container) Requests() *network.Requests {
	c.pod.enliven()
	return &c.requests
}
