package endpoints

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// group is the endpoints that may share a slice.
type group struct {
	addressType discoveryv1.AddressType
	ports       []discoveryv1.EndpointPort
	unplaced    map[string]discoveryv1.Endpoint
	slices      []*discoveryv1.EndpointSlice
}

type groups map[string]*group

func (g groups) of(addressType discoveryv1.AddressType, ports []corev1.EndpointPort) *group {
	key := string(addressType) + portsKey(ports)
	if g[key] == nil {
		g[key] = &group{addressType: addressType, unplaced: map[string]discoveryv1.Endpoint{}}
		for _, port := range ports {
			g[key].ports = append(g[key].ports, discoveryv1.EndpointPort{Name: &port.Name, Port: &port.Port, Protocol: &port.Protocol, AppProtocol: port.AppProtocol})
		}
	}
	return g[key]
}

func (g groups) add(ports []corev1.EndpointPort, endpoint discoveryv1.Endpoint) {
	addressType := discoveryv1.AddressTypeIPv4
	if strings.Contains(endpoint.Addresses[0], ":") {
		addressType = discoveryv1.AddressTypeIPv6
	}
	g.of(addressType, ports).unplaced[identity(endpoint)] = endpoint
}

// matching returns the group that an existing slice serves, or nil.
func (g groups) matching(slice *discoveryv1.EndpointSlice) *group {
	var ports []corev1.EndpointPort
	for _, port := range slice.Ports {
		ports = append(ports, corev1.EndpointPort{Name: ptr.Deref(port.Name, ""), Port: ptr.Deref(port.Port, 0), Protocol: ptr.Deref(port.Protocol, "")})
	}
	return g[string(slice.AddressType)+portsKey(ports)]
}

// identity tells endpoints apart. Pods on a node's network share their address.
func identity(endpoint discoveryv1.Endpoint) string {
	id := strings.Join(endpoint.Addresses, ",")
	if endpoint.TargetRef != nil {
		id = endpoint.TargetRef.Name + " " + id
	}
	return id
}

// pack deals the wanted endpoints out to slices. An endpoint stays in the slice that it is in, so
// that a change to one pod is one write. It returns the slices to create or update, and those to delete.
func pack(existing []*discoveryv1.EndpointSlice, meta metav1.ObjectMeta, wanted groups, capacity int) (write, remove []*discoveryv1.EndpointSlice) {
	stored := map[string]*discoveryv1.EndpointSlice{}
	var spare []*discoveryv1.EndpointSlice
	for _, slice := range existing {
		g := wanted.matching(slice)
		if len(wanted) == 0 || !equality.Semantic.DeepEqual(slice.OwnerReferences, meta.OwnerReferences) {
			remove = append(remove, slice)
			continue
		}
		stored[slice.Name] = slice
		draft := &discoveryv1.EndpointSlice{ObjectMeta: slice.ObjectMeta, AddressType: slice.AddressType}
		if g != nil {
			draft.Endpoints = g.take(slice.Endpoints)
		}
		if len(draft.Endpoints) > 0 {
			g.slices = append(g.slices, draft)
		} else {
			spare = append(spare, draft)
		}
	}

	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		g := wanted[key]
		unplaced := slices.Sorted(maps.Keys(g.unplaced))
		for i := 0; len(unplaced) > 0 || len(g.slices) == 0; i++ {
			if i == len(g.slices) {
				slice := &discoveryv1.EndpointSlice{ObjectMeta: meta, AddressType: g.addressType}
				if j := slices.IndexFunc(spare, func(s *discoveryv1.EndpointSlice) bool { return s.AddressType == g.addressType }); j >= 0 {
					slice = spare[j]
					spare = slices.Delete(spare, j, j+1)
				}
				g.slices = append(g.slices, slice)
			}
			slice := g.slices[i]
			for len(unplaced) > 0 && len(slice.Endpoints) < capacity {
				slice.Endpoints = append(slice.Endpoints, g.unplaced[unplaced[0]])
				unplaced = unplaced[1:]
			}
		}
		for _, slice := range g.slices {
			slice.Labels, slice.Ports = meta.Labels, g.ports
			if was := stored[slice.Name]; was == nil || !maps.Equal(was.Labels, slice.Labels) ||
				!equality.Semantic.DeepEqual(was.Ports, slice.Ports) || !equality.Semantic.DeepEqual(was.Endpoints, slice.Endpoints) {
				write = append(write, slice)
			}
		}
	}
	return write, append(remove, spare...)
}

// take returns the wanted state of those endpoints that are still wanted, and counts them as placed.
func (g *group) take(endpoints []discoveryv1.Endpoint) (kept []discoveryv1.Endpoint) {
	for _, old := range endpoints {
		id := identity(old)
		if endpoint, ok := g.unplaced[id]; ok {
			kept = append(kept, endpoint)
			delete(g.unplaced, id)
		}
	}
	return kept
}
