package network

import (
	"net/netip"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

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

// A listener is what a connection to a port of a pod arrives at.
type listener struct {
	container Container
	// serve is nil for an opaque container, and for a script that accepts connections itself.
	serve *miniplanev1.Serve
	// binding is set for such a script.
	binding *binding
}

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

// An arrival is a connection, or a probe, at a pod.
type arrival struct {
	pod  kube.Key
	port netpath.Port
	// loopback is from within the pod, targeted is by way of a Service, and probe is by the kubelet.
	loopback, targeted, probe bool
}

// listenerFor returns who takes an arrival, if anyone does.
func (n *Network) listenerFor(a arrival) (listener, bool) {
	containers := n.running(a.pod)
	if l, ok := n.knownListener(containers, a); ok {
		return l, true
	}
	opaque := slices.DeleteFunc(slices.Clone(containers), func(c Container) bool { return !c.Opaque() })
	for _, c := range opaque {
		if declares(c.Spec(), a.port) {
			return listener{container: c}, true
		}
	}
	if len(opaque) == 0 || !a.targeted && !n.expected(opaque[0].Pod(), a.port) {
		return listener{}, false
	}
	return listener{container: opaque[0]}, true
}

// knownListener is listenerFor without the guesses about opaque containers.
func (n *Network) knownListener(containers []Container, a arrival) (listener, bool) {
	for _, c := range containers {
		serves := c.Serves()
		for i := range serves {
			if a.port == tcp(serves[i].Port) {
				return listener{container: c, serve: &serves[i]}, true
			}
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, b := range n.bound[a.pod] {
		switch {
		case b.port != a.port, b.loopback && !a.loopback, !b.closed.IsZero() && !a.probe:
		case b.serve != nil:
			return listener{container: b.container, serve: b.serve}, true
		default:
			return listener{container: b.container, binding: b}, true
		}
	}
	return listener{}, false
}

func tcp(port int32) netpath.Port { return netpath.Port{Number: port, Protocol: corev1.ProtocolTCP} }

func declares(c *corev1.Container, port netpath.Port) bool {
	return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool {
		return p.ContainerPort == port.Number && p.Protocol == port.Protocol
	})
}

// expected reports whether a Service targets a port of a pod, or one of its probes asks that port.
func (n *Network) expected(pod *corev1.Pod, port netpath.Port) bool {
	for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for _, probe := range [...]*corev1.Probe{c.StartupProbe, c.ReadinessProbe, c.LivenessProbe} {
			if probe != nil && tcp(probedPort(&c, &probe.ProbeHandler)) == port {
				return true
			}
		}
	}
	return slices.ContainsFunc(n.cluster.services(pod.Namespace), func(s *corev1.Service) bool {
		return len(s.Spec.Selector) > 0 && labels.ValidatedSetSelector(s.Spec.Selector).Matches(labels.Set(pod.Labels)) &&
			slices.ContainsFunc(s.Spec.Ports, func(p corev1.ServicePort) bool {
				return p.TargetPort == intstr.FromInt32(port.Number) && p.Protocol == port.Protocol
			})
	})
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
