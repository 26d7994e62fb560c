// Package panics turns a panic into an error, so that one bad object can't end the process.
package panics

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
)

// Error is a panic that was caught.
type Error struct {
	cause string
	// Stack says where it happened.
	Stack string
}

func (e *Error) Error() string { return "panic: " + e.cause }

// Catch calls f, and returns its error or, if it panics, an *Error.
func Catch(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = &Error{cause: fmt.Sprint(cause), Stack: string(debug.Stack())}
		}
	}()
	return f()
}

// Attr returns an error for a log line, with the stack if it is a panic.
func Attr(err error) slog.Attr {
	if caught, ok := errors.AsType[*Error](err); ok {
		return slog.Group("", "error", err, "stack", caught.Stack)
	}
	return slog.Any("error", err)
}

// Is reports whether an error is, or wraps, a panic.
func Is(err error) bool {
	_, ok := errors.AsType[*Error](err)
	return ok
}
