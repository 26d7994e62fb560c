package validate

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
)

// Service checks a Service, whose cluster IP and node ports may be yet to be allocated.
func Service(service *corev1.Service) field.ErrorList {
	var r report
	spec := &service.Spec
	// Upstream looks at the addresses as it allocates them, and goes no further if they are wrong.
	if spec.Type != corev1.ServiceTypeExternalName && !r.passes(func() { r.clusterAddresses(spec) }) {
		return r.errs
	}
	oneOf(&r, specPath.Child("type"), spec.Type,
		corev1.ServiceTypeClusterIP, corev1.ServiceTypeExternalName, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeNodePort)
	if spec.Type == corev1.ServiceTypeExternalName {
		r.externalName(spec)
	} else if spec.ClusterIP != corev1.ClusterIPNone && len(spec.Ports) == 0 {
		r.required(specPath.Child("ports"), "")
	}
	if spec.ClusterIP == corev1.ClusterIPNone && defaults.HasNodePorts(spec) {
		r.invalid(clusterIPsPath.Index(0), spec.ClusterIP, "may not be set to 'None' for "+string(spec.Type)+" services")
	}
	r.servicePorts(spec)
	r.labels(selectorPath, spec.Selector)
	r.traffic(spec)
	for i, address := range spec.ExternalIPs {
		r.endpointAddress(specPath.Child("externalIPs").Index(i), address)
	}
	mode, moded := service.Annotations[corev1.AnnotationTopologyMode]
	if hints, hinted := service.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints]; moded && hinted && mode != hints {
		r.invalid(annotationsPath.Key(corev1.AnnotationTopologyMode), mode, "must match annotations["+corev1.DeprecatedAnnotationTopologyAwareHints+"] when both are specified")
	}
	r.sourceRanges(service)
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
	r.noneOf(specPath, "may not be set for ExternalName services",
		choice{"clusterIPs", len(spec.ClusterIPs) > 0}, choice{"ipFamilies", len(spec.IPFamilies) > 0}, choice{"ipFamilyPolicy", spec.IPFamilyPolicy != nil})
}

var clusterIPsPath, familiesPath, familyPolicyPath = specPath.Child("clusterIPs"), specPath.Child("ipFamilies"), specPath.Child("ipFamilyPolicy")

// ServiceAddresses is the part of Service that comes before a Service is given its families.
func ServiceAddresses(spec *corev1.ServiceSpec) field.ErrorList {
	return check(func(r *report) { r.clusterAddresses(spec) })
}

// clusterAddresses checks that a Service's addresses and families are well formed, and agree.
func (r *report) clusterAddresses(spec *corev1.ServiceSpec) {
	addresses := spec.ClusterIPs
	refuse := func(cause bool, detail string) { r.each(clusterIPsPath, addresses, complain(cause, detail)) }
	refuse(spec.ClusterIP == "" && len(addresses) > 0, "must be empty when `clusterIP` is not specified")
	refuse(spec.ClusterIP != "" && len(addresses) > 0 && addresses[0] != spec.ClusterIP, "first value must match `clusterIP`")
	refuse(len(addresses) > 2, "may only hold up to 2 values")
	families := seen[corev1.IPFamily]{}
	for i, family := range spec.IPFamilies {
		oneOf(r, familiesPath.Index(i), family, corev1.IPv4Protocol, corev1.IPv6Protocol)
		unique(r, familiesPath.Index(i), families, family)
	}
	oneOfIfSet(r, familyPolicyPath, spec.IPFamilyPolicy, corev1.IPFamilyPolicyPreferDualStack, corev1.IPFamilyPolicyRequireDualStack, corev1.IPFamilyPolicySingleStack)
	parse := r.passes(func() {
		for i, address := range addresses {
			if i == 0 && address == corev1.ClusterIPNone {
				refuse(len(addresses) > 1, "'None' must be the first and only value")
			} else {
				r.ip(clusterIPsPath.Index(i), address)
			}
		}
	})
	if !parse || slices.Contains(addresses, corev1.ClusterIPNone) {
		return
	}
	dual, _ := netutils.IsDualStackIPStrings(addresses) // they parse
	refuse(len(addresses) > 1 && !dual, "may specify no more than one IP for each IP family")
	for i, family := range spec.IPFamilies[:min(len(addresses), len(spec.IPFamilies))] {
		if six := netutils.IsIPv6String(addresses[i]); family == corev1.IPv4Protocol && six || family == corev1.IPv6Protocol && !six {
			r.invalid(clusterIPsPath.Index(i), addresses[i], fmt.Sprintf("expected an %s value as indicated by `ipFamilies[%d]`", family, i))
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
		r.ifSet(at.Child("appProtocol"), port.AppProtocol, validation.IsQualifiedName)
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
		seconds := *spec.SessionAffinityConfig.ClientIP.TimeoutSeconds
		r.each(specPath.Child("sessionAffinityConfig", "clientIP", "timeoutSeconds"), seconds, complain(seconds <= 0 || seconds > 86400, "must be greater than 0 and less than 86400"))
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
	} else if spec.HealthCheckNodePort != 0 {
		r.port(specPath.Child("healthCheckNodePort"), spec.HealthCheckNodePort)
	}
	if spec.Type == corev1.ServiceTypeLoadBalancer {
		r.ifSet(specPath.Child("loadBalancerClass"), spec.LoadBalancerClass, validation.IsQualifiedName)
	} else {
		r.noneOf(specPath, onlyBalanced, choice{"allocateLoadBalancerNodePorts", spec.AllocateLoadBalancerNodePorts != nil}, choice{"loadBalancerClass", spec.LoadBalancerClass != nil})
	}
}

const onlyBalanced = "may only be used when `type` is 'LoadBalancer'"

// sourceRanges checks the field or, without it, the older annotation.
func (r *report) sourceRanges(service *corev1.Service) {
	at, blocks := specPath.Child("LoadBalancerSourceRanges"), service.Spec.LoadBalancerSourceRanges
	for i, block := range blocks {
		r.cidr(at.Index(i), strings.TrimSpace(block))
	}
	annotation, annotated := service.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]
	if annotated && len(blocks) == 0 {
		at = annotationsPath.Key(corev1.AnnotationLoadBalancerSourceRangesKey)
		for block := range strings.SplitSeq(annotation, ",") {
			if strings.TrimSpace(annotation) != "" {
				r.cidr(at, strings.TrimSpace(block))
			}
		}
	}
	if (annotated || len(blocks) > 0) && service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		r.forbidden(at, onlyBalanced)
	}
}

