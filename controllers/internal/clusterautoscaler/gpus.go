package clusterautoscaler

import corev1 "k8s.io/api/core/v1"

// gpuLabels name the type of a node's GPUs on GKE, EKS, AKS and under Cluster API. Upstream reads
// that of the one cloud that it runs in; our nodes may come from any.
var gpuLabels = [...]string{
	"cloud.google.com/gke-accelerator", "k8s.amazonaws.com/accelerator", "kubernetes.azure.com/accelerator", "cluster-api/accelerator",
}

var gpuResources = [...]corev1.ResourceName{"nvidia.com/gpu", "habana.ai/gaudi", "amd.com/gpu", "microsoft.com/directx"}

// gkeDRALabel marks a node whose GPUs are in ResourceSlices, and never in its allocatable.
const gkeDRALabel = "cloud.google.com/gke-gpu-dra-driver"

func gpuType(node *corev1.Node) (kind string, labelled bool) {
	for _, label := range gpuLabels {
		if kind, ok := node.Labels[label]; ok {
			return kind, true
		}
	}
	return "", false
}

// gpusIn returns the first kind of GPU of which a list has any.
func gpusIn(list corev1.ResourceList) (corev1.ResourceName, int64) {
	for _, name := range gpuResources {
		if count := list[name]; count.Sign() > 0 {
			return name, count.Value()
		}
	}
	return "", 0
}

// awaitsGPUs reports whether a node's label promises GPUs that its driver has yet to offer.
func awaitsGPUs(node *corev1.Node) bool {
	if _, labelled := gpuType(node); !labelled {
		return false
	}
	_, count := gpusIn(node.Status.Allocatable)
	return count == 0 && node.Labels[gkeDRALabel] != "true"
}

func hasGPUs(node *corev1.Node) bool {
	_, labelled := gpuType(node)
	_, count := gpusIn(node.Status.Allocatable)
	return labelled || count > 0
}
