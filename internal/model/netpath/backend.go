package netpath

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// A backend is whoever has an endpoint's address.
type backend struct {
	address netip.AddrPort
	pods    []*corev1.Pod
	node    string
	// result holds if no policy or fault stands in the way.
	result Result
}

func backendOf(c Cluster, e Endpoint, protocol corev1.Protocol) backend {
	to := e.Address
	if to == DNS {
		return backend{address: to, pods: []*corev1.Pod{dnsPod()}, result: Answered}
	}
	if to == NodeDNS {
		return backend{address: to, result: Answered}
	}
	b := backend{address: to, result: Arrives}
	for _, pod := range c.PodsAt(to.Addr()) {
		b.node = pod.Spec.NodeName
		own := parse(pod.Status.PodIP) == to.Addr()
		if own && kube.KeyOf(pod) == e.Pod && protocol != ICMP {
			b.pods = []*corev1.Pod{pod}
			return b
		}
		if inner, ok := behindHostPort(pod, to.Port(), protocol); ok && (!own || pod.Spec.HostNetwork) {
			b.address, b.pods = inner, []*corev1.Pod{pod}
			return b
		}
		if own {
			b.pods = append(b.pods, pod)
		}
	}
	node := c.NodeAt(to.Addr())
	if node != nil {
		b.node = node.Name
	}
	known := node != nil || len(b.pods) > 0 || to.Addr() == APIServer.Addr() || to.Addr() == DNS.Addr()
	switch {
	case protocol == ICMP && (known || len(c.ServicesAt(to.Addr().String())) > 0):
		b.result = Answered
	case !known && inCluster(to.Addr()):
		b.result = Dropped
	case !known:
		b.result = Outside
	case protocol == corev1.ProtocolTCP && (to == APIServer || node != nil && systemPort(c, int32(to.Port()))):
		b.result = System
	case len(b.pods) == 0:
		b.result = Refused
	}
	return b
}

func behindHostPort(pod *corev1.Pod, hostPort uint16, protocol corev1.Protocol) (netip.AddrPort, bool) {
	for port := range DeclaredPorts(pod) {
		if port.HostPort != 0 && port.HostPort == int32(hostPort) && port.Protocol == protocol {
			return netip.AddrPortFrom(parse(pod.Status.PodIP), uint16(port.ContainerPort)), true
		}
	}
	return netip.AddrPort{}, false
}

// systemPort reports whether a node's kubelet or its kube-proxy would listen on a port.
func systemPort(c Cluster, port int32) bool {
	const kubelet, proxyHealth = 10250, 10256
	return port == kubelet || port == proxyHealth ||
		slices.ContainsFunc(c.ServicesAt(nodePortKey(port)), func(s *corev1.Service) bool { return s.Spec.HealthCheckNodePort == port })
}
