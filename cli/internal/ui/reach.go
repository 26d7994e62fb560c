package ui

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// A destination judges the connections of any pod to one port of a Service or a pod.
//
// There may be thousands of endpoints, and of clients. So of the endpoints that no policy can tell apart it
// tries one, but each of those on the client's own node, to which other rules apply.
type destination struct {
	*network
	// routeFrom is where the address leads, which is the same for all clients that have the same place.
	routeFrom func(*corev1.Pod) netpath.Route
	placeOf   func(*corev1.Pod) string
	// byName says that a client must first ask DNS.
	byName bool
	// listens is false for a port that is known to be closed.
	listens func(listener) bool

	routes map[string]*sortedRoute
	// labels and blocks are all that any policy looks at in a pod.
	labels, blocks []string
}

func (d *destination) toPod(pod *corev1.Pod, address netip.AddrPort, protocol corev1.Protocol) {
	route := netpath.Route{Protocol: protocol, Endpoints: []netpath.Endpoint{{Address: address, Pod: kube.KeyOf(pod), Node: pod.Spec.NodeName}}}
	d.routeFrom, d.placeOf = func(*corev1.Pod) netpath.Route { return route }, func(*corev1.Pod) string { return "" }
}

func (d *destination) toService(service *corev1.Service, port netpath.Port) {
	d.byName = true
	d.routeFrom = func(from *corev1.Pod) netpath.Route {
		if address, err := netip.ParseAddr(service.Spec.ClusterIP); err == nil {
			return netpath.RouteTo(d, from, netip.AddrPortFrom(address, uint16(port.Number)), port.Protocol)
		}
		return netpath.Direct(d, service, port)
	}
	d.placeOf = func(from *corev1.Pod) string {
		distribution, node := ptr.Deref(service.Spec.TrafficDistribution, ""), d.Node(from.Spec.NodeName)
		switch {
		case distribution == corev1.ServiceTrafficDistributionPreferSameNode, ptr.Deref(service.Spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal:
			return from.Spec.NodeName
		case distribution != "" && node != nil:
			return node.Labels[corev1.LabelTopologyZone]
		}
		return ""
	}
}

func (d *destination) judge(from *corev1.Pod) (v verdict) {
	route, node := d.route(from), from.Spec.NodeName
	switch stop := route.Stop; {
	case len(route.Endpoints) > 0:
	case stop == netpath.NoEndpoint:
		v.stop("it has no ready endpoint for this port")
	case stop == netpath.NoLocalEndpoint:
		v.stop("its internalTrafficPolicy is Local, and it has no ready endpoint on their node")
	case stop == netpath.NoSuchPort:
		v.stop("it has no such port")
	}
	for _, endpoint := range route.onNode[node] {
		// That a pod can reach itself says nothing.
		if endpoint.Pod != kube.KeyOf(from) {
			d.try(&v, route, from, endpoint)
		}
	}
	for _, alike := range route.alike {
		if at := slices.IndexFunc(alike, func(e netpath.Endpoint) bool { return e.Node != node }); at >= 0 {
			d.try(&v, route, from, alike[at])
		}
	}
	if d.byName && v.passing > 0 {
		d.lookUp(&v, from)
	}
	return v
}

func (d *destination) try(v *verdict, route *sortedRoute, from *corev1.Pod, endpoint netpath.Endpoint) {
	o := route.Reach(d, from, endpoint)
	switch {
	case v.stopsAt(o, ""):
	case o.Result == netpath.Outside:
		v.stop("it leads out of the cluster, which is not simulated")
	case o.Result == netpath.Dropped, o.Result == netpath.Refused:
		v.stop("no pod has an endpoint's address")
	case o.Result == netpath.Arrives && !d.listens(listener{o.Pods[0], o.To.Port(), route.Protocol, o.Targeted}):
		v.stop(fmt.Sprintf("no policy is in the way, but nothing listens on port %d", o.To.Port()))
	default:
		v.passing++
		for i, policy := range [...]*networkingv1.NetworkPolicy{o.Egress.AllowedBy, o.Ingress.AllowedBy} {
			if policy != nil {
				v.allowed = with(v.allowed, reason{[...]string{"egress", "ingress"}[i] + " is allowed by", idsOf(policy)})
			}
		}
	}
}

func (d *destination) lookUp(v *verdict, from *corev1.Pod) {
	if netpath.ResolverOf(from) != netpath.DNS {
		v.stop("only by address: their dnsPolicy does not ask cluster DNS")
		return
	}
	v.stopsAt(netpath.Walk(d, from, netpath.Attempt{To: netpath.DNS, Protocol: corev1.ProtocolUDP}), "only by address: for DNS, ")
}
