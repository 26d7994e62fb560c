package netpath

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
)

// Stop is why a route leads nowhere.
type Stop int

// The stops.
const (
	_ Stop = iota
	// NoSuchPort is at an address that a Service or a node has, but not with that port.
	NoSuchPort
	// NoEndpoint is at a Service that has none for the port, or none that is ready.
	NoEndpoint
	// NoLocalEndpoint is at a Service whose traffic policy is Local, and whose endpoints are on other nodes.
	NoLocalEndpoint
	// SourceRange is at a load balancer that does not admit the client.
	SourceRange
)

// Result returns what the client sees.
func (s Stop) Result() Result {
	if s == NoLocalEndpoint || s == SourceRange {
		return Dropped
	}
	return Refused
}

// Route is where an address leads, before policies and faults have their say.
type Route struct {
	Protocol corev1.Protocol
	// Service and Port are set if the address is a Service's, and Node too if it is a node port.
	Service *corev1.Service
	Port    corev1.ServicePort
	Node    string
	// Endpoints are the candidates: a Service's, or else the address itself. Without any, Stop says why.
	Endpoints []Endpoint
	Stop      Stop

	masquerade netip.Addr
}

// Affinity returns for how long a client stays with its endpoint after a connection.
func (r Route) Affinity() time.Duration {
	if r.Service == nil || r.Service.Spec.SessionAffinity != corev1.ServiceAffinityClientIP {
		return 0
	}
	seconds := corev1.DefaultClientIPServiceAffinitySeconds
	if config := r.Service.Spec.SessionAffinityConfig; config != nil && config.ClientIP != nil {
		seconds = ptr.Deref(config.ClientIP.TimeoutSeconds, seconds)
	}
	return time.Duration(seconds) * time.Second
}

// Direct returns the route to the endpoints of a headless Service, whose addresses the client has from DNS.
// No proxy is on the way, so the client's port is the one that they are asked on.
func Direct(c Cluster, service *corev1.Service, port Port) Route {
	r := Route{Protocol: port.Protocol, Stop: NoEndpoint}
	for _, slice := range c.Slices(service) {
		anyPort := *slice
		anyPort.Ports = []discoveryv1.EndpointPort{{Port: &port.Number}}
		all := Endpoints([]*discoveryv1.EndpointSlice{&anyPort}, corev1.ServicePort{Protocol: corev1.ProtocolTCP})
		r.Endpoints = append(r.Endpoints, keep(all, func(e Endpoint) bool { return e.Ready })...)
	}
	return r
}

// RouteTo returns where an address leads for a client.
func RouteTo(c Cluster, from *corev1.Pod, to netip.AddrPort, protocol corev1.Protocol) Route {
	r := Route{Protocol: protocol}
	if to == DNS {
		r.Endpoints = []Endpoint{{Address: to}}
		return r
	}
	services := c.ServicesAt(to.Addr().String())
	for _, service := range services {
		if r.usePort(service, func(port corev1.ServicePort) bool { return port.Port == int32(to.Port()) }) {
			return r.throughAddress(c, from, to.Addr())
		}
	}
	node := c.NodeAt(to.Addr())
	switch {
	case node != nil:
		return r.throughNode(c, node, to)
	case len(services) > 0 && protocol != ICMP && inCluster(to.Addr()):
		r.Service, r.Stop = services[0], NoSuchPort
	default:
		r.Endpoints = []Endpoint{{Address: to}}
	}
	return r
}

func (r *Route) usePort(service *corev1.Service, wanted func(corev1.ServicePort) bool) bool {
	for _, port := range service.Spec.Ports {
		if port.Protocol == r.Protocol && wanted(port) {
			r.Service, r.Port = service, port
			return true
		}
	}
	return false
}

// throughAddress goes on from a Service's cluster IP, external IP or load balancer. From within the cluster,
// externalTrafficPolicy does not bear on the last two.
func (r Route) throughAddress(c Cluster, from *corev1.Pod, address netip.Addr) Route {
	spec, text := &r.Service.Spec, address.String()
	if slices.Contains(balancerAddresses(r.Service), text) && !admits(r.Service, parse(from.Status.PodIP)) {
		r.Stop = SourceRange
		return r
	}
	internal := text == spec.ClusterIP || slices.Contains(spec.ClusterIPs, text)
	local := internal && ptr.Deref(spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal
	return r.toEndpoints(c, from.Spec.NodeName, local)
}

func admits(service *corev1.Service, client netip.Addr) bool {
	ranges := strings.Join(service.Spec.LoadBalancerSourceRanges, ",")
	if ranges == "" {
		ranges = service.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]
	}
	listed := strings.Fields(strings.ReplaceAll(ranges, ",", " "))
	return len(listed) == 0 || within(client, listed...)
}

func (r Route) throughNode(c Cluster, node *corev1.Node, to netip.AddrPort) Route {
	number := int32(to.Port())
	for _, service := range c.ServicesAt(nodePortKey(number)) {
		if !r.usePort(service, func(port corev1.ServicePort) bool { return port.NodePort == number }) {
			continue
		}
		r.Node = node.Name
		local := service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
		if !local {
			r.masquerade = to.Addr()
		}
		return r.toEndpoints(c, node.Name, local)
	}
	r.Endpoints = []Endpoint{{Address: to}}
	return r
}
