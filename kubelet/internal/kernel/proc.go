package kernel

import (
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
)

// What a start costs, in steps: of a process, and of the thread for one that runs beside its parent.
const (
	procSteps   = 4
	threadSteps = 30
)

// StatusLack is the exit status of a program that has met something which is not simulated.
const StatusLack = 127

// Program is what a process runs.
type Program func(p *Proc) (status int)

// Proc is a process.
type Proc struct {
	Args []string
	// Env holds NAME=VALUE, of which the last for a name counts. It is shared: replace it, and never change it.
	Env   []string
	Dir   string
	Umask fs.FileMode
	// The streams are never nil. A read or a write may block the process, and a write to a closed pipe ends it.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Box            *Box
	// Background keeps a terminal's signals from it and its children.
	Background bool
	// AtExit, if set, is called however the process ends, even before its program has begun. It must not block.
	AtExit func()

	job     *Job
	program Program
	thread  *thread
	// outer is the process within which it runs, if it has no thread of its own.
	outer     *Proc
	pid, ppid int
	held      int
	signals
	done   bool
	status int
	exited Cond
}

// Command returns a child that has not started, with the process's streams, variables and folder.
func (p *Proc) Command(args ...string) *Proc {
	return &Proc{
		Args: args, Env: p.Env, Dir: p.Dir, Umask: p.Umask, Stdin: p.Stdin, Stdout: p.Stdout, Stderr: p.Stderr, Box: p.Box,
		Background: p.Background, job: p.job, ppid: p.pid, signals: signals{ignored: p.ignored},
	}
}

// Fork is Command for a child that runs a given function under its parent's name.
func (p *Proc) Fork(program Program) *Proc {
	child := p.Command(p.Args...)
	child.program = program
	return child
}

// Run starts a child, and returns its exit status.
func (p *Proc) Run() (status int) {
	t := p.job.kernel.current
	p.enter(t)
	p.run()
	t.top.Work(procSteps)
	return p.status
}

// Start starts a child beside its parent.
func (p *Proc) Start() {
	parent := p.job.kernel.current
	if p.Background && !parent.top.Background {
		p.startThread(new(int))
	} else {
		p.startThread(parent.pocket)
	}
	parent.top.Work(threadSteps)
}

// Await waits for a child that was started, and reports whether it has exited in time.
func (p *Proc) Await(child *Proc, timeout time.Duration) (done bool) {
	return p.waitUntil(&child.exited, timeout, child.Done)
}

// AwaitOrSignal is Await without a timeout, that a signal which the process catches cuts short.
func (p *Proc) AwaitOrSignal(child *Proc) (done bool) {
	p.waitUntil(&child.exited, Forever, func() bool { return child.done || p.Signalled() })
	return child.done
}

// Done reports whether the process has exited.
func (p *Proc) Done() bool { return p.done }

// Status returns the exit status of a process that has exited.
func (p *Proc) Status() int { return p.status }

// Exec makes the process run another program, and returns the status to exit with.
func (p *Proc) Exec(args ...string) (status int) { return p.Become(p.Box.Launch, args...) }

// Become is Exec for a program that has been found.
func (p *Proc) Become(program Program, args ...string) (status int) {
	p.Args, p.caught, p.pending = args, 0, 0
	p.Work(procSteps)
	p.Hold(procBytes / 8) // the stack grows
	return program(p)
}

// Strict reports whether a Lack ends the process's job.
func (p *Proc) Strict() bool { return p.job.Strict }

// First reports whether the process is the one with which its job began.
func (p *Proc) First() bool { return p == p.job.first }

// Attend says that the process takes its commands from someone, so that a Lack is only printed from now on.
func (p *Proc) Attend() {
	if j := p.job; j.Attended {
		j.Strict = false
	}
}

// Lacks reports whether a file that does not exist here may well exist in the real container.
func (p *Proc) Lacks(name string) bool { return p.Box.Files.Lacks(name) }

func (p *Proc) enter(t *thread) {
	p.thread, p.outer, t.top = t, t.top, p
	p.job.procs = append(p.job.procs, p)
	p.Box.PIDs.add(p)
}

func (p *Proc) run() {
	defer func() {
		failure := recover()
		if _, killed := failure.(unwind); failure != nil && !killed {
			p.status = p.lack(fmt.Sprintf("%s cannot run that here: %v", p.name(), failure), true)
		}
		p.exit()
	}()
	p.thread.unwindIfKilled()
	p.Hold(procBytes)
	if p.program == nil {
		p.program = p.Box.Launch
	}
	p.status = p.program(p) & 0xff
}

func (p *Proc) exit() {
	t := p.thread
	if p.killed != 0 {
		t.killed--
		p.status = 128 + int(p.killed)
	}
	if p.AtExit != nil {
		p.AtExit()
	}
	t.top, p.done = p.outer, true
	p.hold(-p.held)
	p.Box.PIDs.remove(p)
	p.exited.Wake()
	p.job.exited(p)
}

// Lack says that the real thing could do something that is not simulated. A strict job ends there, and
// Lack does not return. In any other it is printed, and the program should exit with the status.
func (p *Proc) Lack(format string, args ...any) (status int) {
	status = p.lack(fmt.Sprintf(format, args...), false)
	p.thread.unwindIfKilled()
	return status
}

func (p *Proc) lack(what string, panicked bool) (status int) {
	switch j := p.job; {
	case j.Strict:
		if j.exit.Lack == "" {
			j.exit.Lack = what
		}
		j.Kill()
	case panicked:
		// Nothing may block or unwind here.
		if pipe, ok := j.Stderr.(*Pipe); ok {
			pipe.put([]byte("miniplane: " + what + "\n"))
		}
	default:
		fmt.Fprintf(p.Stderr, "%s: not simulated: %s\n", p.name(), what)
	}
	return StatusLack
}

func (p *Proc) name() string {
	if len(p.Args) == 0 {
		return "sh"
	}
	return path.Base(p.Args[0])
}

// Kernel returns the kernel in which the process runs.
func (p *Proc) Kernel() *Kernel { return p.job.kernel }

// PID returns the process's number in its namespace.
func (p *Proc) PID() int { return p.pid }

// PPID returns its parent's number, or 0.
func (p *Proc) PPID() int { return p.ppid }

// Processes returns those of the process's namespace, by number.
func (p *Proc) Processes() []*Proc {
	p.job.exit.Worldly = true
	p.Work(len(p.Box.PIDs.procs))
	return slices.Clone(p.Box.PIDs.procs)
}

// Path returns the absolute form of a name.
func (p *Proc) Path(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(p.Dir, name)
}

// Getenv returns a variable, or "".
func (p *Proc) Getenv(name string) string {
	value, _ := Lookup(p.Env, name)
	return value
}

// Lookup returns the last value for a name in a list of NAME=VALUE.
func Lookup(env []string, name string) (value string, ok bool) {
	for _, entry := range slices.Backward(env) {
		if len(entry) > len(name) && entry[len(name)] == '=' && strings.HasPrefix(entry, name) {
			return entry[len(name)+1:], true
		}
	}
	return "", false
}

// Terminal reports whether Stdout is a terminal.
func (p *Proc) Terminal() bool { return IsTerminal(p.Stdout) }

// MaybeTerminal is a stream that may lead to a terminal.
type MaybeTerminal interface{ Terminal() bool }

// IsTerminal reports whether a reader or a writer is a terminal.
func IsTerminal[S any](stream S) bool {
	maybe, ok := any(stream).(MaybeTerminal)
	return ok && maybe.Terminal()
}
