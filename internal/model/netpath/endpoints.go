package netpath

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Endpoint is one endpoint of a Service's port.
type Endpoint struct {
	Address netip.AddrPort
	// Pod is empty for an endpoint that names none.
	Pod        kube.Key
	Node, Zone string
	// Ready takes new connections. Draining is terminating but still serves, and takes them if none is Ready.
	Ready, Draining bool
}

// Endpoints returns those of a Service's port, in the order of their pods' names, which a seed repeats.
func Endpoints(all []*discoveryv1.EndpointSlice, port corev1.ServicePort) (endpoints []Endpoint) {
	for _, slice := range all {
		at := slices.IndexFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool {
			return p.Port != nil && ptr.Deref(p.Name, "") == port.Name && ptr.Deref(p.Protocol, corev1.ProtocolTCP) == port.Protocol
		})
		if at < 0 || slice.AddressType == discoveryv1.AddressTypeFQDN {
			continue
		}
		for _, e := range slice.Endpoints {
			if len(e.Addresses) == 0 {
				continue
			}
			endpoint := Endpoint{
				Address: netip.AddrPortFrom(parse(e.Addresses[0]), uint16(*slice.Ports[at].Port)),
				Node:    ptr.Deref(e.NodeName, ""), Zone: ptr.Deref(e.Zone, ""), Ready: ptr.Deref(e.Conditions.Ready, true),
				Draining: ptr.Deref(e.Conditions.Serving, true) && ptr.Deref(e.Conditions.Terminating, false),
			}
			if ref := e.TargetRef; ref != nil && ref.Kind == kube.Pods.Name {
				endpoint.Pod = kube.Key{Namespace: cmp.Or(ref.Namespace, slice.Namespace), Name: ref.Name}
			}
			endpoints = append(endpoints, endpoint)
		}
	}
	slices.SortFunc(endpoints, func(a, b Endpoint) int {
		return cmp.Or(strings.Compare(a.Pod.Name, b.Pod.Name), a.Address.Compare(b.Address))
	})
	return slices.Compact(endpoints)
}

// toEndpoints fills in the endpoints that the proxy of a node would choose from.
func (r Route) toEndpoints(c Cluster, node string, local bool) Route {
	all := Endpoints(c.Slices(r.Service), r.Port)
	onNode := func(e Endpoint) bool { return e.Node == node }
	chosen := usable(all)
	switch {
	case len(chosen) == 0:
		r.Stop = NoEndpoint
	case local:
		chosen = usable(keep(all, onNode))
		if len(chosen) == 0 {
			r.Stop = NoLocalEndpoint
		}
	case r.Service.Spec.TrafficDistribution != nil:
		if *r.Service.Spec.TrafficDistribution == corev1.ServiceTrafficDistributionPreferSameNode {
			chosen = prefer(chosen, onNode)
		}
		if n := c.Node(node); n != nil && n.Labels[corev1.LabelTopologyZone] != "" {
			chosen = prefer(chosen, func(e Endpoint) bool { return e.Zone == n.Labels[corev1.LabelTopologyZone] })
		}
	}
	r.Endpoints = chosen
	return r
}

func usable(endpoints []Endpoint) []Endpoint {
	if ready := keep(endpoints, func(e Endpoint) bool { return e.Ready }); len(ready) > 0 {
		return ready
	}
	return keep(endpoints, func(e Endpoint) bool { return e.Draining })
}

func prefer(endpoints []Endpoint, such func(Endpoint) bool) []Endpoint {
	if preferred := keep(endpoints, such); len(preferred) > 0 {
		return preferred
	}
	return endpoints
}

func keep(endpoints []Endpoint, such func(Endpoint) bool) []Endpoint {
	return slices.DeleteFunc(slices.Clone(endpoints), func(e Endpoint) bool { return !such(e) })
}
