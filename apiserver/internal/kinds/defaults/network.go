package defaults

import (
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Service fills in a Service, but for the addresses and ports that are allocated.
func Service(service *corev1.Service) {
	spec := &service.Spec
	value(&spec.Type, corev1.ServiceTypeClusterIP)
	value(&spec.SessionAffinity, corev1.ServiceAffinityNone)
	switch spec.SessionAffinity {
	case corev1.ServiceAffinityNone:
		spec.SessionAffinityConfig = nil
	case corev1.ServiceAffinityClientIP:
		pointer(&spec.SessionAffinityConfig, corev1.SessionAffinityConfig{})
		pointer(&spec.SessionAffinityConfig.ClientIP, corev1.ClientIPConfig{})
		pointer(&spec.SessionAffinityConfig.ClientIP.TimeoutSeconds, corev1.DefaultClientIPServiceAffinitySeconds)
	}
	for i := range spec.Ports {
		port := &spec.Ports[i]
		value(&port.Protocol, corev1.ProtocolTCP)
		if port.TargetPort == intstr.FromInt32(0) || port.TargetPort == intstr.FromString("") {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
	}
	if External(spec) {
		value(&spec.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster)
	}
	if spec.Type != corev1.ServiceTypeExternalName {
		pointer(&spec.InternalTrafficPolicy, corev1.ServiceInternalTrafficPolicyCluster)
	}
	if spec.Type != corev1.ServiceTypeLoadBalancer {
		return
	}
	pointer(&spec.AllocateLoadBalancerNodePorts, true)
	for i := range service.Status.LoadBalancer.Ingress {
		if ingress := &service.Status.LoadBalancer.Ingress[i]; ingress.IP != "" {
			pointer(&ingress.IPMode, corev1.LoadBalancerIPModeVIP)
		}
	}
}

// External reports whether a Service takes traffic from outside the cluster.
func External(spec *corev1.ServiceSpec) bool {
	return HasNodePorts(spec) || spec.Type == corev1.ServiceTypeClusterIP && len(spec.ExternalIPs) > 0
}

// HasNodePorts reports whether a Service is of a type that can have node ports.
func HasNodePorts(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeNodePort || spec.Type == corev1.ServiceTypeLoadBalancer
}

// HasHealthCheck reports whether a Service needs a node port for its load balancer's checks.
func HasHealthCheck(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeLoadBalancer && spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

// Endpoints fills in an Endpoints.
func Endpoints(endpoints *corev1.Endpoints) {
	for _, subset := range endpoints.Subsets {
		for i := range subset.Ports {
			value(&subset.Ports[i].Protocol, corev1.ProtocolTCP)
		}
	}
}

// EndpointSlice fills in an EndpointSlice.
func EndpointSlice(slice *discoveryv1.EndpointSlice) {
	Absent(&slice.Endpoints)
	Absent(&slice.Ports)
	for i := range slice.Ports {
		pointer(&slice.Ports[i].Name, "")
		pointer(&slice.Ports[i].Protocol, corev1.ProtocolTCP)
	}
	for i := range slice.Endpoints {
		slice.Endpoints[i].DeprecatedTopology = nil
	}
}

// NetworkPolicy fills in a NetworkPolicy.
func NetworkPolicy(policy *networkingv1.NetworkPolicy) {
	spec := &policy.Spec
	if len(spec.PolicyTypes) == 0 {
		spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
		if len(spec.Egress) > 0 {
			spec.PolicyTypes = append(spec.PolicyTypes, networkingv1.PolicyTypeEgress)
		}
	}
	protocols := func(ports []networkingv1.NetworkPolicyPort) {
		for i := range ports {
			pointer(&ports[i].Protocol, corev1.ProtocolTCP)
		}
	}
	for _, rule := range spec.Ingress {
		protocols(rule.Ports)
	}
	for _, rule := range spec.Egress {
		protocols(rule.Ports)
	}
}

// IngressClass fills in an IngressClass.
func IngressClass(class *networkingv1.IngressClass) {
	if class.Spec.Parameters != nil {
		pointer(&class.Spec.Parameters.Scope, networkingv1.IngressClassParametersReferenceScopeCluster)
	}
}
