package validate

import (
	"net"
	"net/netip"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
)

// Service checks a Service, whose cluster IP and node ports may be yet to be allocated.
func Service(service *corev1.Service) field.ErrorList {
	var r report
	spec := &service.Spec
	oneOf(&r, specPath.Child("type"), spec.Type,
		corev1.ServiceTypeClusterIP, corev1.ServiceTypeExternalName, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeNodePort)
	if spec.Type == corev1.ServiceTypeExternalName {
		r.externalName(spec)
	} else {
		r.clusterAddress(spec)
	}
	r.servicePorts(spec)
	r.labels(selectorPath, spec.Selector)
	r.traffic(spec)
	for i, address := range spec.ExternalIPs {
		r.each(specPath.Child("externalIPs").Index(i), address, reachableAddress(address))
	}
	if target, ok := service.Annotations[miniplanev1.AnnotationForwardTo]; ok {
		host, port, _ := net.SplitHostPort(target)
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || host == "" {
			r.invalid(annotationsPath.Key(miniplanev1.AnnotationForwardTo), target, "must be HOST:PORT, such as 127.0.0.1:9443")
		}
	}
	return r.errs
}

func (r *report) externalName(spec *corev1.ServiceSpec) {
	r.need(specPath.Child("externalName"), strings.TrimSuffix(spec.ExternalName, "."), dnsName)
	for _, part := range []choice{
		{"clusterIPs", len(spec.ClusterIPs) > 0}, {"ipFamilies", len(spec.IPFamilies) > 0}, {"ipFamilyPolicy", spec.IPFamilyPolicy != nil},
	} {
		if part.set {
			r.forbidden(specPath.Child(part.name), "may not be set for ExternalName services")
		}
	}
}

func (r *report) clusterAddress(spec *corev1.ServiceSpec) {
	const singleStack = "this cluster is not configured for dual-stack services"
	at, headless := specPath.Child("clusterIPs"), spec.ClusterIP == corev1.ClusterIPNone
	if len(spec.Ports) == 0 && !headless {
		r.required(specPath.Child("ports"), "")
	}
	switch {
	case len(spec.ClusterIPs) == 0:
	case spec.ClusterIPs[0] != spec.ClusterIP:
		r.invalid(at, spec.ClusterIPs, "first value must match `clusterIP`")
	case len(spec.ClusterIPs) > 1:
		r.invalid(at, spec.ClusterIPs, singleStack)
	case !headless:
		r.each(at.Index(0), spec.ClusterIP, ipAddress(spec.ClusterIP))
	case defaults.HasNodePorts(spec):
		r.invalid(at.Index(0), spec.ClusterIP, "may not be set to 'None' for "+string(spec.Type)+" services")
	}
	policy := specPath.Child("ipFamilyPolicy")
	oneOfIfSet(r, policy, spec.IPFamilyPolicy, corev1.IPFamilyPolicyPreferDualStack, corev1.IPFamilyPolicyRequireDualStack, corev1.IPFamilyPolicySingleStack)
	detached := headless && len(spec.Selector) == 0
	if ptr.Deref(spec.IPFamilyPolicy, "") == corev1.IPFamilyPolicyRequireDualStack && !detached {
		r.invalid(policy, spec.IPFamilyPolicy, singleStack)
	}
	for i, family := range spec.IPFamilies {
		oneOf(r, specPath.Child("ipFamilies").Index(i), family, corev1.IPv4Protocol, corev1.IPv6Protocol)
		if family == corev1.IPv6Protocol && !detached {
			r.invalid(specPath.Child("ipFamilies").Index(i), family, "not configured on this cluster")
		}
	}
}

func (r *report) portName(at *field.Path, name string, among int) {
	if among > 1 {
		r.present(at, name)
	}
	r.may(at, name, dnsLabel)
}

