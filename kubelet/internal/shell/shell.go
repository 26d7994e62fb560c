// Package shell is what `exec` opens: a shell, built in, that sees one container's files and
// nothing of the host. It runs no program, and its limits stop a script that runs away.
//
// The language is bash's, less what cannot be bounded: background jobs, arrays, process
// substitution, eval, source and trap. The stages of a pipeline run one after another.
package shell

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/term"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"
)

// Container is what a shell can see.
type Container struct {
	// Domain is empty unless the pod has a subdomain.
	Hostname, Domain string
	// Env holds NAME=VALUE, of which the last for a name counts.
	Env []string
	// Dir is the working directory.
	Dir   string
	Files *Files
	// TimeLimit replaces the usual limit on a script's wall time.
	TimeLimit time.Duration
	// Search is the DNS search path, Nameserver the address to show, and Resolve asks the cluster's DNS.
	Search     []string
	Nameserver string
	Resolve    func(context.Context, *dns.Msg) (*dns.Msg, error)
}

// Streams connects a shell to its user. In may be nil.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
	// TTY says that In and Out are a raw terminal.
	TTY bool
}

// A session is one exec. Its scripts run on the caller's goroutine.
type session struct {
	Container
	limits
	// input is the user's, and terminal is set if they type it.
	input    *bufio.Reader
	terminal *term.Terminal
	pipes    map[string]*bytes.Buffer
	depth    int
	// line is set while `read` runs.
	line atomic.Pointer[line]
	// inherited is the size of the container's own variables.
	inherited int
}

// Run runs a command, which as a rule is "sh" with or without a script, and returns its exit code.
func Run(ctx context.Context, c Container, command []string, streams Streams) (code uint8) {
	s := &session{Container: c, pipes: map[string]*bytes.Buffer{}, inherited: len(strings.Join(c.Env, ""))}
	if streams.In == nil {
		streams.In = strings.NewReader("")
	}
	if streams.TTY {
		s.terminal = term.NewTerminal(struct {
			io.Reader
			io.Writer
		}{streams.In, streams.Out}, "")
		streams.In, streams.Out, streams.Err = &terminalReader{terminal: s.terminal}, s.terminal, s.terminal
	}
	s.input = bufio.NewReader(streams.In)
	defer func() {
		// The interpreter panics on some scripts, and the whole cluster may share this process.
		if failure := recover(); failure != nil {
			fmt.Fprintf(streams.Err, "sh: this shell cannot run that: %v\n", failure)
			code = 2
		}
	}()

	out, errOut := s.counted(streams.Out, &s.output), s.counted(streams.Err, &s.output)
	if isShell(command[0]) && scriptless(command[1:]) {
		runner, err := s.newRunner(c.Env, c.Dir, nil, nil, out, errOut)
		if err != nil {
			return exitCode(err, streams.Err)
		}
		return s.interact(ctx, runner, streams.Err)
	}
	in, err := s.asFile(io.NopCloser(io.LimitReader(s.input, maxMoved+1)))
	if err != nil {
		return exitCode(err, streams.Err)
	}
	defer in.Close()
	runner, err := s.newRunner(c.Env, c.Dir, nil, in, out, errOut)
	if err == nil {
		err = s.runLimited(ctx, runner, call(command...))
	}
	return exitCode(err, streams.Err)
}

func isShell(name string) bool { return commandName(name) == "sh" || commandName(name) == "bash" }

func scriptless(args []string) bool {
	return len(args) == 0 || len(args) == 1 && (args[0] == "-i" || args[0] == "-l" || args[0] == "-s" || args[0] == "-")
}

// exitCode reports an error that is more than an exit status.
func exitCode(err error, errOut io.Writer) uint8 {
	var status interp.ExitStatus
	if err == nil || errors.As(err, &status) {
		return uint8(status)
	}
	fmt.Fprintf(errOut, "sh: %v\n", err)
	if errors.Is(err, errLimit) {
		return 137
	}
	return 2
}

