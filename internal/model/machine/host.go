package machine

import (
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

// VolumeAffinity pins a volume to the nodes of a host.
func VolumeAffinity(host string) *corev1.VolumeNodeAffinity {
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: miniplanev1.LabelHost, Operator: corev1.NodeSelectorOpIn, Values: []string{host}}},
	}}}}
}
