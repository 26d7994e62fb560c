package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"
)

// The limits on one script, or on one line of an interactive shell. The time is the wall's.
const (
	maxTime    = 10 * time.Second
	maxOutput  = 16 << 20
	maxWritten = 64 << 20
	// maxMoved bounds memory: it counts every byte that is read, piped or passed as an argument.
	maxMoved = 128 << 20
	// maxExpanded bounds the memory that expanding words takes.
	maxExpanded  = 128 << 20
	maxLine      = 1 << 20
	maxVariables = 256 << 10
	maxScript    = 64 << 10
	maxFrames    = 2000
	maxShells    = 8
	// entryCost is what a new file or folder counts as, callCost a command, and wordCost an argument.
	entryCost = 4 << 10
	callCost  = 256
	wordCost  = 32
)

var errLimit = errors.New("stopped")

// A meter counts bytes toward a limit.
type meter struct {
	used, limit int
	what        string
}

type limits struct {
	output, written, moved, expanded meter
	// stop ends the script that is running, and stopped then says why.
	stop    context.CancelCauseFunc
	stopped func() error
}

// runLimited runs statements with fresh limits.
func (s *session) runLimited(ctx context.Context, runner *interp.Runner, statements ...*syntax.Stmt) (err error) {
	limit := cmp.Or(s.TimeLimit, maxTime)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w: the limit on time is %s", errLimit, limit))
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	s.limits = limits{
		output: meter{limit: maxOutput, what: "output"}, written: meter{limit: maxWritten, what: "bytes written"},
		moved:    meter{limit: maxMoved, what: "work, counted in bytes handled,"},
		expanded: meter{limit: maxExpanded, what: "memory for expansions, which 1 MiB of words fills,"},
		stop:     stop, stopped: func() error { return context.Cause(ctx) },
	}
	defer s.line.Store(nil)
	for _, statement := range statements {
		err = runner.Run(ctx, statement)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if runner.Exited() {
			break
		}
	}
	return err
}

// spend counts bytes, and stops the script if they are too many. It fails once the script is stopped.
func (l *limits) spend(m *meter, bytes int) error {
	if err := l.stopped(); err != nil {
		return err
	}
	m.used += bytes
	if m.used > m.limit {
		return l.exceed("%s is %d MiB", m.what, m.limit>>20)
	}
	return nil
}

func overLimit(format string, args ...any) error {
	return fmt.Errorf("%w: the limit on "+format, append([]any{errLimit}, args...)...)
}

func (l *limits) exceed(format string, args ...any) error {
	err := overLimit(format, args...)
	l.stop(err)
	return err
}

// builtins are those of the interpreter that neither look at the host nor run unchecked text.
var builtins = strings.Fields(": [ break cd continue echo exec exit false getopts printf read return set shift test true unset")

var wideField = regexp.MustCompile(`%[^a-zA-Z%]*[0-9]{3}`)

// checkCall sees every command before it runs.
func (s *session) checkCall(ctx context.Context, args []string) ([]string, error) {
	size, variables := callCost, sizeOf(interp.HandlerCtx(ctx).Env)
	for _, arg := range args {
		size += len(arg) + 1
	}
	s.line.Store(nil)
	if args[0] == "read" {
		s.line.Store(&line{stop: s.stop})
	}
	if args[0] == "printf" && len(args) > 1 {
		if wideField.MatchString(args[1]) {
			return nil, s.exceed("a printf field's width is 99")
		}
		size += (len(args[1]) + 100) * len(args) // the format is repeated for the arguments
	}
	var frame [1]uintptr
	switch {
	case variables > maxVariables+s.inherited || args[0] != "echo" && args[0] != "printf" && size > maxVariables:
		return nil, s.exceed("variables and arguments is %d KiB", maxVariables>>10)
	case runtime.Callers(maxFrames, frame[:]) > 0:
		return nil, s.exceed("nested calls is reached")
	case interp.IsBuiltin(args[0]) && !slices.Contains(builtins, args[0]):
		args = append([]string{"/bin/" + args[0]}, args[1:]...) // which is ours, or is not found
	}
	return args, s.spend(&s.moved, size+wordCost*len(args))
}
