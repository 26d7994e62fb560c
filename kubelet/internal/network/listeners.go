package network

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// A listener is what a connection to a port of a pod arrives at.
type listener struct {
	container Container
	// serve is nil for an opaque container, and for a script that accepts connections itself.
	serve *miniplanev1.Serve
	// binding is set for such a script.
	binding *binding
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
		if slices.Contains(declaredPorts(c.Spec()), a.port) {
			return listener{container: c}, true
		}
	}
	if len(opaque) == 0 || !a.targeted && !slices.Contains(n.expectedPorts(opaque[0].Pod()), a.port) {
		return listener{}, false
	}
	return listener{container: opaque[0]}, true
}

// knownListener is listenerFor without the guesses about opaque containers.
func (n *Network) knownListener(containers []Container, a arrival) (listener, bool) {
	for _, c := range containers {
		serves := c.Serves()
		for i := range serves {
			if a.port == tcp(serves[i].Port) && (a.loopback || !behaviour.OnLoopback(c.Spec(), a.port.Number)) {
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

// An openPort is one on which a pod listens.
type openPort struct {
	netpath.Port
	loopback bool
}

// sockets returns the ports that listenerFor finds open, in order.
func (n *Network) sockets(pod kube.Key) (open []openPort) {
	for _, c := range n.running(pod) {
		for _, serve := range c.Serves() {
			open = append(open, openPort{tcp(serve.Port), behaviour.OnLoopback(c.Spec(), serve.Port)})
		}
		if c.Opaque() {
			for _, port := range slices.Concat(declaredPorts(c.Spec()), n.expectedPorts(c.Pod())) {
				open = append(open, openPort{Port: port})
			}
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, b := range n.bound[pod] {
		if b.closed.IsZero() {
			open = append(open, openPort{b.port, b.loopback})
		}
	}
	slices.SortFunc(open, func(a, b openPort) int {
		return cmp.Or(cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.Number, b.Number))
	})
	return slices.Compact(open)
}

// statedPorts returns those of a protocol that a pod's containers declare, or are known to serve.
func (n *Network) statedPorts(pod kube.Key, protocol corev1.Protocol) (numbers []int32) {
	for _, c := range n.running(pod) {
		ports := declaredPorts(c.Spec())
		for _, serve := range c.Serves() {
			ports = append(ports, tcp(serve.Port))
		}
		for _, port := range ports {
			if port.Protocol == protocol {
				numbers = append(numbers, port.Number)
			}
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

func tcp(port int32) netpath.Port { return netpath.Port{Number: port, Protocol: corev1.ProtocolTCP} }

func declaredPorts(c *corev1.Container) (ports []netpath.Port) {
	for _, p := range c.Ports {
		ports = append(ports, netpath.Port{Number: p.ContainerPort, Protocol: p.Protocol})
	}
	return ports
}

// expectedPorts returns those of a pod that its probes ask, or that a Service targets by number.
func (n *Network) expectedPorts(pod *corev1.Pod) (ports []netpath.Port) {
	for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for _, probe := range [...]*corev1.Probe{c.StartupProbe, c.ReadinessProbe, c.LivenessProbe} {
			if probe != nil {
				ports = append(ports, tcp(probedPort(&c, &probe.ProbeHandler)))
			}
		}
	}
	for _, s := range n.cluster.services(pod.Namespace) {
		if len(s.Spec.Selector) > 0 && labels.ValidatedSetSelector(s.Spec.Selector).Matches(labels.Set(pod.Labels)) {
			for _, p := range s.Spec.Ports {
				ports = append(ports, netpath.Port{Number: p.TargetPort.IntVal, Protocol: p.Protocol})
			}
		}
	}
	return slices.DeleteFunc(ports, func(p netpath.Port) bool { return p.Number == 0 })
}
