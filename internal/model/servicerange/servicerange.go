// Package servicerange is what ServiceCIDRs mean: the addresses that Services may have.
package servicerange

import (
	"net/netip"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// DefaultName is the name of the ServiceCIDR that every cluster has.
	DefaultName = "kubernetes"
	// Finalizer keeps a ServiceCIDR while an address depends on it.
	Finalizer = "networking.k8s.io/service-cidr-finalizer"
	// Allocator is the value of the label managed-by on the IPAddresses of Services.
	Allocator = "ipallocator.k8s.io"
)

// Ready is the condition of a ServiceCIDR from which addresses are given out.
func Ready() metav1.Condition {
	return metav1.Condition{Type: networkingv1.ServiceCIDRConditionReady, Status: metav1.ConditionTrue, Message: "Kubernetes Service CIDR is ready"}
}

// Open reports whether a new Service may have an address of a ServiceCIDR.
func Open(cidr *networkingv1.ServiceCIDR) bool {
	return cidr.DeletionTimestamp == nil && !meta.IsStatusConditionFalse(cidr.Status.Conditions, networkingv1.ServiceCIDRConditionReady)
}

// Contains reports whether an address is within one of some ranges, and neither its first nor, in IPv4, its last.
func Contains(ranges []string, address netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(text string) bool {
		prefix, err := netip.ParsePrefix(text)
		return err == nil && prefix.Contains(address) && prefix.Contains(address.Prev()) && (address.Is6() || prefix.Contains(address.Next()))
	})
}
