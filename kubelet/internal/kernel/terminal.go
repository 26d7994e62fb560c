package kernel

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	"golang.org/x/term"
)

const (
	keyInterrupt = 3
	keyEnd       = 4
	// dropLine is what has package term forget the line: ^E and ^U.
	dropLine = "\x05\x15"
)

// A terminal lets its user edit a line before processes read it, and turns ^C and ^D into what they mean.
// It works outside the kernel.
type terminal struct {
	*term.Terminal
	keys  io.Reader
	job   *Job
	input *Pipe
	// typed is what has been read and not passed on, and inLine says that the line has begun.
	typed  []byte
	inLine bool
}

func newTerminal(streams Streams, job *Job, input *Pipe) *terminal {
	const widest = 1 << 16 // lines are left to wrap as the real terminal has them
	t := &terminal{keys: streams.In, job: job, input: input}
	t.Terminal = term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{readerFunc(t.readKey), cmp.Or(streams.Out, io.Discard)}, "")
	_ = t.SetSize(widest, 24) // it writes nothing to an empty screen
	return t
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(into []byte) (int, error) { return f(into) }

func (t *terminal) feed(ctx context.Context) {
	for ctx.Err() == nil {
		line, err := t.ReadLine()
		if err != nil && !errors.Is(err, term.ErrPasteIndicator) {
			return
		}
		t.input.Feed(ctx, strings.NewReader(line+"\n"))
	}
}

// readKey passes on one byte at a time, so that a line has been fed before the key after it is looked at.
func (t *terminal) readKey(into []byte) (int, error) {
	for len(t.typed) == 0 {
		chunk := make([]byte, 256)
		n, err := t.keys.Read(chunk)
		if n == 0 && err != nil {
			return 0, err
		}
		t.typed = chunk[:n]
	}
	key, wasInLine := t.typed[0], t.inLine
	t.typed, t.inLine = t.typed[1:], key != '\r' && key != '\n' && key != keyInterrupt
	switch {
	case key == keyInterrupt:
		_, _ = t.Write([]byte("^C\n")) // the next read will find out
		t.input.kernel.Do(func() { t.job.Interrupt(SIGINT) })
		return copy(into, dropLine), nil
	case key == keyEnd:
		t.inLine = wasInLine
		if !wasInLine {
			t.input.kernel.Do(t.input.EndOnce)
		}
		return 0, nil
	}
	into[0] = key
	return 1, nil
}
