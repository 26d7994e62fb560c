package kubeletapi

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
)

// Window is the span that a sample of the metrics API claims to cover. Simulated usage is exact at any moment.
const Window = 15 * time.Second

// PodMetrics returns usage as the metrics API gives it.
func PodMetrics(pods []PodUsage, at time.Time) []metricsv1beta1.PodMetrics {
	items, now := make([]metricsv1beta1.PodMetrics, len(pods)), metav1.NewTime(at).Rfc3339Copy()
	for i, pod := range pods {
		items[i] = metricsv1beta1.PodMetrics{
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels, CreationTimestamp: now},
			Timestamp:  now, Window: metav1.Duration{Duration: Window},
		}
		for _, used := range pod.Containers {
			items[i].Containers = append(items[i].Containers, metricsv1beta1.ContainerMetrics{Name: used.Name, Usage: used.Amounts()})
		}
	}
	return items
}

// Amounts returns what is used, as quantities.
func (c Consumer) Amounts() corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(c.MilliCPU, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(c.Memory, resource.BinarySI),
	}
}
