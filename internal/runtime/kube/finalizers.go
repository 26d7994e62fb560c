package kube

// The finalizers that keep a claim while a pod uses it, and a volume while a claim is bound to it.
const (
	ClaimProtection  = "kubernetes.io/pvc-protection"
	VolumeProtection = "kubernetes.io/pv-protection"
)