// interact runs each command as soon as the user's lines complete it.
func (s *session) interact(ctx context.Context, runner *interp.Runner, errOut io.Writer) (code uint8) {
	for pending := ""; ctx.Err() == nil; {
		prompt := runner.Dir + " # "
		if pending != "" {
			prompt = "> "
		}
		line, ended := s.readLine(prompt)
		pending += line
		script, err := parse(pending)
		if !ended && (syntax.IsIncomplete(err) || err == nil && strings.HasSuffix(pending, "\\\n")) {
			continue
		}
		pending = ""
		if err == nil && len(script.Stmts) > 0 {
			err = s.runLimited(ctx, runner, script.Stmts...)
		} else if err == nil && !ended {
			continue
		} else if err == nil {
			break
		}
		var status interp.ExitStatus
		broken := err != nil && !errors.As(err, &status)
		code = exitCode(err, errOut)
		if ended || broken && s.terminal == nil || !broken && runner.Exited() {
			break
		}
	}
	return code
}

// readLine returns the user's next line, or enough of it to be refused.
func (s *session) readLine(prompt string) (_ string, ended bool) {
	if s.terminal != nil {
		s.terminal.SetPrompt(prompt)
		defer s.terminal.SetPrompt("")
	}
	var line []byte
	for {
		part, err := s.input.ReadSlice('\n')
		line = append(line, part...)
		if !errors.Is(err, bufio.ErrBufferFull) || len(line) > maxScript {
			return string(line), err != nil
		}
	}
}

// terminalReader reads a terminal line by line.
type terminalReader struct {
	terminal *term.Terminal
	rest     string
}

func (t *terminalReader) Read(p []byte) (int, error) {
	if t.rest == "" {
		line, err := t.terminal.ReadLine()
		if err != nil && !errors.Is(err, term.ErrPasteIndicator) {
			return 0, err
		}
		t.rest = line + "\n"
	}
	n := copy(p, t.rest)
	t.rest = t.rest[n:]
	return n, nil
}

// newRunner returns an interpreter whose every way to the host leads to the session instead.
func (s *session) newRunner(env []string, dir string, params []string, in io.Reader, out, errOut io.Writer) (*interp.Runner, error) {
	environ := &environ{Environ: expand.ListEnviron(env...), starting: true}
	runner, err := interp.New(
		interp.Env(environ), interp.Dir("/"), interp.StdIO(in, out, errOut), interp.Params(params...),
		interp.CallHandler(s.checkCall),
		interp.ExecHandlers(func(interp.ExecHandlerFunc) interp.ExecHandlerFunc { return s.exec }),
		interp.OpenHandler(s.redirect),
		interp.StatHandler(func(_ context.Context, name string, _ bool) (os.FileInfo, error) { return s.Files.stat(name) }),
		interp.ReadDirHandler2(func(_ context.Context, name string) ([]os.DirEntry, error) {
			if err := s.spend(&s.moved, entryCost); err != nil {
				return nil, err
			}
			entries, err := s.Files.readDir(name)
			if over := s.spend(&s.expanded, len(entries)*(callCost+len(name))); over != nil {
				return nil, over
			}
			return entries, err
		}),
		interp.AccessHandler(func(_ context.Context, name string, _ interp.AccessMode) error {
			_, err := s.Files.stat(name)
			return err
		}),
	)
	if err != nil {
		return nil, err
	}
	runner.Dir = dir
	runner.Reset()
	environ.starting = false
	return runner, nil
}

// environ answers the questions for which the interpreter would otherwise turn to the host.
type environ struct {
	expand.Environ
	starting bool
}

func (e *environ) Get(name string) expand.Variable {
	text := func(value string) expand.Variable { return expand.Variable{Set: true, Kind: expand.String, Str: value} }
	if user, ok := strings.CutPrefix(name, "HOME "); ok {
		return text("~" + user)
	}
	switch v := e.Environ.Get(name); {
	case name == "TMPDIR" && e.starting:
		// The interpreter opens some names in this folder itself. Nothing can be below a device.
		return text(os.DevNull + "/tmp")
	case v.IsSet():
		return v
	case name == "HOME":
		return text("/")
	case name == "UID" || name == "EUID" || name == "GID":
		return text("0")
	}
	return expand.Variable{}
}
