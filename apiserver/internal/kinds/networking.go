package kinds

import (
	"cmp"
	"path"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
)

var ingresses = resource.Declare(resource.Spec[*networkingv1.Ingress]{
	Names:          namespaced(networkingv1.SchemeGroupVersion, "Ingress", "ingresses", "ing"),
	Validate:       validate.Ingress,
	ValidateCreate: validate.NewIngress,
	Warnings:       validate.IngressWarnings,
	UpdateWarnings: noWarnings[*networkingv1.Ingress],
	Changed:        specChanged[*networkingv1.Ingress],
	Status:         &resource.Status[*networkingv1.Ingress]{Validate: validate.IngressStatus, Warnings: validate.IngressStatusWarnings},
	Columns: table(
		text("Class", func(o *networkingv1.Ingress) string { return optional(o.Spec.IngressClassName, none) }),
		text("Hosts", func(o *networkingv1.Ingress) string {
			hosts := each(o.Spec.Rules, func(rule networkingv1.IngressRule) string { return rule.Host })
			return firstThree(slices.DeleteFunc(hosts, func(host string) bool { return host == "" }), "*")
		}),
		text("Address", func(o *networkingv1.Ingress) string {
			return join(o.Status.LoadBalancer.Ingress, func(i networkingv1.IngressLoadBalancerIngress) string { return cmp.Or(i.IP, i.Hostname) })
		}),
		text("Ports", func(o *networkingv1.Ingress) string {
			if len(o.Spec.TLS) > 0 {
				return "80, 443"
			}
			return "80"
		}),
	),
})

// IngressClasses declares the IngressClass.
var IngressClasses = resource.Declare(resource.Spec[*networkingv1.IngressClass]{
	Names:          cluster(networkingv1.SchemeGroupVersion, "IngressClass", "ingressclasses"),
	Default:        defaults.IngressClass,
	Validate:       validate.IngressClass,
	ValidateUpdate: validate.IngressClassUpdate,
	Changed:        specChanged[*networkingv1.IngressClass],
	Columns: table(
		text("Controller", func(o *networkingv1.IngressClass) string { return o.Spec.Controller }),
		text("Parameters", func(o *networkingv1.IngressClass) string {
			ref := o.Spec.Parameters
			if ref == nil {
				return none
			}
			return schema.GroupKind{Group: optional(ref.APIGroup, ""), Kind: ref.Kind}.String() + "/" + ref.Name
		}),
	),
})

// NetworkPolicies declares the NetworkPolicy.
var NetworkPolicies = resource.Declare(resource.Spec[*networkingv1.NetworkPolicy]{
	Names:          namespaced(networkingv1.SchemeGroupVersion, "NetworkPolicy", "networkpolicies", "netpol"),
	Default:        defaults.NetworkPolicy,
	Validate:       validate.NetworkPolicy,
	Warnings:       validate.NetworkPolicyWarnings,
	UpdateWarnings: func(o, _ *networkingv1.NetworkPolicy) []string { return validate.NetworkPolicyWarnings(o) },
	Changed:        specChanged[*networkingv1.NetworkPolicy],
	Columns:        table(text("Pod-Selector", func(o *networkingv1.NetworkPolicy) string { return metav1.FormatLabelSelector(&o.Spec.PodSelector) })),
})

// IPAddresses declares the IPAddress.
var IPAddresses = resource.Declare(resource.Spec[*networkingv1.IPAddress]{
	Names:          cluster(networkingv1.SchemeGroupVersion, "IPAddress", "ipaddresses", "ip"),
	Rules:          resource.Rules{ValidName: validate.AddressName},
	Validate:       validate.IPAddress,
	ValidateUpdate: validate.IPAddressUpdate,
	Columns: named(text("ParentRef", func(o *networkingv1.IPAddress) string {
		ref := o.Spec.ParentRef
		if ref == nil {
			return none
		}
		return path.Join(strings.ToLower(schema.GroupResource{Group: ref.Group, Resource: ref.Resource}.String()), ref.Namespace, ref.Name)
	})),
})

// ServiceCIDRs declares the ServiceCIDR.
var ServiceCIDRs = resource.Declare(resource.Spec[*networkingv1.ServiceCIDR]{
	Names:          cluster(networkingv1.SchemeGroupVersion, "ServiceCIDR", "servicecidrs"),
	Rules:          resource.Rules{KeepStatusOnCreate: true},
	ValidateCreate: validate.ServiceCIDR,
	ValidateUpdate: validate.ServiceCIDRUpdate,
	Status:         &resource.Status[*networkingv1.ServiceCIDR]{},
	Columns:        table(text("CIDRs", func(o *networkingv1.ServiceCIDR) string { return strings.Join(o.Spec.CIDRs, ",") })),
})
