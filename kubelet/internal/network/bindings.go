package network

import (
	"net/netip"
	"slices"
	"syscall"
	"time"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

const (
	// linger is for how long probes find a port open that a script has closed. A loop around `nc -l` closes
	// it for a moment after each client, which a probe that is asked at each change would always catch.
	linger = 2 * time.Second
	// maxPending is how many connections may wait for a script to accept them.
	maxPending = 16
)

// A binding is a port that a script has opened.
type binding struct {
	container Container
	port      netpath.Port
	// loopback keeps out all but the pod itself.
	loopback bool
	// serve is set if the script has started a web server.
	serve *miniplanev1.Serve
	// closed is under the network's lock, and the rest under the kernel's.
	closed  time.Time
	pending []*pipeConn
	arrived kernel.Cond
}

// bind opens a port for a script, until unbind.
func (c *client) bind(address netip.Addr, port netpath.Port, serve *miniplanev1.Serve) (*binding, error) {
	n, pod := c.network, c.Box.Pod
	if _, taken := n.knownListener(n.running(pod), arrival{pod: pod, port: port, loopback: true}); taken {
		return nil, syscall.EADDRINUSE
	}
	b := &binding{container: c.container, port: port, loopback: address.IsLoopback(), serve: serve}
	n.mu.Lock()
	// Only the latest of a pod's closed ports linger, so that a loop over all ports holds no memory.
	bound := slices.DeleteFunc(n.bound[pod], func(old *binding) bool {
		return !old.closed.IsZero() && (old.port == port || len(n.bound[pod]) > maxPending)
	})
	n.bound[pod] = append(bound, b)
	n.mu.Unlock()
	n.changed(pod, 0)
	return b, nil
}

func (c *client) unbind(b *binding) {
	n := c.network
	for _, waiting := range b.pending {
		waiting.Close()
	}
	b.pending = nil
	n.mu.Lock()
	defer n.mu.Unlock()
	if b.closed.IsZero() {
		b.closed = n.kernel.Now()
		n.changed(c.Box.Pod, 0)
	}
}

// expireBindings forgets a pod's closed ports that have lingered, and returns the time until the next has.
// A web server's does not linger.
func (n *Network) expireBindings(pod kube.Key) (again time.Duration) {
	now := n.now()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.bound[pod] = slices.DeleteFunc(n.bound[pod], func(b *binding) bool {
		if b.closed.IsZero() {
			return false
		}
		left := b.closed.Add(linger).Sub(now)
		if left <= 0 || b.serve != nil {
			return true
		}
		again = clock.Sooner(again, left)
		return false
	})
	if len(n.bound[pod]) == 0 {
		delete(n.bound, pod)
	}
	return again
}

// enqueue returns the client's end of a connection that waits for the script, or nil if too many do.
func (b *binding) enqueue(k *kernel.Kernel, source netip.Addr) *pipeConn {
	if len(b.pending) >= maxPending {
		return nil
	}
	near, far := newPipeConns(k)
	far.peer = source
	b.pending = append(b.pending, far)
	b.arrived.Wake()
	return near
}

// accept waits for a connection, and returns nil if none comes in time.
func (c *client) accept(b *binding, timeout time.Duration) *pipeConn {
	for len(b.pending) == 0 {
		if !c.Wait(&b.arrived, timeout) {
			return nil
		}
	}
	first := b.pending[0]
	b.pending = b.pending[1:]
	return first
}
