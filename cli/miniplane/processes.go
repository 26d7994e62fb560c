package miniplane

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/miniplane/miniplane/cli/internal/shellword"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/plane"
)

// child is one part in a process of its own. It ends when its standard input does, so it can't
// outlive its parent, however that ends.
type child struct {
	args     []string
	process  *exec.Cmd
	lifeline io.Closer
	exited   chan struct{}
}

// runProcesses is `up --processes`. A child that ends is left so, and the rest go on: that is how
// a user tries what the loss of a part does.
func (p *program) runProcesses(ctx context.Context, config plane.Config, s *settings) error {
	processes, err := plane.OpenProcesses(config)
	if err != nil {
		return err
	}
	defer processes.Close()
	var children []*child
	stopping := make(chan struct{})
	defer func() {
		close(stopping)
		for _, c := range slices.Backward(children) {
			c.stop()
		}
	}()
	start := func(launches ...plane.Launch) error {
		ready := make([]io.ReadCloser, len(launches))
		for i, launch := range launches {
			c, readiness, err := p.spawn(slices.Concat([]string{launch.Part}, s.arguments(launch.Part), launch.Args))
			if err != nil {
				return err
			}
			children, ready[i] = append(children, c), readiness
		}
		return runner.Parallel(ready, func(readiness io.ReadCloser) error { return awaitReadiness(ctx, readiness) })
	}

	if err := start(processes.APIServer()); err != nil {
		return err
	}
	parts, err := processes.Parts()
	if err == nil {
		err = start(parts...)
	}
	if err != nil {
		return err
	}
	server, err := processes.Announce(ctx)
	if err != nil {
		return err
	}
	children[0].args = processes.Again(children[0].args, server)
	for _, c := range children {
		fmt.Fprintf(p.out, "%-11s is process %d\n", c.args[0], c.process.Process.Pid)
		go p.awaitExit(c, stopping)
	}
	p.welcome(server, config)
	<-ctx.Done()
	return nil
}

func (p *program) spawn(args []string) (_ *child, readiness io.ReadCloser, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	readiness, report, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer report.Close()
	process := exec.Command(self, append(args, "--supervised", "-v="+strconv.Itoa(p.verbosity), "--log-json="+strconv.FormatBool(p.logJSON))...)
	process.Stdout, process.Stderr, process.ExtraFiles = p.out, p.err, []*os.File{report}
	// Ctrl-C reaches only the parent, which stops the children in order.
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	c := &child{args: slices.Clone(args), process: process, exited: make(chan struct{})}
	if c.lifeline, err = process.StdinPipe(); err == nil {
		err = process.Start()
	}
	if err != nil {
		return nil, nil, errors.Join(err, readiness.Close())
	}
	go func() {
		_ = process.Wait() // mourn reports how it ended
		close(c.exited)
	}()
	return c, readiness, nil
}

func awaitReadiness(ctx context.Context, readiness io.ReadCloser) error {
	defer readiness.Close()
	defer context.AfterFunc(ctx, func() { _ = readiness.Close() })()
	if _, err := bufio.NewReader(readiness).ReadString('\n'); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return errReported // the child has said why it ended
	}
	return nil
}

func (p *program) awaitExit(c *child, stopping <-chan struct{}) {
	<-c.exited
	select {
	case <-stopping:
	default:
		words := make([]string, len(c.args))
		for i, arg := range c.args {
			words[i] = shellword.Quote(arg)
		}
		fmt.Fprintf(p.err, "The %s process has ended (%s), and the rest go on. To start it again:\n  miniplane %s\n",
			c.args[0], c.process.ProcessState, strings.Join(words, " "))
	}
}

func (c *child) stop() {
	_ = c.lifeline.Close() // it may have ended already
	select {
	case <-c.exited:
	case <-time.After(10 * time.Second):
		_ = c.process.Process.Kill()
		<-c.exited
	}
}
