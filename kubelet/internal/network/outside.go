package network

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"syscall"

	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// maxCallResponse bounds a response to a pod of another kubelet, which is sent whole.
const maxCallResponse = 8 << 20

// Call answers a pod of another kubelet, or says who listens. It is for any goroutine.
func (n *Network) Call(pod kube.Key, call kubeletapi.Call) kubeletapi.Answer {
	l, ok := n.listenerFor(arrival{pod: pod, port: netpath.Port{Number: call.Port, Protocol: call.Protocol}, targeted: call.Targeted})
	if !ok {
		return n.closed(pod, call)
	}
	result := kubeletapi.Answer{Manner: l.manner(), Container: l.container.Spec().Name}
	if result.Manner == kubeletapi.Opaque {
		if stated := n.statedPorts(pod, call.Protocol); !slices.Contains(stated, call.Port) {
			result.Open = stated
		}
	}
	if len(call.Head) == 0 || l.binding != nil {
		return result
	}
	if a := l.answer(call.Head, call.Source, n.now()); a != nil {
		defer a.Close()
		response, err := io.ReadAll(io.LimitReader(a, maxCallResponse))
		if err == nil && len(response) < maxCallResponse {
			result.Response, result.Takes, result.Invented = response, a.takes, a.invented
		}
	}
	return result
}

// closed says what a pod listens on in place of a port.
func (n *Network) closed(pod kube.Key, call kubeletapi.Call) (a kubeletapi.Answer) {
	for _, s := range n.sockets(pod) {
		switch {
		case s.loopback:
			a.Loopback = a.Loopback || s.Number == call.Port && s.Protocol == call.Protocol
		case s.Protocol == call.Protocol:
			a.Open = append(a.Open, s.Number)
		case s.Number == call.Port:
			a.OtherProtocol = s.Protocol
		}
	}
	return a
}

// Serve joins a real stream to a TCP port of a pod, until either end closes or ctx ends, for which the
// caller closes the stream. The source is the pod's own loopback unless it is set. Answers come at once, so
// that a paused clock does not hold them up. It is for a goroutine that is no process.
func (n *Network) Serve(ctx context.Context, pod kube.Key, port int32, source netip.Addr, stream io.ReadWriter) error {
	if !source.IsValid() {
		source = localhost
	}
	l, ok := n.listenerFor(arrival{pod: pod, port: tcp(port), loopback: source == localhost})
	switch {
	case !ok:
		return syscall.ECONNREFUSED
	case l.binding != nil:
		return n.serveScript(ctx, l.binding, source, stream)
	}
	limited := &io.LimitedReader{R: stream}
	for in := bufio.NewReader(limited); ; {
		limited.N = maxHead
		if _, err := in.Peek(1); err != nil {
			return nil // the client has gone
		}
		request, err := readRequest(in)
		// The container may have been restarted since the last request.
		l, ok = n.listenerFor(arrival{pod: pod, port: tcp(port), loopback: source == localhost})
		if !ok || l.binding != nil {
			return nil
		}
		if l.manner() == kubeletapi.Mute {
			return fmt.Errorf("container %s is simulated, and only accepts connections on port %d", l.container.Spec().Name, port)
		}
		if err != nil && l.serve == nil {
			return fmt.Errorf("container %s is simulated, and speaks nothing but HTTP", l.container.Spec().Name)
		}
		if request != nil {
			limited.N = maxCallResponse
			_, err = io.Copy(io.Discard, request.Body)
			request.Close = request.Close || err != nil
		}
		now := n.now()
		r := l.respond(request, source, now)
		l.container.Requests().serve(now, l.cost(), 0)
		_, err = io.Copy(stream, r.reader())
		r.close()
		if err != nil || r.last {
			return nil
		}
	}
}

// readRequest does not wait for the end of a line that begins as no method does.
func readRequest(in *bufio.Reader) (*http.Request, error) {
	if first, err := in.Peek(1); err != nil || first[0] < 'A' || first[0] > 'Z' {
		return nil, errors.Join(errNotHTTP, err)
	}
	return http.ReadRequest(in)
}

func (n *Network) serveScript(ctx context.Context, b *binding, source netip.Addr, stream io.ReadWriter) error {
	var near *pipeConn
	n.kernel.Do(func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if b.closed.IsZero() {
			near = b.enqueue(n.kernel, source)
		}
	})
	if near == nil {
		return syscall.ECONNREFUSED
	}
	// The script may stop sending first, and is still owed what the client has to say.
	fed := make(chan struct{})
	go func() {
		defer close(fed)
		near.out.Feed(ctx, stream)
		n.kernel.Do(near.CloseWrite)
	}()
	near.in.Drain(ctx, stream)
	if half, ok := stream.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		<-fed
	}
	return nil
}
