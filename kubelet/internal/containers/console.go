package containers

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

const (
	// A write to the log counts as logSteps, and a step more for each line and for every logBytesPerStep.
	logSteps        = 2
	logBytesPerStep = 32
	// replayWithin is how long after its start the first who attaches to a container is shown what it has missed.
	replayWithin = 30 * time.Second

	statusNotRunnable = 126
	statusNotFound    = 127
)

// A console is the streams of a container's command.
type console struct {
	// stdin is nil unless the container has one.
	stdin            *kernel.Pipe
	plugs            []*kernel.Plug
	attached, closed bool
}

func (in *inside) openConsole(job *kernel.Job) {
	job.Stdout, job.Stderr = &output{in: in}, &output{in: in, errors: true}
	if in.c.spec.Stdin {
		in.stdin = in.kernel.NewPipe()
		in.stdin.TTY, job.Stdin = in.c.spec.TTY, in.stdin
	}
}

func (in *inside) closeConsole() {
	in.closed = true
	for _, plug := range in.plugs {
		plug.End()
	}
}

// An output goes to the log, and to all who are attached.
type output struct {
	in     *inside
	errors bool
}

func (o *output) Terminal() bool { return o.in.c.spec.TTY }

func (o *output) Write(data []byte) (int, error) {
	in, text := o.in, string(data)
	in.c.origin.Log.Write(in.kernel.Now(), text)
	for _, plug := range in.plugs {
		pipe := plug.Out
		if o.errors {
			pipe = plug.Err
		}
		if pipe != nil {
			pipe.Socket = true
			_, _ = pipe.Write(data) // one who has left is no concern of the container's
		}
	}
	in.kernel.Current().Work(logSteps + strings.Count(text, "\n") + len(data)/logBytesPerStep)
	return len(data), nil
}

// Attach connects real streams to the container's, until it or ctx ends.
//
// A real container starts slowly enough for `kubectl run -it` to see its output. One here may have printed
// all of it by then, so the first to attach is shown what nobody has read.
func (c *Container) Attach(ctx context.Context, streams kernel.Streams) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	k, in := c.pod.rt.kernel, c.enter()
	streams.TTY = streams.TTY && c.spec.TTY
	plug, missed := k.NewPlug(streams), ""
	var job *kernel.Job
	var stdin *kernel.Pipe
	k.Do(func() {
		if !in.attached && k.Now().Sub(c.origin.At) < replayWithin {
			missed = c.origin.Log.Unread()
		}
		job, stdin, in.attached, in.plugs = in.first, in.stdin, true, append(slices.Clip(in.plugs), plug)
		if in.closed {
			plug.End()
		}
	})
	inputEnded := func() {
		if stdin != nil && c.spec.StdinOnce && !streams.TTY {
			stdin.CloseWrite()
		} else {
			plug.End() // as containerd, it detaches and leaves the container its input
		}
	}
	plug.Begin(ctx, missed, job, stdin, inputEnded)
	plug.Wait()
	k.Do(func() {
		in.plugs = slices.DeleteFunc(slices.Clone(in.plugs), func(other *kernel.Plug) bool { return other == plug })
		if streams.In != nil {
			inputEnded()
		}
	})
}

// Exec runs a command in the container, and returns its exit status. It is killed if ctx ends.
func (c *Container) Exec(ctx context.Context, command []string, streams kernel.Streams) (status int) {
	k, in := c.pod.rt.kernel, c.enter()
	job := &kernel.Job{Args: command, Program: runExec}
	k.Do(func() { in.prepare(job) })
	if streams.TTY {
		job.Env = slices.Concat([]string{"TERM=xterm"}, job.Env)
	}
	return k.Connect(ctx, job, streams).Status
}

// runExec is the program of a job that is not the container's first.
func runExec(p *kernel.Proc) (status int) {
	problem := startProblem(p)
	if problem == "" {
		return p.Box.Launch(p)
	}
	fmt.Fprintln(p.Stderr, "OCI runtime exec failed: exec failed:", problem)
	if strings.Contains(problem, "permission denied") {
		return statusNotRunnable
	}
	return statusNotFound
}
