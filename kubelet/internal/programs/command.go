package programs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"syscall"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// A command is a program that is running.
type command struct {
	*kernel.Proc
	name string
	// gnu says that it has GNU's messages and layouts, and not busybox's.
	gnu      bool
	options  []option
	operands []string
	status   int
	// failure is the status of an error: 1, or 2 where 1 means "no".
	failure int
	// stopped says that it can't go on. It then reads and prints nothing more.
	stopped bool
}

// pick chooses between busybox's way and GNU's.
func pick[T any](c *command, busybox, gnu T) T {
	if c.gnu {
		return gnu
	}
	return busybox
}

// Write writes to the standard output. A failure is reported once, and stops the command.
func (c *command) Write(data []byte) (int, error) {
	if c.stopped {
		return 0, syscall.EPIPE
	}
	n, err := c.Stdout.Write(data)
	if err != nil {
		c.fatalf("write error: %s", reason(err))
	}
	return n, err
}

func (c *command) print(text string) {
	if text != "" {
		_, _ = c.Write([]byte(text)) // it reports its own failure
	}
}

func (c *command) println(text string) { c.print(text + "\n") }

func (c *command) printf(format string, args ...any) { c.print(fmt.Sprintf(format, args...)) }

// warnf prints a message that does not fail the command.
func (c *command) warnf(format string, args ...any) {
	if !c.stopped {
		fmt.Fprintf(c.Stderr, "%s: %s\n", c.name, fmt.Sprintf(format, args...))
	}
}

// failf reports an error, after which the command goes on with its next operand.
func (c *command) failf(format string, args ...any) {
	if !c.stopped {
		c.warnf(format, args...)
		c.status = c.failure
	}
}

func (c *command) fatalf(format string, args ...any) {
	c.failf(format, args...)
	c.stopped = true
}

// lack stops the command at something that the real one can do.
func (c *command) lack(format string, args ...any) {
	if !c.stopped {
		c.status, c.stopped = c.Lack(format, args...), true
	}
}

// exit sets the status, unless the command was stopped with another.
func (c *command) exit(status int) {
	if !c.stopped {
		c.status = status
	}
}

// failOn reports an error about a file, if there is one, and reports whether there was.
func (c *command) failOn(name string, err error) bool {
	if err != nil {
		c.failf("%s: %s", name, reason(err))
	}
	return err != nil
}

// cannot is failOn that says what was tried.
func (c *command) cannot(action, name string, err error) bool {
	if err != nil {
		c.failf("%s %s '%s': %s", pick(c, "can't", "cannot"), action, name, reason(err))
	}
	return err != nil
}

// needs checks the number of operands. A negative most is no limit.
func (c *command) needs(least, most int) bool {
	if len(c.operands) < least {
		c.fatalf("missing operand")
	} else if most >= 0 && len(c.operands) > most {
		c.fatalf("extra operand '%s'", c.operands[most])
	}
	return !c.stopped
}

// reason returns what strerror would.
func reason(err error) string {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	text := err.Error()
	return strings.ToUpper(text[:1]) + text[1:]
}

func missing(err error) bool { return errors.Is(err, fs.ErrNotExist) }

// inputs returns the operands, or else "-" for the standard input.
func inputs(operands []string) []string {
	if len(operands) == 0 {
		return []string{"-"}
	}
	return operands
}

// child returns a process for a command, that writes where this one does.
func (c *command) child(args []string, input io.Reader) *kernel.Proc {
	child := c.Command(args...)
	if input != nil {
		child.Stdin = input
	}
	return child
}
