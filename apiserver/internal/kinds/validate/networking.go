package validate

import (
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// Ingress checks the hosts, paths and backends of an Ingress.
func Ingress(ingress *networkingv1.Ingress) field.ErrorList {
	var r report
	if backend := ingress.Spec.DefaultBackend; backend != nil {
		r.backend(specPath.Child("defaultBackend"), backend)
	} else if len(ingress.Spec.Rules) == 0 {
		r.invalid(specPath, ingress.Spec.Rules, "either `defaultBackend` or `rules` must be specified")
	}
	for i, rule := range ingress.Spec.Rules {
		at := specPath.Child("rules").Index(i)
		r.may(at.Child("host"), strings.TrimPrefix(rule.Host, "*."), dnsName)
		for j, path := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
			at := at.Child("http", "paths").Index(j)
			needOneOf(&r, at.Child("pathType"), ptr.Deref(path.PathType, ""), "Exact", "ImplementationSpecific", "Prefix")
			if free := ptr.Deref(path.PathType, "") == networkingv1.PathTypeImplementationSpecific; !strings.HasPrefix(path.Path, "/") && (path.Path != "" || !free) {
				r.invalid(at.Child("path"), path.Path, "must be an absolute path")
			}
			r.backend(at.Child("backend"), &path.Backend)
		}
	}
	return r.errs
}

func (r *report) backend(at *field.Path, backend *networkingv1.IngressBackend) {
	if given(backend.Service != nil, backend.Resource != nil) != 1 {
		r.invalid(at, "", "one of resource or service backend is required")
	} else if service := backend.Service; service != nil {
		r.need(at.Child("service", "name"), service.Name, validation.IsDNS1035Label)
		if service.Port == (networkingv1.ServiceBackendPort{}) {
			r.required(at, "port name or number is required")
		}
	}
}

// NetworkPolicy checks a NetworkPolicy.
func NetworkPolicy(policy *networkingv1.NetworkPolicy) field.ErrorList {
	var r report
	spec := &policy.Spec
	r.selector(specPath.Child("podSelector"), &spec.PodSelector)
	for i, kind := range spec.PolicyTypes {
		oneOf(&r, specPath.Child("policyTypes").Index(i), kind, networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress)
	}
	for i, rule := range spec.Ingress {
		r.policyRule(specPath.Child("ingress").Index(i), rule.Ports, "from", rule.From)
	}
	for i, rule := range spec.Egress {
		r.policyRule(specPath.Child("egress").Index(i), rule.Ports, "to", rule.To)
	}
	return r.errs
}

func (r *report) policyRule(at *field.Path, ports []networkingv1.NetworkPolicyPort, direction string, peers []networkingv1.NetworkPolicyPeer) {
	for i, port := range ports {
		r.protocol(at.Child("ports").Index(i).Child("protocol"), *port.Protocol)
		if port.Port != nil {
			r.portOrName(at.Child("ports").Index(i).Child("port"), *port.Port)
		}
	}
	for i, peer := range peers {
		at := at.Child(direction).Index(i)
		r.selector(at.Child("podSelector"), peer.PodSelector)
		r.selector(at.Child("namespaceSelector"), peer.NamespaceSelector)
		if peer.IPBlock != nil {
			r.need(at.Child("ipBlock", "cidr"), peer.IPBlock.CIDR, cidr)
		} else if peer.PodSelector == nil && peer.NamespaceSelector == nil {
			r.required(at, "must specify a peer")
		}
	}
}
