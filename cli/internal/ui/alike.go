package ui

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
	"github.com/miniplane/miniplane/internal/model/netpath"
)

// A sortedRoute has its endpoints in groups that no policy can tell apart, and by node.
type sortedRoute struct {
	netpath.Route
	alike  [][]netpath.Endpoint
	onNode map[string][]netpath.Endpoint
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
