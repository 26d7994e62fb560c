package kernel

import (
	"context"
	"io"
	"sync"
)

// Streams are real ones, of which any may be nil.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
	// TTY says that In and Out are a raw terminal, which shows the errors too.
	TTY bool
}

// Plug has what processes write to two pipes copied to real streams.
type Plug struct {
	// Out and Err are nil for a stream that is.
	Out, Err *Pipe

	kernel  *Kernel
	streams Streams
	drained sync.WaitGroup
}

// NewPlug returns a plug that has not begun to copy. Any goroutine may call it.
func (k *Kernel) NewPlug(streams Streams) *Plug {
	p := &Plug{kernel: k, streams: streams}
	if streams.Out != nil {
		p.Out = &Pipe{kernel: k, TTY: streams.TTY}
	}
	if streams.TTY {
		p.Err = p.Out
	} else if streams.Err != nil {
		p.Err = k.NewPipe()
	}
	return p
}

// Begin writes a text, and then copies until ctx ends. It feeds input, which may be nil, to a job, and calls
// ended as Do would when the real input has. It is for a goroutine that is no process.
func (p *Plug) Begin(ctx context.Context, text string, job *Job, input *Pipe, ended func()) {
	out, feed := p.streams.Out, func() { input.Feed(ctx, p.streams.In) }
	if p.streams.TTY {
		t := newTerminal(ctx, out, job, input, p.Out)
		out, feed = t, func() { t.feed(p.streams.In) }
	}
	if text != "" && p.Out != nil {
		_, _ = io.WriteString(out, text) // the next write will find out
	}
	if p.streams.In != nil && input != nil {
		go func() {
			feed()
			p.kernel.Do(ended)
		}()
	}
	if p.Out != nil {
		p.drained.Go(func() { p.Out.Drain(ctx, out) })
	}
	if p.Err != nil && p.Err != p.Out {
		p.drained.Go(func() { p.Err.Drain(ctx, p.streams.Err) })
	}
}

// End closes the pipes.
func (p *Plug) End() {
	for _, pipe := range []*Pipe{p.Out, p.Err} {
		if pipe != nil {
			pipe.CloseWrite()
		}
	}
}

// Wait returns when the pipes have ended and been copied. It is for a goroutine that is no process.
func (p *Plug) Wait() { p.drained.Wait() }

// Connect runs a job for real streams, and returns when its first process has exited and its output has
// been written. The job is killed if ctx ends first. It is for a goroutine that is no process.
func (k *Kernel) Connect(ctx context.Context, job *Job, streams Streams) Exit {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	plug, input := k.NewPlug(streams), &Pipe{kernel: k, TTY: streams.TTY}
	if streams.In != nil {
		job.Stdin = input
	}
	if plug.Out != nil {
		job.Stdout = plug.Out
	}
	if plug.Err != nil {
		job.Stderr = plug.Err
	}
	plug.Begin(ctx, "", job, input, input.CloseWrite)
	exit := k.Attend(ctx, job)
	k.Do(plug.End)
	plug.Wait()
	return exit
}

// Attend starts a job, and waits for its first process. The job is killed if ctx ends first.
// It is for a goroutine that is no process.
func (k *Kernel) Attend(ctx context.Context, job *Job) Exit {
	done := make(chan Exit, 1)
	job.Attended, job.Done = true, func(exit Exit) { done <- exit }
	k.Do(func() { k.Start(job) })
	select {
	case exit := <-done:
		return exit
	case <-ctx.Done():
		k.Do(job.Kill)
		return Exit{Status: 128 + int(SIGKILL)}
	}
}
