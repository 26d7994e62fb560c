package kernel

import (
	"context"
	"io"
	"sync"
)

// Connect runs a job for real streams, of which any may be nil, and returns when its first process has exited
// and its output has been written. The job is killed if ctx ends first. It is for a goroutine that is no process.
func (k *Kernel) Connect(ctx context.Context, job *Job, in io.Reader, out, errOut io.Writer) Exit {
	feeding, stopFeeding := context.WithCancel(ctx)
	defer stopFeeding()
	if in != nil {
		input := k.NewPipe()
		job.Stdin = input
		go func() {
			input.Feed(feeding, in)
			k.Do(input.CloseWrite)
		}()
	}
	var drained sync.WaitGroup
	var outputs []*Pipe
	output := func(to io.Writer) io.Writer {
		if to == nil {
			return nil
		}
		pipe := k.NewPipe()
		outputs = append(outputs, pipe)
		drained.Go(func() { pipe.Drain(ctx, to) })
		return pipe
	}
	job.Stdout, job.Stderr = output(out), output(errOut)
	exit := k.Attend(ctx, job)
	k.Do(func() {
		for _, pipe := range outputs {
			pipe.CloseWrite()
		}
	})
	drained.Wait()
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
