package kube

// The finalizers that keep a claim, a volume and a VolumeAttributesClass while they are in use.
const (
	ClaimProtection           = "kubernetes.io/pvc-protection"
	VolumeProtection          = "kubernetes.io/pv-protection"
	AttributesClassProtection = "kubernetes.io/vac-protection"
)
