package validate

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"
)

// plainAddress reports whether an address is beyond all complaint. Most are, and a Service may have thousands.
func plainAddress(text string) bool {
	address, err := netip.ParseAddr(text)
	return err == nil && address.Is4() && address.IsGlobalUnicast()
}

func (r *report) endpointAddress(at *field.Path, text string) {
	if r.passes(func() { r.ip(at, text) }) {
		r.reachable(at, text)
	}
}

// eachAddress visits the addresses of an Endpoints. Their paths are made only on demand.
func eachAddress(endpoints *corev1.Endpoints, visit func(address *corev1.EndpointAddress, at func(string) *field.Path)) {
	for i, subset := range endpoints.Subsets {
		list := func(name string, addresses []corev1.EndpointAddress) {
			for j := range addresses {
				visit(&addresses[j], func(part string) *field.Path {
					return field.NewPath("subsets").Index(i).Child(name).Index(j).Child(part)
				})
			}
		}
		list("addresses", subset.Addresses)
		list("notReadyAddresses", subset.NotReadyAddresses)
	}
}

// Endpoints checks an Endpoints.
func Endpoints(endpoints *corev1.Endpoints) field.ErrorList {
	var r report
	eachAddress(endpoints, func(address *corev1.EndpointAddress, at func(string) *field.Path) {
		if !plainAddress(address.IP) {
			r.ip(at("ip"), address.IP)
			r.reachable(at("ip"), address.IP)
		}
		if address.Hostname != "" {
			r.may(at("hostname"), address.Hostname, dnsLabel)
		}
		if address.NodeName != nil && dnsName(*address.NodeName) != nil {
			r.ifSet(at("nodeName"), address.NodeName, dnsName)
		}
	})
	for i, subset := range endpoints.Subsets {
		at := field.NewPath("subsets").Index(i)
		if len(subset.Addresses)+len(subset.NotReadyAddresses) == 0 {
			r.required(at, "must specify `addresses` or `notReadyAddresses`")
		}
		for j, port := range subset.Ports {
			at := at.Child("ports").Index(j)
			r.portName(at.Child("name"), port.Name, len(subset.Ports))
			r.port(at.Child("port"), port.Port)
			r.protocol(at.Child("protocol"), port.Protocol)
			r.ifSet(at.Child("appProtocol"), port.AppProtocol, validation.IsQualifiedName)
		}
	}
	return r.errs
}

// EndpointsWarnings points out addresses in an odd form.
func EndpointsWarnings(endpoints *corev1.Endpoints) []string {
	var w warnings
	eachAddress(endpoints, func(address *corev1.EndpointAddress, at func(string) *field.Path) {
		if !plainAddress(address.IP) {
			w.ip(at("ip"), address.IP)
		}
	})
	return w
}

var endpointsPath = field.NewPath("endpoints")

// EndpointSlice checks an EndpointSlice.
func EndpointSlice(slice *discoveryv1.EndpointSlice) field.ErrorList {
	var r report
	needOneOf(&r, field.NewPath("addressType"), slice.AddressType, discoveryv1.AddressTypeFQDN, discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6)
	if !r.tooMany(endpointsPath, len(slice.Endpoints), 1000) {
		for i := range slice.Endpoints {
			r.endpoint(endpointsPath.Index(i), &slice.Endpoints[i], slice.AddressType)
		}
	}
	if r.tooMany(field.NewPath("ports"), len(slice.Ports), 20000) {
		return r.errs
	}
	names := seen[string]{}
	for i, port := range slice.Ports {
		at := field.NewPath("ports").Index(i)
		r.may(at.Child("name"), *port.Name, dnsLabel)
		unique(&r, at.Child("name"), names, *port.Name)
		r.protocol(at.Child("protocol"), *port.Protocol)
		r.ifSet(at.Child("appProtocol"), port.AppProtocol, validation.IsQualifiedName)
	}
	return r.errs
}

func (r *report) endpoint(at *field.Path, endpoint *discoveryv1.Endpoint, kind discoveryv1.AddressType) {
	if len(endpoint.Addresses) == 0 {
		r.required(at.Child("addresses"), "must contain at least 1 address")
	}
	r.tooMany(at.Child("addresses"), len(endpoint.Addresses), 100)
	for i, address := range endpoint.Addresses {
		if kind != discoveryv1.AddressTypeIPv4 || !plainAddress(address) {
			r.sliceAddress(at.Child("addresses"), i, address, kind)
		}
	}
	r.ifSet(at.Child("nodeName"), endpoint.NodeName, dnsName)
	r.ifSet(at.Child("hostname"), endpoint.Hostname, dnsLabel)
	if endpoint.Hints == nil {
		return
	}
	hints := func(at *field.Path, count int, name func(int) string, format func(string) []string) {
		if r.tooMany(at, count, 8) {
			return
		}
		names := seen[string]{}
		for i := range count {
			unique(r, at.Index(i).Child("name"), names, name(i))
			r.each(at.Index(i).Child("name"), name(i), format(name(i)))
		}
	}
	zones, nodes := endpoint.Hints.ForZones, endpoint.Hints.ForNodes
	hints(at.Child("hints", "forZones"), len(zones), func(i int) string { return zones[i].Name }, validation.IsValidLabelValue)
	hints(at.Child("hints", "forNodes"), len(nodes), func(i int) string { return nodes[i].Name }, dnsName)
}

func (r *report) sliceAddress(list *field.Path, i int, address string, kind discoveryv1.AddressType) {
	switch at := list.Index(i); kind {
	case discoveryv1.AddressTypeFQDN:
		r.add(validation.IsFullyQualifiedDomainName(at, address)...)
	case discoveryv1.AddressTypeIPv4:
		if r.passes(func() { r.ip(at, address) }) {
			r.each(list, address, complain(!netutils.IsIPv4String(address), "must be an IPv4 address"))
			r.reachable(at, address)
		}
	case discoveryv1.AddressTypeIPv6:
		if r.passes(func() { r.add(validation.IsValidIP(at, address)...) }) {
			r.each(list, address, complain(!netutils.IsIPv6String(address), "must be an IPv6 address"))
			r.reachable(at, address)
		}
	}
}

// EndpointSliceUpdate keeps the kind of address.
func EndpointSliceUpdate(slice, old *discoveryv1.EndpointSlice) field.ErrorList {
	return check(func(r *report) { immutable(r, field.NewPath("addressType"), slice.AddressType, old.AddressType) })
}

// EndpointSliceWarnings points out names for addresses, and addresses in an odd form. old is nil in a create.
func EndpointSliceWarnings(slice, old *discoveryv1.EndpointSlice) []string {
	if slice.AddressType == discoveryv1.AddressTypeFQDN {
		return complain(old == nil, "spec.addressType: FQDN endpoints are deprecated")
	}
	var w warnings
	for i := range slice.Endpoints {
		for j, address := range slice.Endpoints[i].Addresses {
			if !plainAddress(address) {
				w.ip(endpointsPath.Index(i).Child("addresses").Index(j), address)
			}
		}
	}
	return w
}
