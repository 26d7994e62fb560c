package containers

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
	"github.com/miniplane/miniplane/kubelet/internal/podenv"
	"github.com/miniplane/miniplane/kubelet/internal/rootfs"
	"github.com/miniplane/miniplane/kubelet/internal/shell"
)

const (
	exitStartError = 128
	exitKilled     = 137
)

// inside is the kernel's side of a container. Its methods are for the kernel, unless they take mu.
type inside struct {
	c      *Container
	kernel *kernel.Kernel
	box    kernel.Box
	env    []string
	dir    string

	// first is the job of the container's command, or what stands in for it.
	first *kernel.Job
	console

	mu      sync.Mutex
	exit    lifecycle.State
	message string
	// launched says that the command has had its first turn.
	launched bool
	// hooks and probers are nil until they have begun.
	hooks     [2]*lifecycle.HookResult
	probers   [len(probeKinds)]*prober
	stopWatch func()
	watching  atomic.Bool
}

// post has the kernel do something in the container.
func (c *Container) post(f func(*inside)) {
	c.pod.hasBoxes.Store(true)
	c.pod.rt.kernel.Post(func() {
		if c.Running() {
			f(c.enter())
		}
	})
}

// Box returns the container as its processes see it.
func (c *Container) Box() *kernel.Box { return &c.enter().box }

// Env returns all of its variables.
func (c *Container) Env() []string { return c.enter().env }

// enter is for any goroutine.
func (c *Container) enter() *inside {
	c.makeInside.Do(func() {
		c.pod.hasBoxes.Store(true)
		in := c.newInside()
		c.inside.Store(in)
		c.pod.enliven()
		if !c.Running() {
			c.pod.rt.kernel.Post(in.close)
		}
	})
	return c.inside.Load()
}

func (c *Container) newInside() *inside {
	rt, pod, declared := c.pod.rt, c.Pod(), c.origin.Env
	if declared == nil {
		declared = c.pod.declaredNow(c.spec)
	}
	user := rootfs.UserOf(pod, c.spec, c.image)
	in := &inside{
		c: c, kernel: rt.kernel, env: rootfs.Environment(pod, c.image, user, c.services, declared),
		dir: path.Clean("/" + cmp.Or(c.spec.WorkingDir, c.image.Dir)),
	}
	if c.spec.TTY {
		in.env = slices.Insert(in.env, 0, "TERM=xterm")
	}
	node, ip := c.pod.place()
	box := &in.box
	box.Pod, box.Name, box.Run, box.Image, box.Launch, box.PIDs = c.pod.key, c.spec.Name, int(c.origin.Restarts), c.image, rt.launch, c.sharedPIDs()
	box.Hostname, box.Domain = podenv.Hostname(pod)
	box.UID, box.GID, box.Groups = user.UID, user.GID, user.Groups
	box.MemoryLimit.Store(c.memoryLimit.Load())
	box.OutOfMemory = func() { in.exited(lifecycle.State{ExitCode: exitKilled, Reason: "OOMKilled"}) }
	box.Throttled = func() {
		about := runner.Reference(kube.Pods, c.Pod())
		rt.r.Record(runner.Event{About: about, Type: corev1.EventTypeWarning, Reason: kubeletapi.ReasonThrottled, Host: node.Name,
			Message: "Container " + c.spec.Name + " has computed for longer than miniplane simulates at full speed, and is slowed down"})
	}
	box.SeesUnknown = c.seesUnknownProcesses
	box.Files = rt.files.Files(rootfs.Container{
		Pod: c.Pod, Node: node, Spec: c.spec, ID: c.origin.ID, IP: ip, Env: in.env, Image: c.image, User: user,
		Opaque: func(name string) bool {
			other := c.pod.Latest(name)
			return other != nil && !other.scripted.Load()
		},
	})
	return in
}

// target returns the container whose processes an ephemeral one sees, or nil.
func (c *Container) target() *Container {
	for _, ephemeral := range c.Pod().Spec.EphemeralContainers {
		if ephemeral.Name == c.spec.Name && ephemeral.TargetContainerName != c.spec.Name {
			return c.pod.Latest(ephemeral.TargetContainerName)
		}
	}
	return nil
}

func (c *Container) sharedPIDs() *kernel.PIDs {
	if ptr.Deref(c.Pod().Spec.ShareProcessNamespace, false) {
		c.pod.mu.Lock()
		defer c.pod.mu.Unlock()
		if c.pod.pids == nil {
			c.pod.pids = kernel.NewSharedPIDs()
		}
		return c.pod.pids
	}
	if target := c.target(); target != nil && target.Running() {
		return target.Box().PIDs
	}
	return &kernel.PIDs{}
}

