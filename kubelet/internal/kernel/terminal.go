package kernel

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"

	"golang.org/x/term"
)

const (
	keyInterrupt = 3
	keyEnd       = 4
	// dropLine is what has package term forget the line: ^E and ^U.
	dropLine = "\x05\x15"
	// typeAhead is how many keys wait while no process reads.
	typeAhead = 4096
)

// A terminal lets its user edit a line before processes read it, and turns ^C and ^D into what they mean.
// What is typed ahead shows when a process asks for it, after its prompt. It works outside the kernel.
type terminal struct {
	*term.Terminal
	ctx           context.Context
	job           *Job
	input, output *Pipe
	keys          chan byte
	// inLine says that a line has begun.
	inLine atomic.Bool
}

func newTerminal(ctx context.Context, screen io.Writer, job *Job, input, output *Pipe) *terminal {
	const widest = 1 << 16 // lines are left to wrap as the real terminal has them
	t := &terminal{ctx: ctx, job: job, input: input, output: output, keys: make(chan byte, typeAhead)}
	t.Terminal = term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{readerFunc(t.nextKey), cmp.Or(screen, io.Discard)}, "")
	_ = t.SetSize(widest, 24) // it writes nothing to an empty screen
	return t
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(into []byte) (int, error) { return f(into) }

// feed passes on the lines that are typed, until the keyboard or the terminal's context ends.
func (t *terminal) feed(keyboard io.Reader) {
	go t.listen(keyboard)
	for {
		line, err := t.ReadLine()
		if err != nil && !errors.Is(err, term.ErrPasteIndicator) {
			return
		}
		t.input.Feed(t.ctx, strings.NewReader(line+"\n"))
	}
}

// listen queues the keys, but for a ^C outside a line, which acts at once.
func (t *terminal) listen(keyboard io.Reader) {
	defer close(t.keys)
	for chunk := make([]byte, 256); ; {
		n, err := keyboard.Read(chunk)
		for _, key := range chunk[:n] {
			keys := []byte{key}
			switch {
			case key != keyInterrupt:
			case t.inLine.Load():
				keys = []byte(dropLine + string(key))
			default:
				t.interrupt()
				keys = []byte(dropLine)
			}
			for _, key := range keys {
				select {
				case t.keys <- key:
				case <-t.ctx.Done():
					return
				}
			}
		}
		if err != nil {
			return
		}
	}
}

func (t *terminal) interrupt() {
	_, _ = t.Write([]byte("^C\n")) // the next read will find out
	t.input.kernel.Do(func() { t.job.Interrupt(SIGINT) })
}

// nextKey passes on one byte at a time, so that a line has been fed before the key after it is looked at.
func (t *terminal) nextKey(into []byte) (int, error) {
	var key byte
	open := false
	select {
	case key, open = <-t.keys:
	case <-t.ctx.Done():
	}
	if key == keyInterrupt {
		t.interrupt()
		return 0, nil
	}
	if !open || !t.inLine.Load() && !t.awaitReader() {
		return 0, io.EOF
	}
	if key == keyEnd {
		if !t.inLine.Load() {
			t.input.kernel.Do(t.input.EndOnce)
		}
		return 0, nil
	}
	into[0] = key
	t.inLine.Store(key != '\r' && key != '\n' && key != dropLine[1])
	return 1, nil
}

// awaitReader waits until a process wants input, and all that has been printed shows.
func (t *terminal) awaitReader() bool {
	return t.input.await(t.ctx, func() bool { return !t.input.readable() && len(t.input.changed.waiters) > 0 }) &&
		(t.output == nil || t.output.await(t.ctx, func() bool { return t.output.buffer.Len() == 0 && !t.output.copying }))
}
