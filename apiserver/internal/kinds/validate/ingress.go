package validate

import (
	"fmt"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"
)

const ingressClassKey = "kubernetes.io/ingress.class"

func ingressHost(host string) []string {
	if strings.Contains(host, "*") {
		return validation.IsWildcardDNS1123Subdomain(host)
	}
	return dnsName(host)
}

// Ingress checks an Ingress.
func Ingress(ingress *networkingv1.Ingress) field.ErrorList {
	var r report
	spec := &ingress.Spec
	if spec.DefaultBackend != nil {
		r.backend(specPath.Child("defaultBackend"), spec.DefaultBackend)
	} else if len(spec.Rules) == 0 {
		r.invalid(specPath, spec.Rules, "either `defaultBackend` or `rules` must be specified")
	}
	for i, rule := range spec.Rules {
		at := specPath.Child("rules").Index(i)
		r.each(at.Child("host"), rule.Host, complain(netutils.ParseIPSloppy(rule.Host) != nil, "must be a DNS name, not an IP address"))
		r.may(at.Child("host"), rule.Host, ingressHost)
		if rule.HTTP == nil {
			continue
		}
		if len(rule.HTTP.Paths) == 0 {
			r.required(at.Child("http", "paths"), "")
		}
		for j := range rule.HTTP.Paths {
			r.ingressPath(at.Child("http", "paths").Index(j), &rule.HTTP.Paths[j])
		}
	}
	for i, tls := range spec.TLS {
		at := specPath.Child("tls").Index(i)
		for j, host := range tls.Hosts {
			r.each(at.Child("hosts").Index(j), host, ingressHost(host))
		}
		r.may(at.Child("secretName"), tls.SecretName, dnsName)
	}
	r.ifSet(specPath.Child("ingressClassName"), spec.IngressClassName, dnsName)
	return r.errs
}

// NewIngress refuses a new Ingress that names two classes.
func NewIngress(ingress *networkingv1.Ingress) field.ErrorList {
	var r report
	if class, ok := ingress.Annotations[ingressClassKey]; ok && ptr.Deref(ingress.Spec.IngressClassName, class) != class {
		r.invalid(field.NewPath("annotations", ingressClassKey), class, "must match `ingressClassName` when both are specified")
	}
	return r.errs
}

// IngressWarnings points out a class that only the older annotation names.
func IngressWarnings(ingress *networkingv1.Ingress) []string {
	_, annotated := ingress.Annotations[ingressClassKey]
	return complain(annotated && ingress.Spec.IngressClassName == nil, `annotation "`+ingressClassKey+`" is deprecated, please use 'spec.ingressClassName' instead`)
}

func (r *report) ingressPath(at *field.Path, route *networkingv1.HTTPIngressPath) {
	if route.PathType == nil {
		r.required(at.Child("pathType"), "pathType must be specified")
		return
	}
	path := route.Path
	refuse := func(cause bool, detail string) { r.each(at.Child("path"), path, complain(cause, detail)) }
	switch *route.PathType {
	case networkingv1.PathTypeExact, networkingv1.PathTypePrefix:
		refuse(!strings.HasPrefix(path, "/"), "must be an absolute path")
		for _, part := range []string{"//", "/./", "/../", "%2f", "%2F"} {
			refuse(strings.Contains(path, part), fmt.Sprintf("must not contain '%s'", part))
		}
		for _, end := range []string{"/..", "/."} {
			refuse(strings.HasSuffix(path, end), fmt.Sprintf("cannot end with '%s'", end))
		}
	case networkingv1.PathTypeImplementationSpecific:
		refuse(path != "" && !strings.HasPrefix(path, "/"), "must be an absolute path")
	default:
		oneOf(r, at.Child("pathType"), *route.PathType, "Exact", "ImplementationSpecific", "Prefix")
	}
	r.backend(at.Child("backend"), &route.Backend)
}

func (r *report) backend(at *field.Path, backend *networkingv1.IngressBackend) {
	switch service, other := backend.Service, backend.Resource; {
	case service != nil && other != nil:
		r.invalid(at, "", "cannot set both resource and service backends")
	case other != nil:
		r.typedReference(at.Child("resource"), other.APIGroup, other.Kind, other.Name)
	case service == nil:
		r.invalid(at, "", "resource or service backend is required")
	default:
		r.need(at.Child("service", "name"), service.Name, validation.IsDNS1035Label)
		switch port := service.Port; {
		case port.Name != "" && port.Number != 0:
			r.invalid(at, "", "cannot set both port name & port number")
		case port.Name != "":
			r.may(at.Child("service", "port", "name"), port.Name, validation.IsValidPortName)
		case port.Number != 0:
			r.port(at.Child("service", "port", "number"), port.Number)
		default:
			r.required(at, "port name or number is required")
		}
	}
}

func (r *report) typedReference(at *field.Path, group *string, kind, name string) {
	r.ifSet(at.Child("apiGroup"), group, dnsName)
	r.need(at.Child("kind"), kind, content.IsPathSegmentName)
	r.need(at.Child("name"), name, content.IsPathSegmentName)
}

// IngressStatus checks a write to an Ingress's status.
func IngressStatus(ingress, _ *networkingv1.Ingress) field.ErrorList {
	var r report
	for i, balancer := range ingress.Status.LoadBalancer.Ingress {
		r.balancer(statusPath.Child("loadBalancer", "ingress").Index(i), balancer.IP, balancer.Hostname)
	}
	return r.errs
}

// IngressStatusWarnings points out addresses in an odd form.
func IngressStatusWarnings(ingress *networkingv1.Ingress) []string {
	var w warnings
	for i, balancer := range ingress.Status.LoadBalancer.Ingress {
		if balancer.IP != "" {
			w.ip(statusPath.Child("loadBalancer", "ingress").Index(i), balancer.IP)
		}
	}
	return w
}

// IngressClass checks an IngressClass.
func IngressClass(class *networkingv1.IngressClass) field.ErrorList {
	var r report
	r.tooLong(specPath.Child("controller"), class.Spec.Controller, 250)
	r.add(validation.IsDomainPrefixedPath(specPath.Child("controller"), class.Spec.Controller)...)
	ref, at := class.Spec.Parameters, specPath.Child("parameters")
	if ref == nil {
		return r.errs
	}
	r.typedReference(at, ref.APIGroup, ref.Kind, ref.Name)
	oneOf(&r, at.Child("scope"), *ref.Scope, "Cluster", "Namespace")
	switch at := at.Child("namespace"); {
	case *ref.Scope == "Namespace" && ref.Namespace == nil:
		r.required(at, "`parameters.scope` is set to 'Namespace'")
	case *ref.Scope == "Namespace":
		r.ifSet(at, ref.Namespace, dnsLabel)
	case *ref.Scope == "Cluster" && ref.Namespace != nil:
		r.forbidden(at, "`parameters.scope` is set to 'Cluster'")
	}
	return r.errs
}

// IngressClassUpdate keeps the controller.
func IngressClassUpdate(class, old *networkingv1.IngressClass) field.ErrorList {
	return check(func(r *report) {
		immutable(r, specPath.Child("controller"), class.Spec.Controller, old.Spec.Controller)
	})
}
