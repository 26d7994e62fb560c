package network

import (
	"bytes"
	"io"
	"os"
	"time"

	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

const (
	// minRequest is the time of the quickest request, after its hop. A loop of them then earns more CPU from the
	// kernel than it spends, and is cheap to skip. An exec that runs ahead of the clock has minExecRequest, so that it gets further.
	minRequest     = 24 * time.Millisecond
	minExecRequest = 4 * time.Millisecond
	// maxHead bounds the head of a request or a response.
	maxHead = 32 << 10
	// requestSteps is the work of an answer, beside its bytes.
	requestSteps = 60
)

// An exchange is a connection to a server that has no process. It takes one request, whose body it
// ignores, answers, and closes.
type exchange struct {
	kernel *kernel.Kernel
	manner kubeletapi.Manner
	// whose names the other end, for a lack.
	whose func() string
	// ask returns nil for what the server does not speak. It is nil itself if that is everything.
	ask func(p *kernel.Proc, head []byte) (*answer, error)
	// least is the least time that an answer takes.
	least time.Duration
	// datagrams are taken and never answered.
	datagrams bool

	head []byte
	// ended says that there is no more to ask.
	ended   bool
	changed kernel.Cond
	answer  *answer
}

// An answer is a response on its way.
type answer struct {
	io.Reader
	io.Closer
	// takes is what is left of the time until it arrives.
	takes    time.Duration
	invented bool
	// waited, if set, is called once it is due, and says why it does not arrive after all. An exec need
	// not wait, and saved is the time by which it has gone ahead of the clock.
	waited func(saved time.Duration) error
}

func (e *exchange) Write(data []byte) (int, error) {
	e.kernel.Current().Work(1 + len(data)/kernel.BytesPerStep)
	if e.ended || e.datagrams {
		return len(data), nil
	}
	e.head = bytes.TrimLeft(append(e.head, data[:min(len(data), maxHead)]...), "\r\n")
	line, _, whole := bytes.Cut(e.head, []byte("\n"))
	if whole && !bytes.Contains(line, []byte(" HTTP/")) || len(e.head) > maxHead ||
		bytes.Contains(e.head, []byte("\n\n")) || bytes.Contains(e.head, []byte("\n\r\n")) {
		e.CloseWrite()
	}
	return len(data), nil
}

func (e *exchange) CloseWrite() {
	e.ended = true
	e.changed.Wake()
}

func (e *exchange) ReadWithin(into []byte, timeout time.Duration) (int, error) {
	p := e.kernel.Current()
	for !e.ended {
		if !p.Wait(&e.changed, timeout) {
			return 0, os.ErrDeadlineExceeded
		}
	}
	if len(e.head) == 0 {
		return 0, io.EOF
	}
	if err := e.awaitAnswer(p, timeout); err != nil {
		return 0, err
	}
	n, err := e.answer.Read(into)
	p.Work(1 + n/kernel.BytesPerStep)
	return n, err
}

func (e *exchange) awaitAnswer(p *kernel.Proc, timeout time.Duration) (err error) {
	if e.answer == nil && e.ask != nil {
		p.Work(requestSteps)
		e.answer, err = e.ask(p, e.head)
		if e.answer != nil {
			e.answer.takes = max(e.answer.takes, e.least)
		}
	}
	switch a := e.answer; {
	case err != nil:
		return err
	case a == nil:
		return e.unspoken()
	case a.takes > timeout:
		a.takes -= timeout
		p.Delay(timeout)
		return os.ErrDeadlineExceeded
	case a.takes > 0:
		due := p.Now().Add(a.takes)
		p.Delay(a.takes)
		a.takes = 0
		if a.waited != nil {
			return a.waited(max(due.Sub(p.Now()), 0))
		}
	}
	return nil
}

func (e *exchange) unspoken() error { return lackf("what %s says", e.whose()) }

// invented reports whether what it says only stands in for what the server would.
func (e *exchange) invented() bool {
	if e.answer != nil {
		return e.answer.invented
	}
	return e.manner != kubeletapi.HTTP && e.manner != kubeletapi.PlainHTTP && !e.datagrams
}

func (e *exchange) Close() error {
	e.ended = true
	if e.answer != nil && e.answer.Closer != nil {
		return e.answer.Close()
	}
	return nil
}

// standIn returns a lack if an answer that only stands in for the server's is about to go where a script
// may read it. That would wait for ever for words that the real server says.
func (c *client) standIn(with conn, to io.Writer) error {
	if e, ok := with.(*exchange); ok && e.invented() && c.MayReread(to) {
		return e.unspoken()
	}
	return nil
}

// standInStatus is standIn for the status alone. Most scripts wait for the 200 that they get, so
// only one that keeps asking is taken to wait for another.
func (c *client) standInStatus(with conn) error {
	const mostReads = 2
	err := c.standIn(with, c.Stdout)
	if err == nil {
		return nil
	}
	reads := &c.container.Requests().statusReads
	*reads++
	if *reads <= mostReads {
		return nil
	}
	return err
}
