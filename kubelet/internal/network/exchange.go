package network

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

const (
	// minRequest is the time of a request that costs its server nothing. It keeps a loop of them cheap to skip.
	minRequest = 9 * time.Millisecond
	// maxHead bounds the head of a request or a response.
	maxHead = 32 << 10
	// requestSteps is the work of an answer, beside its bytes.
	requestSteps = 60
)

// An exchange is a connection to a server that has no process. It takes one request, whose body it
// ignores, answers, and closes.
type exchange struct {
	client *client
	to     netip.AddrPort
	source netip.Addr
	// listener has no container at a port of the cluster's own, which only accepts connections.
	listener listener
	// datagrams are taken and never answered.
	datagrams bool

	head    []byte
	changed kernel.Cond
	// ended says that there is no more to ask. Then either failure or response is set, unless nothing was asked.
	ended    bool
	failure  error
	response *response
	out      io.Reader
	// owed is what is left of the time that the response takes.
	owed time.Duration
}

func (e *exchange) process() *kernel.Proc { return e.client.Kernel().Current() }

func (e *exchange) Write(data []byte) (int, error) {
	e.process().Work(1 + len(data)/kernel.BytesPerStep)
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

// CloseWrite has the server answer what it has been sent.
func (e *exchange) CloseWrite() {
	if e.ended {
		return
	}
	e.ended = true
	e.changed.Wake()
	if len(e.head) == 0 {
		return
	}
	request, err := http.ReadRequest(bufio.NewReader(io.MultiReader(bytes.NewReader(e.head), bytes.NewReader([]byte("\r\n\r\n")))))
	l := e.listener
	if l.container == nil || l.serve != nil && !l.serve.SpeaksHTTP() || l.serve == nil && err != nil {
		e.failure = e.unspoken()
		return
	}
	now := e.client.Kernel().Now()
	e.response = l.respond(request, now)
	e.out, e.owed = e.response.reader(), max(l.count(request, e.response, e.source, now), minRequest)
}

func (e *exchange) unspoken() error {
	if c := e.listener.container; c != nil {
		return lackf("what container %s of pod %s says on port %d", c.Spec().Name, c.Pod().Name, e.to.Port())
	}
	return lackf("what the cluster itself says at %s", e.to)
}

// invented reports whether the answer only stands in for the server's.
func (e *exchange) invented() bool {
	if e.response != nil {
		return e.response.invented
	}
	return e.listener.serve == nil || !e.listener.serve.SpeaksHTTP()
}

func (e *exchange) ReadWithin(into []byte, timeout time.Duration) (int, error) {
	p := e.process()
	for !e.ended {
		if !p.Wait(&e.changed, timeout) {
			return 0, os.ErrDeadlineExceeded
		}
	}
	switch {
	case e.failure != nil:
		return 0, e.failure
	case e.response == nil:
		return 0, io.EOF
	case e.owed > timeout:
		e.owed -= timeout
		p.Delay(timeout)
		return 0, os.ErrDeadlineExceeded
	case e.owed > 0:
		p.Delay(e.owed)
		e.owed = 0
		p.Work(requestSteps)
		if !e.serverRuns() {
			e.failure = syscall.ECONNRESET
			return 0, e.failure
		}
	}
	n, err := e.out.Read(into)
	p.Work(1 + n/kernel.BytesPerStep)
	return n, err
}

func (e *exchange) serverRuns() bool {
	server := e.listener.container
	return slices.ContainsFunc(e.client.network.running(kube.KeyOf(server.Pod())), func(c Container) bool { return c.Requests() == server.Requests() })
}

func (e *exchange) Close() error {
	e.ended = true
	if e.response != nil {
		e.response.close()
	}
	return nil
}

// standIn returns a lack if a script is about to read an answer that only stands in for the server's.
// It would wait for ever for words that the real server says.
func (c *client) standIn(with conn) error {
	if e, ok := with.(*exchange); ok && !e.datagrams && e.invented() && c.Examined() {
		return e.unspoken()
	}
	return nil
}