// ServiceUpdate keeps a Service's address.
func ServiceUpdate(service, was *corev1.Service) field.ErrorList {
	const once = "may not change once set"
	var r report
	spec, old := &service.Spec, &was.Spec
	if spec.Type != corev1.ServiceTypeExternalName && old.Type != corev1.ServiceTypeExternalName {
		if ServiceAddresses(spec) != nil {
			return nil // which are all that upstream reports
		}
		r.each(clusterIPsPath.Index(0), spec.ClusterIPs, complain(old.ClusterIP != "" && spec.ClusterIP != old.ClusterIP, once))
		r.each(clusterIPsPath.Index(1), spec.ClusterIPs, complain(len(spec.ClusterIPs) == 2 && len(old.ClusterIPs) == 2 && spec.ClusterIPs[1] != old.ClusterIPs[1], once))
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
		return r.errs
	}
	for i, ingress := range ingresses {
		r.balancer(at.Index(i), ingress.IP, ingress.Hostname)
		if ingress.IPMode != nil && ingress.IP == "" {
			r.forbidden(at.Index(i).Child("ipMode"), "may not be specified when `ip` is not set")
		} else {
			oneOfIfSet(&r, at.Index(i).Child("ipMode"), ingress.IPMode, corev1.LoadBalancerIPModeProxy, corev1.LoadBalancerIPModeVIP)
		}
	}
	return r.errs
}

func (r *report) balancer(at *field.Path, address, hostname string) {
	if address != "" {
		r.ip(at.Child("ip"), address)
	}
	r.may(at.Child("hostname"), hostname, hostName)
}

func hostName(name string) []string {
	return append(dnsName(name), complain(netutils.ParseIPSloppy(name) != nil, "must be a DNS name, not an IP address")...)
}

// ServiceWarnings points out what is deprecated in a Service, or has no effect.
func ServiceWarnings(service *corev1.Service) []string {
	var w warnings
	spec := &service.Spec
	if _, ok := service.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints]; ok {
		w = append(w, "annotation "+corev1.DeprecatedAnnotationTopologyAwareHints+" is deprecated, please use "+corev1.AnnotationTopologyMode+" instead")
	}
	headless, alias := spec.ClusterIP == corev1.ClusterIPNone, spec.Type == corev1.ServiceTypeExternalName
	for i, address := range spec.ClusterIPs {
		if !headless {
			w.ip(specPath.Child("clusterIPs").Index(i), address)
		}
	}
	for i, address := range spec.ExternalIPs {
		w.ip(specPath.Child("externalIPs").Index(i), address)
	}
	if netutils.ParseIPSloppy(spec.LoadBalancerIP) != nil {
		w.ip(specPath.Child("loadBalancerIP"), spec.LoadBalancerIP)
	}
	for i, block := range spec.LoadBalancerSourceRanges {
		w.cidr(specPath.Child("loadBalancerSourceRanges").Index(i), strings.TrimSpace(block))
	}
	return slices.Concat(w,
		complain(headless && spec.LoadBalancerIP != "", "spec.loadBalancerIP is ignored for headless services"),
		complain(headless && len(spec.ExternalIPs) > 0, "spec.externalIPs is ignored for headless services"),
		complain(headless && spec.SessionAffinity != corev1.ServiceAffinityNone, "spec.SessionAffinity is ignored for headless services"),
		complain(alias && len(spec.ExternalIPs) > 0, `spec.externalIPs is ignored when spec.type is "ExternalName"`),
		complain(!alias && spec.ExternalName != "", `spec.externalName is ignored when spec.type is not "ExternalName"`),
	)
}

// ServiceStatusWarnings points out addresses in an odd form.
func ServiceStatusWarnings(service *corev1.Service) []string {
	var w warnings
	for i, ingress := range service.Status.LoadBalancer.Ingress {
		if ingress.IP != "" {
			w.ip(statusPath.Child("loadBalancer", "ingress").Index(i), ingress.IP)
		}
	}
	return w
}
