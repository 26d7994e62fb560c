package kinds

import (
	"cmp"
	"fmt"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
)

type autoscaler = autoscalingv2.HorizontalPodAutoscaler

// HorizontalPodAutoscalers declares the HorizontalPodAutoscaler in the version that is stored.
var HorizontalPodAutoscalers = resource.Declare(resource.Spec[*autoscaler]{
	Names:    in("all", namespaced(autoscalingv2.SchemeGroupVersion, "HorizontalPodAutoscaler", "horizontalpodautoscalers", "hpa")),
	Default:  defaults.HorizontalPodAutoscaler,
	Validate: validate.HorizontalPodAutoscaler,
	Status:   &resource.Status[*autoscaler]{Validate: validate.HorizontalPodAutoscalerStatus},
	Columns:  autoscalerColumns(),
})

func autoscalerColumns() []resource.Column[*autoscaler] {
	return table(
		text("Reference", func(o *autoscaler) string { return o.Spec.ScaleTargetRef.Kind + "/" + o.Spec.ScaleTargetRef.Name }),
		text("Targets", autoscalerTargets),
		text("MinPods", func(o *autoscaler) string { return optional(o.Spec.MinReplicas, unset) }),
		count("MaxPods", func(o *autoscaler) int32 { return o.Spec.MaxReplicas }),
		count("Replicas", func(o *autoscaler) int32 { return o.Status.CurrentReplicas }),
	)
}

func autoscalerTargets(hpa *autoscaler) string {
	var targets []string
	for i, metric := range hpa.Spec.Metrics {
		var status autoscalingv2.MetricStatus
		if i < len(hpa.Status.CurrentMetrics) {
			status = hpa.Status.CurrentMetrics[i]
		}
		targets = append(targets, metricCell(metric, status))
	}
	if len(targets) > 2 {
		return fmt.Sprintf("%s + %d more...", strings.Join(targets[:2], ", "), len(targets)-2)
	}
	return cmp.Or(strings.Join(targets, ", "), none)
}

func metricCell(spec autoscalingv2.MetricSpec, status autoscalingv2.MetricStatus) string {
	switch {
	case spec.Resource != nil:
		current := ptr.Deref(status.Resource, autoscalingv2.ResourceMetricStatus{}).Current
		return string(spec.Resource.Name) + ": " + progress(current, spec.Resource.Target, "")
	case spec.ContainerResource != nil:
		current := ptr.Deref(status.ContainerResource, autoscalingv2.ContainerResourceMetricStatus{}).Current
		return string(spec.ContainerResource.Name) + ": " + progress(current, spec.ContainerResource.Target, "")
	case spec.Pods != nil:
		return progress(ptr.Deref(status.Pods, autoscalingv2.PodsMetricStatus{}).Current, spec.Pods.Target, "")
	case spec.Object != nil:
		return progress(ptr.Deref(status.Object, autoscalingv2.ObjectMetricStatus{}).Current, spec.Object.Target, " (avg)")
	case spec.External != nil:
		return progress(ptr.Deref(status.External, autoscalingv2.ExternalMetricStatus{}).Current, spec.External.Target, " (avg)")
	}
	return "<unknown type>"
}

func progress(current autoscalingv2.MetricValueStatus, target autoscalingv2.MetricTarget, averaged string) string {
	switch {
	case target.AverageValue != nil:
		return optional(current.AverageValue, unknown) + "/" + optional(target.AverageValue, "") + averaged
	case target.AverageUtilization == nil:
		return optional(current.Value, unknown) + "/" + optional(target.Value, "<auto>")
	case current.AverageUtilization == nil:
		return fmt.Sprintf("%s/%d%%", unknown, *target.AverageUtilization)
	}
	return fmt.Sprintf("%d%%/%d%%", *current.AverageUtilization, *target.AverageUtilization)
}
