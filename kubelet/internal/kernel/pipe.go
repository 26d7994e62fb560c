package kernel

import (
	"bytes"
	"context"
	"io"
	"os"
	"syscall"
	"time"
)

const pipeBytes = 64 << 10

// Pipe is a bounded buffer between processes, which may be of different pods.
type Pipe struct {
	kernel                  *Kernel
	buffer                  bytes.Buffer
	readClosed, writeClosed bool
	// ending has one read find the end, and copying says that Drain has taken what it has yet to write.
	ending, copying bool
	changed         Cond
	// Socket has a write that nobody will read fail, and not end the process.
	Socket bool
	// TTY says that one of its ends is a terminal.
	TTY bool
}

// Terminal returns TTY.
func (p *Pipe) Terminal() bool { return p.TTY }

// NewPipe returns an empty pipe. Any goroutine may call it.
func (k *Kernel) NewPipe() *Pipe { return &Pipe{kernel: k} }

// Current returns the process that is running.
func (k *Kernel) Current() *Proc { return k.current.top }

// Read blocks the process until there is something to read.
func (p *Pipe) Read(into []byte) (int, error) {
	p.kernel.Current().waitUntil(&p.changed, Forever, p.readable)
	return p.ReadWithin(into, Forever)
}

// WaitingReader is a stream whose reads may wait.
type WaitingReader interface {
	ReadWithin(into []byte, timeout time.Duration) (int, error)
}

// ReadWithin is Read that fails with os.ErrDeadlineExceeded after a time, and with syscall.EINTR at a signal that is caught.
func (p *Pipe) ReadWithin(into []byte, timeout time.Duration) (int, error) {
	reader := p.kernel.Current()
	switch {
	case !reader.waitUntil(&p.changed, timeout, func() bool { return p.readable() || reader.Signalled() }):
		return 0, os.ErrDeadlineExceeded
	case !p.readable():
		return 0, syscall.EINTR
	}
	n, err := p.buffer.Read(into)
	p.ending = p.ending && n > 0
	p.changed.Wake()
	reader.workOn(n)
	return n, err
}

func (p *Pipe) readable() bool {
	return p.buffer.Len() > 0 || p.writeClosed || p.readClosed || p.ending
}

// Write blocks the process while the pipe is full.
func (p *Pipe) Write(data []byte) (written int, err error) {
	writer := p.kernel.Current()
	for written < len(data) {
		writer.waitUntil(&p.changed, Forever, func() bool { return p.buffer.Len() < pipeBytes || p.readClosed })
		if p.readClosed || p.writeClosed {
			if !p.Socket {
				writer.Signal(SIGPIPE)
			}
			return written, syscall.EPIPE
		}
		n := min(len(data)-written, pipeBytes-p.buffer.Len())
		p.put(data[written : written+n])
		written += n
		writer.workOn(n)
	}
	return written, nil
}

func (p *Pipe) put(data []byte) {
	p.buffer.Write(data)
	p.changed.Wake()
}

// Offer adds what fits without blocking, and returns how much that was.
func (p *Pipe) Offer(data []byte) (taken int) {
	if p.readClosed || p.writeClosed {
		return 0
	}
	taken = max(min(len(data), pipeBytes-p.buffer.Len()), 0)
	p.put(data[:taken])
	return taken
}

// CloseWrite ends the input once what is there has been read.
func (p *Pipe) CloseWrite() {
	p.writeClosed = true
	p.changed.Wake()
}

// EndOnce is CloseWrite for one reader, as a terminal's ^D is.
func (p *Pipe) EndOnce() {
	p.ending = true
	p.changed.Wake()
}

// CloseRead drops what is there, and fails further writes.
func (p *Pipe) CloseRead() {
	p.readClosed, p.copying, p.buffer = true, false, bytes.Buffer{}
	p.changed.Wake()
}

// Feed copies a real stream into the pipe, until either ends. It is for a goroutine that is no process.
func (p *Pipe) Feed(ctx context.Context, from io.Reader) {
	chunk := make([]byte, pipeBytes/2)
	for {
		n, err := from.Read(chunk)
		rest := chunk[:n]
		open := p.await(ctx, func() bool {
			rest = rest[p.Offer(rest):]
			return len(rest) == 0 || p.readClosed || p.writeClosed
		})
		if err != nil || !open || len(rest) > 0 {
			return
		}
	}
}

// Drain copies the pipe to a real stream, until either ends. It is for a goroutine that is no process.
func (p *Pipe) Drain(ctx context.Context, to io.Writer) {
	defer p.kernel.Do(p.CloseRead)
	chunk := make([]byte, pipeBytes)
	for {
		n := 0
		p.await(ctx, func() bool {
			n, _ = p.buffer.Read(chunk)
			if p.copying || n > 0 {
				p.copying = n > 0
				p.changed.Wake()
			}
			return n > 0 || p.readable()
		})
		if n == 0 {
			return
		}
		if _, err := to.Write(chunk[:n]); err != nil {
			return
		}
	}
}

// await tries something after each change to the pipe, until that is done or ctx ends.
func (p *Pipe) await(ctx context.Context, try func() (done bool)) (done bool) {
	for {
		var changed <-chan struct{}
		p.kernel.Do(func() {
			done = try()
			changed = p.changed.next()
		})
		if done {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (p *Proc) workOn(bytes int) { p.Work(1 + bytes/BytesPerStep) }
