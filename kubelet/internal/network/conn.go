package network

import (
	"errors"
	"io"
	"net/netip"
	"time"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// A conn is a process's end of a connection.
type conn interface {
	io.WriteCloser
	// ReadWithin fails with os.ErrDeadlineExceeded after a time.
	ReadWithin(into []byte, timeout time.Duration) (int, error)
	CloseWrite()
}

// A pipeConn has a process, or a real stream, at its other end.
type pipeConn struct {
	in, out *kernel.Pipe
	peer    netip.Addr
}

func newPipeConns(k *kernel.Kernel) (near, far *pipeConn) {
	up, down := k.NewPipe(), k.NewPipe()
	up.Socket, down.Socket = true, true
	return &pipeConn{in: down, out: up}, &pipeConn{in: up, out: down}
}

func (c *pipeConn) ReadWithin(into []byte, timeout time.Duration) (int, error) {
	return c.in.ReadWithin(into, timeout)
}

func (c *pipeConn) Write(data []byte) (int, error) { return c.out.Write(data) }

func (c *pipeConn) CloseWrite() { c.out.CloseWrite() }

func (c *pipeConn) Close() error {
	c.out.CloseWrite()
	c.in.CloseRead()
	return nil
}

// A reader reads a connection, and asks before each read how long that may take.
type reader struct {
	conn    conn
	timeout func() time.Duration
}

func (r reader) Read(into []byte) (int, error) { return r.conn.ReadWithin(into, r.timeout()) }

func within(d time.Duration) func() time.Duration { return func() time.Duration { return d } }

// A writeError is a failure to pass on what was read.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

// pour is io.Copy with a small buffer, that tells a failed write from a failed read.
func pour(to io.Writer, from io.Reader) (copied int64, _ error) {
	chunk := make([]byte, 4<<10)
	for {
		n, err := from.Read(chunk)
		if n > 0 {
			if _, err := to.Write(chunk[:n]); err != nil {
				return copied, writeError{err}
			}
		}
		copied += int64(n)
		if errors.Is(err, io.EOF) {
			return copied, nil
		} else if err != nil {
			return copied, err
		}
	}
}
