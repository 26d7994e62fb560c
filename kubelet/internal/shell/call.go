package shell

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// maxArguments is what a program's arguments and variables may take, as on Linux.
const maxArguments = 2 << 20

// call runs a simple command.
func (s *shell) call(statement *syntax.Stmt, call *syntax.CallExpr) {
	s.substituted = false
	args := s.fields(call.Args...)
	switch {
	case s.flow != onward:
	case len(args) == 0:
		for _, a := range call.Assigns {
			s.runAssignment(a)
			s.traceCommand(a.Name.Value + "=" + s.get(a.Name.Value).String())
		}
		if !s.substituted {
			s.result(0)
		}
		s.redirected(statement.Redirs, func() {})
	case len(args) == 1 && args[0] == "exec":
		if s.redirect(statement.Redirs) {
			s.status = 0
		} else if s.dialect != bash {
			s.flow = aborting
		}
		s.publishStreams()
	default:
		s.traceCommand(args...)
		run := func() {
			s.redirected(statement.Redirs, func() { s.command(args, statement == s.last && !statement.Negated) })
		}
		if len(call.Assigns) == 0 {
			run()
			return
		}
		s.scoped(func() {
			for _, a := range call.Assigns {
				s.declareOne(a, "x", true)
			}
			run()
		})
	}
}

func (s *shell) traceCommand(args ...string) {
	if !s.trace {
		return
	}
	line := []string{"+"}
	for _, arg := range args {
		if s.dialect != dash && (arg == "" || strings.ContainsAny(arg, " \t\n'\"$*?[|&;<>()")) {
			arg = quote(arg)
		}
		line = append(line, arg)
	}
	_, _ = io.WriteString(s.fds.get(2), strings.Join(line, " ")+"\n") // as fail
}

// command runs an alias, a function, a builtin or a program. The last that a process runs takes its place.
func (s *shell) command(args []string, last bool) {
	if s.flow != onward {
		return
	}
	if alias, ok := s.aliases[args[0]]; ok {
		delete(s.aliases, args[0])
		s.callFunction(args[1:], func() { s.runScript(s.parse(alias + ` "$@"`)) })
		s.aliases[args[0]] = alias
	} else if body := s.functions[args[0]]; body != nil {
		s.callFunction(args[1:], func() { s.foreground(body) })
	} else {
		s.result(s.runCommand(args, last))
	}
}

func (s *shell) callFunction(params []string, body func()) {
	outerParams, outerLoops, wasInFunction := s.params, s.loops, s.inFunction
	size := sizeOf(params)
	s.p.Hold(size)
	s.params, s.loops, s.inFunction = params, 0, true
	s.scoped(body)
	s.params, s.loops, s.inFunction = outerParams, outerLoops, wasInFunction
	s.p.Hold(-size)
	if s.flow == returning {
		s.flow = onward
	}
}

func (s *shell) runCommand(args []string, last bool) (status int) {
	if run := s.builtin(args[0]); run != nil {
		s.p.Work(1)
		return run(s, args[1:])
	}
	return s.runProgram(args, last && len(s.traps) == 0)
}

func (s *shell) find(name string) (file string, err error) {
	return find(s.p, name, s.get("PATH").String())
}

// runProgram runs a program in a child, or in the shell's own process.
func (s *shell) runProgram(args []string, replace bool) (status int) {
	s.publishStreams()
	file, err := s.find(args[0])
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if !SurelyAbsent(s.p, args[0]) {
			return s.p.Lack("the program %s", args[0])
		}
		return s.notFound(args[0])
	case err != nil:
		return s.fail(statusNotRunnable, "%s: %s", args[0], cause(err))
	}
	env := s.environment()
	if _, ok := kernel.Lookup(env, "PWD"); !ok {
		env = append(slices.Clip(env), "PWD="+s.p.Dir, "SHLVL=1")
		s.exports = env
	}
	if sizeOf(args)+sizeOf(env) > maxArguments {
		return s.fail(statusNotRunnable, "%s: Argument list too long", args[0])
	}
	run := func(p *kernel.Proc) int { return s.runFile(p, file) }
	if replace {
		s.p.Env = env
		return s.p.Become(run, args...)
	}
	child := s.p.Fork(run)
	child.Args, child.Env = args, env
	return child.Run()
}

func (s *shell) notFound(name string) (status int) {
	switch {
	case s.dialect != bash:
		return s.fail(statusNotFound, "%s: not found", name)
	case strings.Contains(name, "/"):
		return s.fail(statusNotFound, "%s: No such file or directory", name)
	}
	return s.fail(statusNotFound, "%s: command not found", name)
}
