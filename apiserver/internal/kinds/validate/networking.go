package validate

import (
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"
)

// NetworkPolicy checks a NetworkPolicy.
func NetworkPolicy(policy *networkingv1.NetworkPolicy) field.ErrorList {
	var r report
	spec := &policy.Spec
	r.selector(specPath.Child("podSelector"), &spec.PodSelector)
	eachPolicyRule(spec, r.policyPort, r.policyPeer)
	if len(spec.PolicyTypes) > 2 {
		r.invalid(specPath.Child("policyTypes"), spec.PolicyTypes, "may not specify more than two policyTypes")
		return r.errs
	}
	for i, kind := range spec.PolicyTypes {
		oneOf(&r, specPath.Child("policyTypes").Index(i), kind, networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress)
	}
	return r.errs
}

func eachPolicyRule(spec *networkingv1.NetworkPolicySpec, port func(*field.Path, networkingv1.NetworkPolicyPort), peer func(*field.Path, networkingv1.NetworkPolicyPeer)) {
	rule := func(at *field.Path, ports []networkingv1.NetworkPolicyPort, direction string, peers []networkingv1.NetworkPolicyPeer) {
		for i := range ports {
			port(at.Child("ports").Index(i), ports[i])
		}
		for i := range peers {
			peer(at.Child(direction).Index(i), peers[i])
		}
	}
	for i, in := range spec.Ingress {
		rule(specPath.Child("ingress").Index(i), in.Ports, "from", in.From)
	}
	for i, out := range spec.Egress {
		rule(specPath.Child("egress").Index(i), out.Ports, "to", out.To)
	}
}

func (r *report) policyPort(at *field.Path, port networkingv1.NetworkPolicyPort) {
	oneOfIfSet(r, at.Child("protocol"), port.Protocol, "TCP", "UDP", "SCTP")
	if port.Port != nil {
		r.portOrName(at.Child("port"), *port.Port)
	}
	switch end, endAt := port.EndPort, at.Child("endPort"); {
	case end == nil:
	case port.Port == nil:
		r.invalid(endAt, *end, "may not be specified when `port` is not specified")
	case port.Port.Type == intstr.String:
		r.invalid(endAt, *end, "may not be specified when `port` is non-numeric")
	default:
		if *end < port.Port.IntVal {
			r.invalid(endAt, port.Port.IntVal, "must be greater than or equal to `port`")
		}
		r.port(endAt, *end)
	}
}

func (r *report) policyPeer(at *field.Path, peer networkingv1.NetworkPolicyPeer) {
	r.selector(at.Child("podSelector"), peer.PodSelector)
	r.selector(at.Child("namespaceSelector"), peer.NamespaceSelector)
	switch selects := peer.PodSelector != nil || peer.NamespaceSelector != nil; {
	case peer.IPBlock == nil && !selects:
		r.required(at, "must specify a peer")
	case peer.IPBlock != nil && selects:
		r.forbidden(at, "may not specify both ipBlock and another peer")
	}
	if peer.IPBlock == nil || !r.present(at.Child("ipBlock", "cidr"), peer.IPBlock.CIDR) {
		return
	}
	r.cidr(at.Child("ipBlock", "cidr"), peer.IPBlock.CIDR)
	_, block, err := netutils.ParseCIDRSloppy(peer.IPBlock.CIDR)
	if err != nil {
		return
	}
	for i, text := range peer.IPBlock.Except {
		at := at.Child("ipBlock", "except").Index(i)
		r.cidr(at, text)
		if _, except, err := netutils.ParseCIDRSloppy(text); err == nil {
			outer, _ := block.Mask.Size()
			inner, _ := except.Mask.Size()
			r.each(at, text, complain(!block.Contains(except.IP) || inner <= outer, "must be a strict subset of `cidr`"))
		}
	}
}

// NetworkPolicyWarnings points out address ranges in an odd form.
func NetworkPolicyWarnings(policy *networkingv1.NetworkPolicy) []string {
	var w warnings
	eachPolicyRule(&policy.Spec, func(*field.Path, networkingv1.NetworkPolicyPort) {}, func(at *field.Path, peer networkingv1.NetworkPolicyPeer) {
		if peer.IPBlock != nil {
			w.cidr(at.Child("ipBlock", "cidr"), peer.IPBlock.CIDR)
			for i, except := range peer.IPBlock.Except {
				w.cidr(at.Child("ipBlock", "except").Index(i), except)
			}
		}
	})
	return w
}

// AddressName checks the name of an IPAddress.
func AddressName(name string, _ bool) (complaints []string) {
	for _, err := range validation.IsValidIP(nil, name) {
		complaints = append(complaints, err.Detail)
	}
	return complaints
}

// IPAddress checks an IPAddress.
func IPAddress(address *networkingv1.IPAddress) field.ErrorList {
	var r report
	parent, at := address.Spec.ParentRef, specPath.Child("parentRef")
	if parent == nil {
		r.required(at, "")
		return r.errs
	}
	r.may(at.Child("group"), parent.Group, dnsName)
	r.need(at.Child("resource"), parent.Resource, content.IsPathSegmentName)
	r.need(at.Child("name"), parent.Name, content.IsPathSegmentName)
	r.may(at.Child("namespace"), parent.Namespace, content.IsPathSegmentName)
	return r.errs
}

// IPAddressUpdate keeps whose address it is.
func IPAddressUpdate(address, old *networkingv1.IPAddress) field.ErrorList {
	return check(func(r *report) { immutable(r, specPath.Child("parentRef"), address.Spec.ParentRef, old.Spec.ParentRef) })
}

// ServiceCIDR checks a ServiceCIDR.
func ServiceCIDR(o *networkingv1.ServiceCIDR) field.ErrorList {
	var r report
	at, blocks := specPath.Child("cidrs"), o.Spec.CIDRs
	switch {
	case len(blocks) == 0:
		r.required(at, "at least one CIDR required")
	case len(blocks) > 2:
		r.invalid(at, o.Spec, "may only hold up to 2 values")
	default:
		for i, block := range blocks {
			r.add(validation.IsValidCIDR(at.Index(i), block)...)
		}
		if dual, _ := netutils.IsDualStackCIDRStrings(blocks); len(blocks) == 2 && !dual && r.errs == nil {
			r.invalid(at, blocks, "may specify no more than one IP for each IP family, i.e 192.168.0.0/24 and 2001:db8::/64")
		}
	}
	return r.errs
}

// ServiceCIDRUpdate lets a ServiceCIDR gain a range of the other family, and no more.
func ServiceCIDRUpdate(o, old *networkingv1.ServiceCIDR) field.ErrorList {
	var r report
	at, blocks, had := specPath.Child("cidrs"), o.Spec.CIDRs, old.Spec.CIDRs
	if len(blocks) != len(had) && (len(had) != 1 || len(blocks) != 2) {
		immutable(&r, at, blocks, had)
		return r.errs
	}
	for i := range had {
		immutable(&r, at.Index(i), blocks[i], had[i])
	}
	if r.errs == nil && len(blocks) > len(had) {
		return ServiceCIDR(o)
	}
	return r.errs
}
