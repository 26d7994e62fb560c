package allocate

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
)

// Families returns the rule that gives a Service its IP families, and refuses those that the cluster lacks.
func Families(has []corev1.IPFamily) registry.Rule {
	return func(o, old resource.Object) field.ErrorList {
		service, ok := o.(*corev1.Service)
		if !ok || service.Spec.Type == corev1.ServiceTypeExternalName {
			return nil
		}
		var before corev1.ServiceSpec
		if old != nil {
			before = old.(*corev1.Service).Spec
		}
		return completeFamilies(&service.Spec, &before, has)
	}
}

var policyPath = field.NewPath("spec", "ipFamilyPolicy")

func completeFamilies(spec, old *corev1.ServiceSpec, has []corev1.IPFamily) field.ErrorList {
	// A Service with neither an address nor pods does not depend on the cluster's families.
	detached := func(spec *corev1.ServiceSpec) bool {
		return spec.ClusterIP == corev1.ClusterIPNone && len(spec.Selector) == 0
	}
	if len(spec.IPFamilies) > 0 && slices.Equal(spec.IPFamilies, old.IPFamilies) && slices.Equal(spec.ClusterIPs, old.ClusterIPs) &&
		ptr.Equal(spec.IPFamilyPolicy, old.IPFamilyPolicy) && detached(spec) == detached(old) {
		return nil // it stays as it is, even if the cluster has changed
	}
	if spec.IPFamilyPolicy == nil {
		spec.IPFamilyPolicy = ptr.To(corev1.IPFamilyPolicySingleStack)
		if detached(spec) {
			*spec.IPFamilyPolicy = corev1.IPFamilyPolicyRequireDualStack
		}
	}
	if errs := validate.ServiceAddresses(spec); errs != nil {
		return errs
	}
	if errs := append(holdToPolicy(spec, old), inferFamilies(spec, has)...); errs != nil {
		return errs
	}
	if detached(spec) {
		has = []corev1.IPFamily{has[0], otherFamily(has[0])}
	}
	var errs field.ErrorList
	if *spec.IPFamilyPolicy == corev1.IPFamilyPolicyRequireDualStack && len(has) < 2 {
		errs = append(errs, field.Invalid(policyPath, spec.IPFamilyPolicy, "this cluster is not configured for dual-stack services"))
	}
	for i, family := range spec.IPFamilies {
		if !slices.Contains(has, family) {
			errs = append(errs, field.Invalid(field.NewPath("spec", "ipFamilies").Index(i), family, "not configured on this cluster"))
		}
	}
	if len(spec.IPFamilies) == 0 {
		spec.IPFamilies = []corev1.IPFamily{has[0]}
	}
	if *spec.IPFamilyPolicy != corev1.IPFamilyPolicySingleStack && len(spec.IPFamilies) == 1 && len(has) == 2 {
		spec.IPFamilies = append(spec.IPFamilies, otherFamily(spec.IPFamilies[0]))
	}
	return errs
}

// holdToPolicy lets a Service have a second family only under a dual policy, and lose it only with that.
func holdToPolicy(spec, old *corev1.ServiceSpec) (errs field.ErrorList) {
	refuse := func(cause bool, detail string) {
		if cause {
			errs = append(errs, field.Invalid(policyPath, spec.IPFamilyPolicy, detail))
		}
	}
	if *spec.IPFamilyPolicy != corev1.IPFamilyPolicySingleStack {
		refuse(len(spec.ClusterIPs) == 1 && len(old.ClusterIPs) == 2, "must be 'SingleStack' to release the secondary cluster IP")
		refuse(len(spec.IPFamilies) == 1 && len(old.IPFamilies) == 2, "must be 'SingleStack' to release the secondary IP family")
		return errs
	}
	if len(old.ClusterIPs) == 2 && slices.Equal(spec.ClusterIPs, old.ClusterIPs) {
		spec.ClusterIPs = spec.ClusterIPs[:1]
	}
	if len(old.IPFamilies) == 2 && slices.Equal(spec.IPFamilies, old.IPFamilies) {
		spec.IPFamilies = spec.IPFamilies[:1]
	}
	const dual = "must be 'RequireDualStack' or 'PreferDualStack' when multiple "
	refuse(len(spec.ClusterIPs) == 2, dual+"cluster IPs are specified")
	refuse(len(spec.IPFamilies) == 2, dual+"IP families are specified")
	return errs
}

// inferFamilies adds those of the addresses that the Service names.
func inferFamilies(spec *corev1.ServiceSpec, has []corev1.IPFamily) (errs field.ErrorList) {
	for i, address := range spec.ClusterIPs {
		family := corev1.IPv4Protocol
		if netutils.IsIPv6String(address) {
			family = corev1.IPv6Protocol
		}
		switch {
		case address == corev1.ClusterIPNone || i < len(spec.IPFamilies):
		case slices.Contains(has, family):
			spec.IPFamilies = append(spec.IPFamilies, family)
		default:
			errs = append(errs, field.Invalid(field.NewPath("spec", "clusterIPs").Index(i), spec.ClusterIPs, fmt.Sprintf("%s is not configured on this cluster", family)))
		}
	}
	return errs
}

func otherFamily(family corev1.IPFamily) corev1.IPFamily {
	if family == corev1.IPv4Protocol {
		return corev1.IPv6Protocol
	}
	return corev1.IPv4Protocol
}
