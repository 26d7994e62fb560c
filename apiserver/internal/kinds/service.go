package kinds

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/labels"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
)

// Services declares the Service. Its cluster IP and node ports are allocated during admission.
var Services = resource.Declare(resource.Spec[*corev1.Service]{
	Names:         in("all", namespaced(corev1.SchemeGroupVersion, "Service", "services", "svc")),
	Rules:         resource.Rules{ValidName: apivalidation.NameIsDNS1035Label, CreateOnUpdate: true, ReturnDeleted: true},
	Default:       defaults.Service,
	PrepareCreate: func(o *corev1.Service, _ time.Time) { completeAddress(&o.Spec) },
	PrepareUpdate: func(o, old *corev1.Service, _ time.Time) {
		keepAllocated(&o.Spec, &old.Spec)
		dropWithType(o, old)
		completeAddress(&o.Spec)
	},
	Validate:       validate.Service,
	ValidateUpdate: validate.ServiceUpdate,
	Warnings:       validate.ServiceWarnings,
	Reservations:   serviceReservations,
	Status: &resource.Status[*corev1.Service]{
		Validate: validate.ServiceStatus,
		Warnings: validate.ServiceStatusWarnings,
	},
	Fields: map[string]func(*corev1.Service) string{
		"spec.clusterIP": func(o *corev1.Service) string { return o.Spec.ClusterIP },
		"spec.type":      func(o *corev1.Service) string { return string(o.Spec.Type) },
	},
	Columns: table(
		text("Type", func(o *corev1.Service) corev1.ServiceType { return o.Spec.Type }),
		text("Cluster-IP", func(o *corev1.Service) string { return cmp.Or(o.Spec.ClusterIP, none) }),
		text("External-IP", externalAddresses),
		text("Port(s)", func(o *corev1.Service) string { return cmp.Or(join(o.Spec.Ports, servicePort), none) }),
		wide(text("Selector", func(o *corev1.Service) string { return labels.FormatLabels(o.Spec.Selector) })),
	),
})

// completeAddress fills in what follows from a Service's type and address. Its families depend on the cluster.
func completeAddress(spec *corev1.ServiceSpec) {
	if spec.ClusterIP != "" && len(spec.ClusterIPs) == 0 {
		spec.ClusterIPs = []string{spec.ClusterIP}
	}
	if spec.Type == corev1.ServiceTypeExternalName {
		if policy := ptr.Deref(spec.InternalTrafficPolicy, ""); policy == "Cluster" || policy == "Local" { // others are refused
			spec.InternalTrafficPolicy = nil
		}
	}
}

// keepAllocated carries over the addresses and ports that an update leaves out.
func keepAllocated(spec, old *corev1.ServiceSpec) {
	if spec.Type != corev1.ServiceTypeExternalName && old.Type != corev1.ServiceTypeExternalName {
		spec.ClusterIP = cmp.Or(spec.ClusterIP, old.ClusterIP)
		if len(spec.ClusterIPs) == 0 {
			spec.ClusterIPs = slices.Clone(old.ClusterIPs)
		}
		spec.IPFamilyPolicy = cmp.Or(spec.IPFamilyPolicy, old.IPFamilyPolicy)
	}
	if spec.ClusterIP != old.ClusterIP && slices.Equal(spec.ClusterIPs, old.ClusterIPs) {
		spec.ClusterIPs = nil
	}
	if defaults.HasHealthCheck(spec) && defaults.HasHealthCheck(old) {
		spec.HealthCheckNodePort = cmp.Or(spec.HealthCheckNodePort, old.HealthCheckNodePort)
	}
	if !defaults.HasNodePorts(spec) || !ptr.Deref(spec.AllocateLoadBalancerNodePorts, true) && spec.Type == corev1.ServiceTypeLoadBalancer {
		return
	}
	asked := slices.Clone(spec.Ports)
	for _, had := range old.Ports {
		i := slices.IndexFunc(asked, func(p corev1.ServicePort) bool { return p.Name == had.Name })
		if i >= 0 && asked[i].NodePort == 0 && !usesNodePort(asked, had.NodePort) {
			spec.Ports[i].NodePort = had.NodePort
		}
	}
}

func usesNodePort(ports []corev1.ServicePort, nodePort int32) bool {
	return slices.ContainsFunc(ports, func(p corev1.ServicePort) bool { return p.NodePort == nodePort })
}

// dropWithType clears the fields that a new type has no use for, unless the update changed them.
func dropWithType(service, was *corev1.Service) {
	spec, old := &service.Spec, &was.Spec
	if spec.Type == corev1.ServiceTypeExternalName && old.Type != spec.Type {
		if spec.ClusterIP == old.ClusterIP {
			spec.ClusterIP, spec.ClusterIPs = "", nil
		}
		if slices.Equal(spec.IPFamilies, old.IPFamilies) {
			spec.IPFamilies = nil
		}
		dropUnchanged(&spec.IPFamilyPolicy, old.IPFamilyPolicy)
	}
	isNew := func(p corev1.ServicePort) bool { return p.NodePort != 0 && !usesNodePort(old.Ports, p.NodePort) }
	if defaults.HasNodePorts(old) && !defaults.HasNodePorts(spec) && !slices.ContainsFunc(spec.Ports, isNew) {
		for i := range spec.Ports {
			spec.Ports[i].NodePort = 0
		}
	}
	if defaults.HasHealthCheck(old) && !defaults.HasHealthCheck(spec) && spec.HealthCheckNodePort == old.HealthCheckNodePort {
		spec.HealthCheckNodePort = 0
	}
	if defaults.External(old) && !defaults.External(spec) && spec.ExternalTrafficPolicy == old.ExternalTrafficPolicy {
		spec.ExternalTrafficPolicy = ""
	}
	if old.Type == corev1.ServiceTypeLoadBalancer && spec.Type != old.Type {
		dropUnchanged(&spec.AllocateLoadBalancerNodePorts, old.AllocateLoadBalancerNodePorts)
		dropUnchanged(&spec.LoadBalancerClass, old.LoadBalancerClass)
		service.Status.LoadBalancer = corev1.LoadBalancerStatus{}
	}
}

