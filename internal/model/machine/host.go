package machine

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
)

// The names of the Leases in kube-system by which hosts claim addresses start with these.
const (
	// AddressBlockLease goes on with a number, and is held by a host.
	AddressBlockLease = "miniplane-addresses-"
	// FixedAddressLease goes on with an address, and is held by a pod's NAMESPACE/NAME.
	FixedAddressLease = "miniplane-fixed-ip-"
)

// VolumeAffinity pins a volume to the nodes of a host and, unless it is nil, to those within an affinity of one term.
func VolumeAffinity(host string, within *corev1.VolumeNodeAffinity) *corev1.VolumeNodeAffinity {
	requirements := []corev1.NodeSelectorRequirement{{Key: miniplanev1.LabelHost, Operator: corev1.NodeSelectorOpIn, Values: []string{host}}}
	if within != nil {
		requirements = append(requirements, within.Required.NodeSelectorTerms[0].MatchExpressions...)
	}
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: requirements}}}}
}

// PinsTo reports whether an affinity is one that VolumeAffinity gives for a host, and names no other host.
func PinsTo(affinity *corev1.VolumeNodeAffinity, host string) bool {
	if affinity == nil || affinity.Required == nil || len(affinity.Required.NodeSelectorTerms) != 1 {
		return false
	}
	requirements := affinity.Required.NodeSelectorTerms[0].MatchExpressions
	return len(requirements) > 0 && requirements[0].Key == miniplanev1.LabelHost && !slices.ContainsFunc(requirements, func(r corev1.NodeSelectorRequirement) bool {
		return r.Key == miniplanev1.LabelHost && (r.Operator != corev1.NodeSelectorOpIn || !slices.Equal(r.Values, []string{host}))
	})
}

// RenewEvery is the period of the ticks on which a host renews its nodes' Leases.
const RenewEvery = 10 * time.Second
