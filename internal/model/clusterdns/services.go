package clusterdns

import (
	"cmp"
	"slices"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// host is something that a Service's name leads to: its cluster IP, or one of its endpoints.
type host struct {
	label   string // empty for the cluster IP
	address string
	ports   []discoveryv1.EndpointPort
}

func (h host) name(service *corev1.Service) string {
	return strings.TrimPrefix(h.label+"."+service.Name+"."+service.Namespace+".svc."+Domain, ".")
}

// service returns a Service. Cluster DNS has no object, and yet has its usual name.
func (z *Zone) service(key kube.Key) (*corev1.Service, bool) {
	service, ok := z.services.Get(key)
	if ok || key != (kube.Key{Namespace: metav1.NamespaceSystem, Name: "kube-dns"}) {
		return service, ok
	}
	port := int32(netpath.DNS.Port())
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name},
		Spec: corev1.ServiceSpec{ClusterIP: netpath.DNS.Addr().String(), Ports: []corev1.ServicePort{
			{Name: "dns", Port: port, Protocol: corev1.ProtocolUDP}, {Name: "dns-tcp", Port: port, Protocol: corev1.ProtocolTCP},
		}},
	}, true
}

// hosts returns what stands behind a Service's own name.
func (z *Zone) hosts(service *corev1.Service) []host {
	if service.Spec.ClusterIP == corev1.ClusterIPNone {
		return z.endpoints(service)
	}
	h := host{address: service.Spec.ClusterIP}
	for _, port := range service.Spec.Ports {
		h.ports = append(h.ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, Port: &port.Port})
	}
	return []host{h}
}

// endpoints returns a Service's ready endpoints, by label.
func (z *Zone) endpoints(service *corev1.Service) (hosts []host) {
	for _, slice := range z.slices.Select(service.Namespace, labels.SelectorFromValidatedSet(labels.Set{discoveryv1.LabelServiceName: service.Name})) {
		for _, endpoint := range slice.Endpoints {
			if !ptr.Deref(endpoint.Conditions.Ready, true) {
				continue
			}
			for _, address := range endpoint.Addresses {
				dashed := strings.ReplaceAll(strings.ReplaceAll(address, ".", "-"), ":", "-")
				hosts = append(hosts, host{label: cmp.Or(ptr.Deref(endpoint.Hostname, ""), dashed), address: address, ports: slice.Ports})
			}
		}
	}
	slices.SortStableFunc(hosts, func(a, b host) int { return strings.Compare(a.label, b.label) })
	return hosts
}

// serviceRecords answers for a Service's name, or with further labels for a host or a port of it.
func (z *Zone) serviceRecords(name string, service *corev1.Service, below []string, qtype uint16) []dns.RR {
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		if len(below) > 0 {
			return nil
		}
		return []dns.RR{&dns.CNAME{Hdr: header(name, dns.TypeCNAME), Target: dns.Fqdn(service.Spec.ExternalName)}}
	}
	var hosts []host
	switch len(below) {
	case 0:
		hosts = z.hosts(service)
	case 1:
		hosts = slices.DeleteFunc(z.endpoints(service), func(h host) bool { return h.label != below[0] })
	case 2:
		return z.rotate(service, qtype, srvRecords(name, service, z.hosts(service), func(port discoveryv1.EndpointPort) bool {
			name, protocol := ptr.Deref(port.Name, ""), ptr.Deref(port.Protocol, corev1.ProtocolTCP)
			return name != "" && below[1] == "_"+name && strings.EqualFold(below[0], "_"+string(protocol))
		}))
	}
	var records []dns.RR
	if qtype == dns.TypeSRV {
		records = srvRecords(name, service, hosts, func(discoveryv1.EndpointPort) bool { return true })
	}
	if len(records) == 0 {
		for _, h := range hosts {
			records = append(records, addressRecords(name, h.address)...)
		}
	}
	return z.rotate(service, qtype, dns.Dedup(records, nil))
}

func srvRecords(name string, service *corev1.Service, hosts []host, wanted func(discoveryv1.EndpointPort) bool) (records []dns.RR) {
	for _, h := range hosts {
		ports := h.ports
		if len(ports) == 0 {
			ports = []discoveryv1.EndpointPort{{}} // peers find each other even through a Service without ports
		}
		for _, port := range ports {
			if wanted(port) {
				records = append(records, &dns.SRV{Hdr: header(name, dns.TypeSRV), Port: uint16(ptr.Deref(port.Port, 0)), Target: h.name(service)})
			}
		}
	}
	for _, record := range records {
		record.(*dns.SRV).Weight = uint16(max(100/len(records), 1))
	}
	return records
}

// pointers answers for the reverse name of an address.
func (z *Zone) pointers(name string) (records []dns.RR) {
	reverse := strings.ToLower(name)
	services := z.services.By(kube.Index[*corev1.Service]{Name: "reverse name", Values: func(service *corev1.Service) []string {
		return []string{reverseOf(service.Spec.ClusterIP)}
	}}, reverse)
	for _, slice := range z.slices.By(kube.Index[*discoveryv1.EndpointSlice]{Name: "reverse name", Values: reverseNames}, reverse) {
		if service, ok := z.services.Get(kube.Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}); ok {
			services = append(services, service)
		}
	}
	for _, service := range services {
		for _, h := range z.hosts(service) {
			if reverseOf(h.address) == reverse {
				records = append(records, &dns.PTR{Hdr: header(name, dns.TypePTR), Ptr: h.name(service)})
			}
		}
	}
	return dns.Dedup(records, nil)
}

func reverseNames(slice *discoveryv1.EndpointSlice) (names []string) {
	for _, endpoint := range slice.Endpoints {
		for _, address := range endpoint.Addresses {
			names = append(names, reverseOf(address))
		}
	}
	return names
}

// reverseOf returns the reverse name of an address, or "" for what is none.
func reverseOf(address string) string {
	name, _ := dns.ReverseAddr(address)
	return name
}