func dropUnchanged[T comparable](field **T, old *T) {
	if ptr.Equal(*field, old) {
		*field = nil
	}
}

func externalAddresses(service *corev1.Service) string {
	switch service.Spec.Type {
	case corev1.ServiceTypeExternalName:
		return service.Spec.ExternalName
	case corev1.ServiceTypeLoadBalancer:
		balancers := each(service.Status.LoadBalancer.Ingress, func(i corev1.LoadBalancerIngress) string { return cmp.Or(i.IP, i.Hostname) })
		slices.Sort(balancers)
		return cmp.Or(strings.Join(append(balancers, service.Spec.ExternalIPs...), ","), "<pending>")
	}
	return cmp.Or(strings.Join(service.Spec.ExternalIPs, ","), none)
}

func servicePort(port corev1.ServicePort) string {
	if port.NodePort > 0 {
		return fmt.Sprintf("%d:%d/%s", port.Port, port.NodePort, port.Protocol)
	}
	return fmt.Sprintf("%d/%s", port.Port, port.Protocol)
}

// Endpoints declares the Endpoints.
var Endpoints = resource.Declare(resource.Spec[*corev1.Endpoints]{
	Names: resource.Names{
		Version: "v1", Kind: "Endpoints", Plural: "endpoints", Namespaced: true, ShortNames: []string{"ep"},
		Deprecation: "v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice",
	},
	Rules:    resource.Rules{CreateOnUpdate: true},
	Default:  defaults.Endpoints,
	Validate: validate.Endpoints,
	Warnings: validate.EndpointsWarnings,
	Columns: table(text("Endpoints", func(o *corev1.Endpoints) string {
		if len(o.Subsets) == 0 {
			return none
		}
		var targets []string
		for _, subset := range o.Subsets {
			if len(subset.Ports) == 0 {
				targets = append(targets, each(subset.Addresses, func(a corev1.EndpointAddress) string { return a.IP })...)
			}
			for _, port := range subset.Ports {
				for _, address := range subset.Addresses {
					targets = append(targets, net.JoinHostPort(address.IP, strconv.Itoa(int(port.Port))))
				}
			}
		}
		return firstThree(targets, "")
	})),
})

// EndpointSlices declares the EndpointSlice.
var EndpointSlices = resource.Declare(resource.Spec[*discoveryv1.EndpointSlice]{
	Names:          namespaced(discoveryv1.SchemeGroupVersion, "EndpointSlice", "endpointslices"),
	Default:        defaults.EndpointSlice,
	Validate:       validate.EndpointSlice,
	ValidateUpdate: validate.EndpointSliceUpdate,
	Warnings:       func(o *discoveryv1.EndpointSlice) []string { return validate.EndpointSliceWarnings(o, nil) },
	UpdateWarnings: validate.EndpointSliceWarnings,
	Changed: func(o, old *discoveryv1.EndpointSlice) bool {
		return !labels.Equals(o.Labels, old.Labels) || !resource.SemanticEqual(
			&discoveryv1.EndpointSlice{Endpoints: o.Endpoints, Ports: o.Ports},
			&discoveryv1.EndpointSlice{Endpoints: old.Endpoints, Ports: old.Ports})
	},
	Columns: table(
		text("AddressType", func(o *discoveryv1.EndpointSlice) discoveryv1.AddressType { return o.AddressType }),
		text("Ports", func(o *discoveryv1.EndpointSlice) string {
			return firstThree(each(o.Ports, func(p discoveryv1.EndpointPort) string { return optional(p.Port, optional(p.Name, "*")) }), unset)
		}),
		text("Endpoints", func(o *discoveryv1.EndpointSlice) string {
			var addresses []string
			for _, endpoint := range o.Endpoints {
				addresses = append(addresses, endpoint.Addresses...)
			}
			return firstThree(addresses, unset)
		}),
	),
})

// AddressReservation names a cluster IP among the reservations.
func AddressReservation(address string) string { return "ip/" + CanonicalAddress(address) }

// CanonicalAddress drops the leading zeros that a cluster IP may be written with. It leaves other text as it is.
func CanonicalAddress(address string) string {
	if parsed := netutils.ParseIPSloppy(address); parsed != nil {
		return parsed.String()
	}
	return address
}

// PortReservation names a node port among the reservations.
func PortReservation(port int32) string { return "port/" + strconv.Itoa(int(port)) }

func serviceReservations(service *corev1.Service) (claims []string) {
	spec := &service.Spec
	if spec.ClusterIP != "" && spec.ClusterIP != corev1.ClusterIPNone {
		claims = append(claims, AddressReservation(spec.ClusterIP))
		if len(spec.ClusterIPs) == 2 {
			claims = append(claims, AddressReservation(spec.ClusterIPs[1]))
		}
	}
	for _, port := range spec.Ports {
		if port.NodePort != 0 && defaults.HasNodePorts(spec) {
			claims = append(claims, PortReservation(port.NodePort))
		}
	}
	if spec.HealthCheckNodePort != 0 {
		claims = append(claims, PortReservation(spec.HealthCheckNodePort))
	}
	return claims
}
