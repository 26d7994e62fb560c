package shell

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// A dialect is which real shell is meant.
type dialect uint8

const (
	ash dialect = iota
	dash
	bash
)

// A flow is how a shell leaves the statements that it is in.
type flow uint8

const (
	onward flow = iota
	breaking
	continuing
	returning
	// aborting ends a script, and only the line of an interactive shell.
	aborting
	exiting
)

// A shell is the state of one sh process.
type shell struct {
	*Launcher
	p       *kernel.Proc
	dialect dialect
	// name is $0, and pid is $$.
	name    string
	pid     int
	params  []string
	started time.Time
	variables
	options
	functions map[string]*syntax.Stmt
	aliases   map[string]string
	traps     map[kernel.Signal]string
	fds       descriptors
	// children run in the background, and lastChild is $!.
	children  []*kernel.Proc
	lastChild int

	status int
	flow   flow
	// levels counts the loops that a break has yet to leave.
	levels int
	// How deep it is in loops, in statements, and in conditions, which errexit spares.
	loops, depth, conditions int
	line                     uint
	// last is the statement after which the process has nothing left to do.
	last *syntax.Stmt
	// expanded is the memory that the current command's words take, and substituted says that they have run a command.
	expanded    int
	substituted bool
	// splits says that the word which is being expanded is split into fields.
	splits bool
	// optionOffset is how far getopts is into an argument.
	optionOffset int
	// standalone says that it runs one builtin as a program.
	interactive, standalone, inTrap, inFunction bool
}

func (l *Launcher) newShell(p *kernel.Proc, program string) *shell {
	s := &shell{Launcher: l, p: p, name: p.Args[0], pid: p.PID(), started: p.Kernel().Now(), variables: variables{inherited: p.Env}}
	switch {
	case program == "bash":
		s.dialect = bash
	case !p.Box.Image.Busybox():
		s.dialect = dash
	}
	s.fds = descriptors{inherit(p.Stdin, nil), inherit(nil, p.Stdout), inherit(nil, p.Stderr)}
	return s
}

func (s *shell) close() { s.fds.release() }

// runShell is the program sh.
func (l *Launcher) runShell(p *kernel.Proc, program string, args []string) (status int) {
	s := l.newShell(p, program)
	defer s.close()
	start, ok := s.readInvocation(args)
	if !ok {
		return statusMisuse
	}
	operands := start.operands
	switch {
	case start.command && len(operands) == 0:
		return s.fail(statusMisuse, "-c requires an argument")
	case start.command:
		if len(operands) > 1 {
			s.name, s.params = operands[1], operands[2:]
		}
		s.runMain(operands[0])
	case len(operands) > 0 && !start.fromInput:
		text, ok := s.readScript(operands[0])
		if !ok {
			return s.status
		}
		s.name, s.params = operands[0], operands[1:]
		s.runMain(text)
	default:
		s.params = operands
		s.interactive = start.interactive || kernel.IsTerminal(s.fds[0])
		s.runInput()
	}
	return s.finish()
}

// runMain runs the script that is all that the process has to do.
func (s *shell) runMain(text string) {
	script := s.parse(text)
	if script == nil {
		return
	}
	if s.p.Strict() && s.p.First() {
		s.foresee(script)
	}
	if n := len(script.statements); n > 0 && script.failure == nil {
		s.last = script.statements[n-1]
	}
	s.runScript(script)
}

func (s *shell) runScript(script *script) {
	if script == nil {
		return
	}
	if !s.noExec {
		s.statements(script.statements)
	}
	if script.failure != nil && s.flow == onward {
		s.abort(statusMisuse, "syntax error: %v", script.failure)
	}
}

// readScript returns a file's text, or reports why not.
func (s *shell) readScript(name string) (text string, ok bool) {
	file, err := s.p.Open(name, os.O_RDONLY, 0)
	var content []byte
	if err == nil {
		defer file.Close()
		content, err = io.ReadAll(io.LimitReader(file, maxScript+1))
	}
	switch {
	case err == nil:
	case s.dialect == bash:
		s.status = s.fail(statusNotFound, "%s: %s", name, cause(err))
	default:
		s.status = s.fail(statusMisuse, "can't open '%s': %s", name, cause(err))
	}
	return string(content), err == nil
}

// finish runs the EXIT trap, and returns the status to exit with.
func (s *shell) finish() (status int) {
	action := s.traps[trapExit]
	delete(s.traps, trapExit)
	s.flow, s.inTrap = onward, false
	s.runTrap(action)
	return s.status
}

// subshell returns a child that has not started, and runs f on a copy of the shell. It takes over
// the streams that are given, by descriptor.
func (s *shell) subshell(streams descriptors, f func(*shell)) *kernel.Proc {
	sub := *s
	s.p.Work(len(s.own) + len(s.functions))
	sub.own, sub.functions, sub.aliases = maps.Clone(s.own), maps.Clone(s.functions), maps.Clone(s.aliases)
	sub.traps, sub.children, sub.scopes, sub.last = nil, nil, nil, nil
	sub.interactive, sub.inTrap, sub.splits, sub.loops = false, false, false, 0
	sub.fds = s.fds.clone()
	for fd, given := range streams {
		if given != nil {
			sub.fds.set(fd, given)
		}
	}
	s.publishStreams()
	sub.p = s.p.Fork(func(p *kernel.Proc) int {
		p.Hold(len(sub.own) * variableBytes)
		sub.publishStreams()
		f(&sub)
		return sub.finish()
	})
	sub.p.AtExit = sub.close
	return sub.p
}

// only runs a statement as all that a subshell has to do.
func only(statement *syntax.Stmt) func(*shell) {
	return func(s *shell) {
		s.last = statement
		s.foreground(statement)
	}
}

// fail reports an error in the shell's own name, and returns the status.
func (s *shell) fail(status int, format string, args ...any) int {
	prefix := s.name + ": "
	switch {
	case s.line == 0 || s.standalone:
	case s.dialect == dash:
		prefix += fmt.Sprintf("%d: ", s.line)
	case s.interactive:
	case s.dialect == bash, !slices.Contains([]string{"sh", "/bin/sh", "ash", "/bin/ash"}, s.name):
		prefix += fmt.Sprintf("line %d: ", s.line)
	}
	_, _ = io.WriteString(s.fds.get(2), prefix+fmt.Sprintf(format, args...)+"\n") // there is nowhere else to say it
	return status
}

// abort is fail for an error that ends a script.
func (s *shell) abort(status int, format string, args ...any) {
	if s.flow < aborting {
		s.status, s.flow = s.fail(status, format, args...), aborting
	}
}

// misuseStatus is that of a bad assignment or expansion.
func (s *shell) misuseStatus() int {
	if s.dialect == bash {
		return 1
	}
	return statusMisuse
}

// lack is abort for what the real shell could do.
func (s *shell) lack(format string, args ...any) (status int) {
	s.publishStreams()
	s.status, s.flow = s.p.Lack(format, args...), aborting
	return s.status
}

// print writes a builtin's output, and returns its status.
func (s *shell) print(text string) (status int) {
	if _, err := io.WriteString(s.fds.get(1), text); err != nil {
		return s.fail(1, "write error: %s", cause(err))
	}
	return 0
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'" }
