//go:build !linux

package envtest

import (
	"errors"
	"os"

	"golang.org/x/term"
)

// parentsStderr opens the terminal, which is as near to the parent's standard error as this system lets us come.
func parentsStderr() (*os.File, error) {
	if term.IsTerminal(int(os.Stderr.Fd())) {
		return nil, errors.New("it is our own")
	}
	return os.OpenFile("/dev/tty", os.O_WRONLY, 0)
}
