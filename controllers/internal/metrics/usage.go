package metrics

import (
	"context"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Usage returns the CPU and memory use of the selected pods.
func (c Client) Usage(ctx context.Context, namespace string, pods labels.Selector) ([]metricsv1beta1.PodMetrics, error) {
	if meter := c.Nearby.Shortcut(); meter != nil {
		usage := meter.PodUsage(kube.Key{Namespace: namespace}, pods)
		return kubeletapi.PodMetrics(usage.Pods, usage.Time), nil
	}
	path := kube.Path(metricsv1beta1.SchemeGroupVersion.WithResource("pods"), kube.Key{Namespace: namespace})
	list, err := get[metricsv1beta1.PodMetricsList](ctx, c, "resource", path, url.Values{"labelSelector": {pods.String()}})
	return list.Items, err
}

// Sample is one pod's value of a metric, in thousandths.
type Sample struct {
	Value  int64
	At     time.Time
	Window time.Duration
}

// Samples returns, by name, what the selected pods or one container of each use of a resource, and how long time
// alone leaves that as it is, if that is known.
func (c Client) Samples(ctx context.Context, namespace string, pods labels.Selector, name corev1.ResourceName, container string) (_ map[string]Sample, steadyUntil time.Time, _ error) {
	meter := c.Nearby.Shortcut()
	if meter == nil || name != corev1.ResourceCPU && name != corev1.ResourceMemory {
		usage, err := c.Usage(ctx, namespace, pods)
		return SamplesOf(usage, name, container), steadyUntil, err
	}
	// Hundreds of autoscalers ask on each tick, so no quantity is made on the way.
	usage := meter.PodUsage(kube.Key{Namespace: namespace}, pods)
	samples, at := make(map[string]Sample, len(usage.Pods)), usage.Time.Truncate(time.Second)
	for _, pod := range usage.Pods {
		s, counted := Sample{At: at, Window: kubeletapi.Window}, false
		for _, c := range pod.Containers {
			if container != "" && c.Name != container {
				continue
			}
			counted = true
			if name == corev1.ResourceCPU {
				s.Value += c.MilliCPU
			} else {
				s.Value += 1000 * c.Memory
			}
		}
		if counted {
			samples[pod.Name] = s
		}
	}
	return samples, usage.SteadyUntil, nil
}

// SamplesOf sums each pod's containers. A pod of which one lacks the resource has no sample.
func SamplesOf(usage []metricsv1beta1.PodMetrics, name corev1.ResourceName, container string) map[string]Sample {
	samples := map[string]Sample{}
	for _, pod := range usage {
		s := Sample{At: pod.Timestamp.Time, Window: pod.Window.Duration}
		counted := false
		complete := true
		for _, c := range pod.Containers {
			if container == "" || c.Name == container {
				value, ok := c.Usage[name]
				s.Value += value.MilliValue()
				counted = true
				complete = complete && ok
			}
		}
		if counted && complete {
			samples[pod.Name] = s
		}
	}
	return samples
}