func (in *inside) command() []string {
	return podenv.Command(in.c.spec, in.c.image.Entrypoint, in.c.image.Cmd, in.env)
}

// start starts a job in the container.
func (in *inside) start(job *kernel.Job) {
	in.prepare(job)
	in.kernel.Start(job)
}

// prepare gives a job the container's settings, and those whose processes it sees their first process.
func (in *inside) prepare(job *kernel.Job) {
	job.Box, job.Env, job.Dir = &in.box, in.env, in.dir
	for _, c := range in.c.neighbours() {
		if !c.scripted.Load() {
			c.enter().standIn()
		}
	}
}

func (in *inside) startScript() {
	in.first = &kernel.Job{Args: in.command(), Program: in.runCommand, Strict: true, Attended: in.c.spec.Stdin, Done: in.scriptDone}
	in.openConsole(in.first)
	in.start(in.first)
	in.kernel.At(in.kernel.Now(), &in.box, func() {
		in.mu.Lock()
		in.launched = true
		in.mu.Unlock()
		if spec := in.c.spec; spec.Lifecycle != nil || spec.StartupProbe != nil || spec.LivenessProbe != nil || spec.ReadinessProbe != nil {
			in.syncPod()
		}
	})
}

func (in *inside) runCommand(p *kernel.Proc) (status int) {
	problem := startProblem(p)
	if problem == "" {
		return p.Box.Launch(p)
	}
	in.mu.Lock()
	in.message = "failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: " + problem
	in.mu.Unlock()
	in.exited(lifecycle.State{ExitCode: exitStartError, Reason: lifecycle.ReasonStartError})
	return exitStartError
}

// startProblem says, as a real runtime does, why a process's program can't be started.
func startProblem(p *kernel.Proc) string {
	if len(p.Args) == 0 {
		return "no command specified"
	}
	name, why := p.Args[0], "permission denied"
	switch file, err := shell.Find(p, name); {
	case err == nil && shell.OnlyShellRuns(p, file):
		why = "exec format error"
	case err == nil || errors.Is(err, fs.ErrNotExist) && !shell.SurelyAbsent(p, name):
		return ""
	case errors.Is(err, fs.ErrPermission):
	case strings.Contains(name, "/"):
		why = "stat " + name + ": no such file or directory"
	default:
		why = "executable file not found in $PATH"
	}
	return fmt.Sprintf("unable to start container process: exec: %q: %s: unknown", name, why)
}

func (in *inside) scriptDone(exit kernel.Exit) {
	if exit.Lack == "" {
		in.exited(lifecycle.State{ExitCode: int32(exit.Status)})
		return
	}
	in.c.scripted.Store(false)
	in.c.noteOpaque(in.kernel.Now(), exit.Lack)
	in.c.origin.Log.HideNotes(false)
	in.dropScript()
	in.syncPod()
}

// noteOpaque says in the log what has kept the command from being run.
func (c *Container) noteOpaque(at time.Time, lack string) {
	const longest = 200
	c.origin.Log.Note(at, kubeletapi.NotRun+strings.Join(strings.Fields(lack[:min(len(lack), longest)]), " "))
}

// dropScript leaves the container to its annotations.
func (in *inside) dropScript() {
	if in.first != nil {
		in.first.Done = nil
		in.first.Kill()
		in.first = nil
	}
	in.stopProbers()
}

func (in *inside) terminate() {
	if in.first != nil {
		in.first.Signal(kernel.SIGTERM)
	}
}

// exited notes the container's end, unless it has ended before, and ends all else in it.
func (in *inside) exited(state lifecycle.State) {
	in.mu.Lock()
	if !in.exit.Exited {
		in.exit, in.exit.Exited = state, true
	}
	in.mu.Unlock()
	in.stopProbers()
	in.box.Close()
	in.syncPod()
}

func (in *inside) exitState() (_ lifecycle.State, exited bool) {
	if in == nil {
		return lifecycle.State{}, false
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.exit, in.exit.Exited
}

func (in *inside) syncPod() {
	if in.c.Running() {
		in.c.pod.rt.sync(in.c.pod.key)
	}
}

func (in *inside) close() {
	in.stopProbers()
	in.unwatch()
	in.box.Close()
	in.closeConsole()
	in.c.pod.rt.files.ForgetRun(in.c.Pod().UID, in.c.origin.ID)
}
