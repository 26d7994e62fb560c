package dump

import (
	"cmp"
	"math"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	"k8s.io/utils/ptr"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// A use is what a container uses, in millicores and bytes.
type use map[corev1.ResourceName]int64

func (u use) annotations() map[string]string {
	annotations := map[string]string{}
	if milli, ok := u[corev1.ResourceCPU]; ok {
		annotations[miniplanev1.AnnotationCPU] = resource.NewMilliQuantity(milli, resource.DecimalSI).String()
	}
	if size, ok := u[corev1.ResourceMemory]; ok {
		annotations[miniplanev1.AnnotationMemory] = resource.NewQuantity(size, resource.BinarySI).String()
	}
	return annotations
}

func amountOf(list corev1.ResourceList, name corev1.ResourceName) int64 {
	amount := list[name]
	if name == corev1.ResourceCPU {
		return amount.MilliValue()
	}
	return amount.Value()
}

// within keeps a use from getting its container killed, as it evidently has not.
func (u use) within(container *corev1.Container) use {
	if limit := amountOf(container.Resources.Limits, corev1.ResourceMemory); limit > 0 && u[corev1.ResourceMemory] > limit {
		u[corev1.ResourceMemory] = limit
	}
	return u
}

// lasting returns the containers of a pod that run on.
func lasting(pod *corev1.Pod) []corev1.Container {
	return append(slices.Clone(pod.Spec.Containers), slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool { return !podstate.Sidecar(&c) })...)
}

// measured returns what the dump's PodMetrics say of a container, or nil.
func (c *cluster) measured(pod *corev1.Pod, container *corev1.Container) use {
	for _, metrics := range ptr.Deref(c.usage[kube.KeyOf(pod)], metricsv1beta1.PodMetrics{}).Containers {
		if metrics.Name == container.Name {
			return use{corev1.ResourceCPU: amountOf(metrics.Usage, corev1.ResourceCPU), corev1.ResourceMemory: amountOf(metrics.Usage, corev1.ResourceMemory)}.within(container)
		}
	}
	return nil
}

func (c *cluster) annotateUsage() {
	for _, pod := range c.pods {
		if c.usage[kube.KeyOf(pod)] == nil {
			continue
		}
		for _, container := range lasting(pod) {
			for key, value := range c.measured(pod, &container).annotations() {
				annotate(pod, container.Name+"."+key, value)
			}
		}
	}
}

// addUsage gives a workload's new pods the mean use of those that it has. If it scales by itself, its CPU
// becomes a Load, so that the pods that are left take over from those that are lost.
func (c *cluster) addUsage(w workload, pods []*corev1.Pod, hpa *autoscalingv2.HorizontalPodAutoscaler) {
	if len(pods) == 0 || len(pods[0].Spec.Containers) == 0 {
		return
	}
	containers, mean := lasting(pods[0]), map[string]use{}
	for _, container := range containers {
		sum, count := use{}, int64(0)
		for _, pod := range pods {
			if u := c.measured(pod, &container); u != nil {
				sum[corev1.ResourceCPU], sum[corev1.ResourceMemory] = sum[corev1.ResourceCPU]+u[corev1.ResourceCPU], sum[corev1.ResourceMemory]+u[corev1.ResourceMemory]
				count++
			}
		}
		if count > 0 {
			mean[container.Name] = use{corev1.ResourceCPU: sum[corev1.ResourceCPU] / count, corev1.ResourceMemory: sum[corev1.ResourceMemory] / count}
		}
	}
	if hpa != nil && len(mean) == 0 {
		mean = steadyUse(hpa, containers)
		c.account.change("given the usage that keeps its autoscaler still, for want of PodMetrics", w)
	}
	first := containers[0].Name
	if milli, ok := mean[first][corev1.ResourceCPU]; ok && hpa != nil {
		makeUp(c, kube.Loads, "with the CPU that an autoscaled workload uses", &miniplanev1.Load{ObjectMeta: named(w.GetNamespace(), w.GetName()), Spec: miniplanev1.LoadSpec{
			Selector: *w.selector, Points: []miniplanev1.LoadPoint{{CPU: resource.NewMilliQuantity(milli*int64(len(pods)), resource.DecimalSI)}},
		}})
		mean[first][corev1.ResourceCPU] = 0
		for _, pod := range pods {
			delete(pod.Annotations, first+"."+miniplanev1.AnnotationCPU)
		}
	}
	for _, container := range containers {
		if u := mean[container.Name]; len(u) > 0 {
			c.addProfile(w, container.Name, u.within(&container).annotations())
		}
	}
}

// steadyUse returns, by container, a use at which an autoscaler keeps the replicas that it has: the one that
// its status shows if that does, and else its target.
func steadyUse(hpa *autoscalingv2.HorizontalPodAutoscaler, containers []corev1.Container) map[string]use {
	uses := map[string]use{}
	for _, metric := range hpa.Spec.Metrics {
		var source autoscalingv2.ContainerResourceMetricSource
		switch {
		case metric.Resource != nil:
			source.Name, source.Target = metric.Resource.Name, metric.Resource.Target
		case metric.ContainerResource != nil:
			source = *metric.ContainerResource
		default:
			continue
		}
		meant := slices.DeleteFunc(slices.Clone(containers), func(c corev1.Container) bool { return cmp.Or(source.Container, c.Name) != c.Name })
		var requested int64
		for _, container := range meant {
			requested += amountOf(container.Resources.Requests, source.Name)
		}
		total := float64(requested) * float64(ptr.Deref(source.Target.AverageUtilization, 0)) / 100
		if value := source.Target.AverageValue; value != nil {
			total = float64(amountOf(corev1.ResourceList{source.Name: *value}, source.Name))
		}
		total *= steadyRatio(hpa, source)
		for _, container := range meant {
			part := 1 / float64(len(meant))
			if requested > 0 {
				part = float64(amountOf(container.Resources.Requests, source.Name)) / float64(requested)
			}
			if uses[container.Name] == nil {
				uses[container.Name] = use{}
			}
			uses[container.Name][source.Name] = int64(math.Round(total * part))
		}
	}
	return uses
}

// steadyRatio returns a metric's last value as a part of its target, or 1 if that would change the replicas.
func steadyRatio(hpa *autoscalingv2.HorizontalPodAutoscaler, source autoscalingv2.ContainerResourceMetricSource) float64 {
	ratio := 1.0
	for _, metric := range hpa.Status.CurrentMetrics {
		if metric.Resource == nil || metric.Resource.Name != source.Name || source.Container != "" {
			continue
		}
		if current, target := metric.Resource.Current, source.Target; current.AverageUtilization != nil && ptr.Deref(target.AverageUtilization, 0) > 0 {
			ratio = float64(*current.AverageUtilization) / float64(*target.AverageUtilization)
		} else if current.AverageValue != nil && target.AverageValue != nil && !target.AverageValue.IsZero() {
			ratio = current.AverageValue.AsApproximateFloat64() / target.AverageValue.AsApproximateFloat64()
		}
	}
	replicas := hpa.Status.CurrentReplicas
	if wanted := int32(math.Ceil(ratio * float64(replicas))); min(max(wanted, ptr.Deref(hpa.Spec.MinReplicas, 1)), hpa.Spec.MaxReplicas) != replicas {
		return 1
	}
	return ratio
}
