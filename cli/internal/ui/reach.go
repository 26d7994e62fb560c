package ui

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// A reason is why connections pass or stop: words, and the objects that end the sentence.
type reason struct {
	Text    string      `json:"text"`
	Objects []mirror.ID `json:"objects"`
}

// A verdict is how one pod's connections fare.
type verdict struct {
	passing, stopped int
	// allowed and stops are each without repeats.
	allowed, stops []reason
}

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

type sortedRoute struct {
	netpath.Route
	alike  [][]netpath.Endpoint
	onNode map[string][]netpath.Endpoint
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

// stopsAt notes each fault and policy that drops a connection, and reports whether any does.
func (v *verdict) stopsAt(o netpath.Outcome, prefix string) bool {
	before := v.stopped
	if o.CutOff != nil {
		v.stop(prefix+"a fault cuts off", mirror.ID{Kind: mirror.Node, Name: o.CutOff.Name})
	}
	if !o.Egress.Allowed() {
		v.stop(prefix+"egress is stopped by", idsOf(o.Egress.Isolating...)...)
	}
	if !o.Ingress.Allowed() {
		v.stop(prefix+"ingress is stopped by", idsOf(o.Ingress.Isolating...)...)
	}
	return v.stopped > before
}

func (v *verdict) stop(text string, objects ...mirror.ID) {
	v.stopped, v.stops = v.stopped+1, with(v.stops, reason{text, objects})
}

// with adds a reason, or its objects to one that has the same words.
func with(reasons []reason, r reason) []reason {
	at := slices.IndexFunc(reasons, func(other reason) bool { return other.Text == r.Text })
	if at < 0 {
		return append(reasons, r)
	}
	for _, id := range r.Objects {
		if !slices.Contains(reasons[at].Objects, id) {
			reasons[at].Objects = append(reasons[at].Objects, id)
		}
	}
	return reasons
}

func idsOf(policies ...*networkingv1.NetworkPolicy) (ids []mirror.ID) {
	for _, policy := range policies {
		ids = append(ids, mirror.ID{Kind: mirror.NetworkPolicy, Namespace: policy.Namespace, Name: policy.Name})
	}
	return ids
}

func (d *destination) route(from *corev1.Pod) *sortedRoute {
	if d.routes == nil {
		d.routes = map[string]*sortedRoute{}
		d.readPolicies()
	}
	place := d.placeOf(from)
	if d.routes[place] == nil {
		route := &sortedRoute{Route: d.routeFrom(from), onNode: map[string][]netpath.Endpoint{}}
		alike := map[string][]netpath.Endpoint{}
		for _, endpoint := range route.Endpoints {
			looks := d.looksOf(route.Route, endpoint)
			alike[looks], route.onNode[endpoint.Node] = append(alike[looks], endpoint), append(route.onNode[endpoint.Node], endpoint)
		}
		for _, looks := range slices.Sorted(maps.Keys(alike)) {
			route.alike = append(route.alike, alike[looks])
		}
		d.routes[place] = route
	}
	return d.routes[place]
}

func (d *destination) readPolicies() {
	labels, blocks := map[string]bool{}, map[string]bool{}
	read := func(selector *metav1.LabelSelector) {
		for key := range ptr.Deref(selector, metav1.LabelSelector{}).MatchLabels {
			labels[key] = true
		}
		for _, expression := range ptr.Deref(selector, metav1.LabelSelector{}).MatchExpressions {
			labels[expression.Key] = true
		}
	}
	for _, policy := range slices.Concat(slices.Collect(maps.Values(d.policies))...) {
		read(&policy.Spec.PodSelector)
		for _, rule := range policy.Spec.Egress {
			for _, peer := range rule.To {
				read(peer.PodSelector)
				if peer.IPBlock != nil {
					for _, block := range append([]string{peer.IPBlock.CIDR}, peer.IPBlock.Except...) {
						blocks[block] = true
					}
				}
			}
		}
	}
	d.labels, d.blocks = slices.Sorted(maps.Keys(labels)), slices.Sorted(maps.Keys(blocks))
}

// looksOf returns a text that is the same for endpoints that fare alike from any other node.
func (d *destination) looksOf(route netpath.Route, endpoint netpath.Endpoint) string {
	o := d.world.Get(mirror.ID{Kind: mirror.Pod, Namespace: endpoint.Pod.Namespace, Name: endpoint.Pod.Name})
	pod := mirror.Source[*corev1.Pod](o)
	if pod == nil || pod.Status.PodIP != endpoint.Address.Addr().String() {
		return endpoint.Address.String()
	}
	var looks strings.Builder
	listens := d.listens(listener{endpoint.Pod, endpoint.Address.Port(), route.Protocol, route.Service != nil})
	fmt.Fprint(&looks, pod.Namespace, endpoint.Address.Port(), listens, pod.Spec.HostNetwork, slices.Collect(netpath.DeclaredPorts(pod)))
	if node := d.Node(endpoint.Node); node != nil && netpath.Unreachable(node) {
		fmt.Fprint(&looks, node.Name)
	}
	for _, key := range d.labels {
		if value, ok := pod.Labels[key]; ok {
			fmt.Fprintf(&looks, " %s=%s", key, value)
		}
	}
	for _, block := range d.blocks {
		if _, within, err := netutils.ParseCIDRSloppy(block); err == nil && within.Contains(endpoint.Address.Addr().AsSlice()) {
			fmt.Fprint(&looks, " ", block)
		}
	}
	return looks.String()
}