func (r *report) servicePorts(spec *corev1.ServiceSpec) {
	names, ports, nodePorts := seen[string]{}, seen[corev1.ServicePort]{}, seen[corev1.ServicePort]{}
	for i, port := range spec.Ports {
		at := specPath.Child("ports").Index(i)
		r.portName(at.Child("name"), port.Name, len(spec.Ports))
		if port.Name != "" {
			unique(r, at.Child("name"), names, port.Name)
		}
		r.port(at.Child("port"), port.Port)
		r.protocol(at.Child("protocol"), port.Protocol)
		r.portOrName(at.Child("targetPort"), port.TargetPort)
		r.may(at.Child("appProtocol"), ptr.Deref(port.AppProtocol, ""), validation.IsQualifiedName)
		unique(r, at, ports, corev1.ServicePort{Protocol: port.Protocol, Port: port.Port})
		if port.NodePort == 0 {
			continue
		}
		if spec.Type == corev1.ServiceTypeClusterIP {
			r.forbidden(at.Child("nodePort"), "may not be used when `type` is 'ClusterIP'")
		}
		if nodePorts.again(corev1.ServicePort{Protocol: port.Protocol, NodePort: port.NodePort}) {
			r.add(field.Duplicate(at.Child("nodePort"), port.NodePort))
		}
	}
}

func (r *report) traffic(spec *corev1.ServiceSpec) {
	oneOf(r, specPath.Child("sessionAffinity"), spec.SessionAffinity, corev1.ServiceAffinityClientIP, corev1.ServiceAffinityNone)
	if spec.SessionAffinity == corev1.ServiceAffinityClientIP {
		within(r, specPath.Child("sessionAffinityConfig", "clientIP", "timeoutSeconds"), spec.SessionAffinityConfig.ClientIP.TimeoutSeconds, 1, 86400)
	}
	oneOfIfSet(r, specPath.Child("internalTrafficPolicy"), spec.InternalTrafficPolicy, "Cluster", "Local")
	oneOfIfSet(r, specPath.Child("trafficDistribution"), spec.TrafficDistribution, "PreferClose", "PreferSameZone", "PreferSameNode")
	if at := specPath.Child("externalTrafficPolicy"); defaults.External(spec) {
		oneOf(r, at, spec.ExternalTrafficPolicy, "Cluster", "Local")
	} else if spec.ExternalTrafficPolicy != "" {
		r.invalid(at, spec.ExternalTrafficPolicy, "may only be set for externally-accessible services")
	}
	if spec.HealthCheckNodePort != 0 && !defaults.HasHealthCheck(spec) {
		r.invalid(specPath.Child("healthCheckNodePort"), spec.HealthCheckNodePort, "may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'")
	}
	for i, block := range spec.LoadBalancerSourceRanges {
		r.each(specPath.Child("LoadBalancerSourceRanges").Index(i), block, cidr(strings.TrimSpace(block)))
	}
	for _, part := range []choice{
		{"allocateLoadBalancerNodePorts", spec.AllocateLoadBalancerNodePorts != nil}, {"loadBalancerClass", spec.LoadBalancerClass != nil},
		{"LoadBalancerSourceRanges", len(spec.LoadBalancerSourceRanges) > 0},
	} {
		if part.set && spec.Type != corev1.ServiceTypeLoadBalancer {
			r.forbidden(specPath.Child(part.name), "may only be used when `type` is 'LoadBalancer'")
		}
	}
}

// ServiceUpdate keeps a Service's address.
func ServiceUpdate(service, was *corev1.Service) field.ErrorList {
	const once = "may not change once set"
	var r report
	spec, old := &service.Spec, &was.Spec
	if old.ClusterIP != "" && spec.Type != corev1.ServiceTypeExternalName && spec.ClusterIP != old.ClusterIP {
		r.invalid(specPath.Child("clusterIPs").Index(0), spec.ClusterIPs, once)
	}
	if defaults.HasHealthCheck(spec) && defaults.HasHealthCheck(old) && spec.HealthCheckNodePort != old.HealthCheckNodePort {
		r.forbidden(specPath.Child("healthCheckNodePort"), "field is immutable")
	}
	if spec.Type == corev1.ServiceTypeLoadBalancer && old.Type == spec.Type && !ptr.Equal(spec.LoadBalancerClass, old.LoadBalancerClass) {
		r.invalid(specPath.Child("loadBalancerClass"), spec.LoadBalancerClass, once)
	}
	return r.errs
}

// ServiceStatus checks a write to a Service's status.
func ServiceStatus(service, _ *corev1.Service) field.ErrorList {
	var r report
	at, ingresses := statusPath.Child("loadBalancer", "ingress"), service.Status.LoadBalancer.Ingress
	if len(ingresses) > 0 && service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		r.forbidden(at, "may only be used when `spec.type` is 'LoadBalancer'")
	}
	for i, ingress := range ingresses {
		r.may(at.Index(i).Child("ip"), ingress.IP, ipAddress)
		r.may(at.Index(i).Child("hostname"), ingress.Hostname, dnsName)
	}
	return r.errs
}

// Endpoints checks an Endpoints.
func Endpoints(endpoints *corev1.Endpoints) field.ErrorList {
	var r report
	addresses := func(at *field.Path, list []corev1.EndpointAddress) {
		for i := range list {
			if address := &list[i]; reachableAddress(address.IP) != nil || address.Hostname != "" {
				r.each(at.Index(i).Child("ip"), address.IP, reachableAddress(address.IP))
				r.may(at.Index(i).Child("hostname"), address.Hostname, dnsLabel)
			}
		}
	}
	for i, subset := range endpoints.Subsets {
		at := field.NewPath("subsets").Index(i)
		if len(subset.Addresses)+len(subset.NotReadyAddresses) == 0 {
			r.required(at, "must specify `addresses` or `notReadyAddresses`")
		}
		addresses(at.Child("addresses"), subset.Addresses)
		addresses(at.Child("notReadyAddresses"), subset.NotReadyAddresses)
		for j, port := range subset.Ports {
			at := at.Child("ports").Index(j)
			r.portName(at.Child("name"), port.Name, len(subset.Ports))
			r.port(at.Child("port"), port.Port)
			r.protocol(at.Child("protocol"), port.Protocol)
		}
	}
	return r.errs
}

// EndpointSlice checks an EndpointSlice.
func EndpointSlice(slice *discoveryv1.EndpointSlice) field.ErrorList {
	const mostEndpoints = 1000
	var r report
	needOneOf(&r, field.NewPath("addressType"), slice.AddressType, discoveryv1.AddressTypeFQDN, discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6)
	if len(slice.Endpoints) > mostEndpoints {
		return append(r.errs, field.TooMany(field.NewPath("endpoints"), len(slice.Endpoints), mostEndpoints))
	}
	for i, endpoint := range slice.Endpoints {
		at := field.NewPath("endpoints").Index(i)
		if len(endpoint.Addresses) == 0 {
			r.required(at.Child("addresses"), "must contain at least 1 address")
		}
		for j, address := range endpoint.Addresses {
			if complaints := sliceAddress(slice.AddressType, address); complaints != nil {
				r.each(at.Child("addresses").Index(j), address, complaints)
			}
		}
		r.may(at.Child("hostname"), ptr.Deref(endpoint.Hostname, ""), dnsLabel)
	}
	names := seen[string]{}
	for i, port := range slice.Ports {
		at := field.NewPath("ports").Index(i)
		r.may(at.Child("name"), *port.Name, dnsLabel)
		unique(&r, at.Child("name"), names, *port.Name)
		r.protocol(at.Child("protocol"), *port.Protocol)
	}
	return r.errs
}

func sliceAddress(kind discoveryv1.AddressType, address string) []string {
	switch kind {
	case discoveryv1.AddressTypeFQDN:
		return dnsName(strings.TrimSuffix(address, "."))
	case discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6:
		if parsed, err := netip.ParseAddr(address); err == nil && parsed.Is4() != (kind == discoveryv1.AddressTypeIPv4) {
			return []string{"must be an " + string(kind) + " address"}
		}
		return reachableAddress(address)
	}
	return nil
}

// EndpointSliceUpdate keeps the kind of address.
func EndpointSliceUpdate(slice, old *discoveryv1.EndpointSlice) field.ErrorList {
	return check(func(r *report) { immutable(r, field.NewPath("addressType"), slice.AddressType, old.AddressType) })
}
