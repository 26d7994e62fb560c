package kinds

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/internalform"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
)

// What version 1 has no field for travels in annotations, so that a client of that version loses
// nothing.
const (
	carriedMetrics        = "autoscaling.alpha.kubernetes.io/metrics"
	carriedCurrentMetrics = "autoscaling.alpha.kubernetes.io/current-metrics"
	carriedConditions     = "autoscaling.alpha.kubernetes.io/conditions"
	carriedBehavior       = "autoscaling.alpha.kubernetes.io/behavior"
)

type autoscalerV1 = autoscalingv1.HorizontalPodAutoscaler

var autoscalersV1 = resource.Declare(resource.Spec[*autoscalerV1]{
	Names: in("all", namespaced(autoscalingv1.SchemeGroupVersion, "HorizontalPodAutoscaler", "horizontalpodautoscalers", "hpa")),
	Default: func(o *autoscalerV1) {
		o.Spec.MinReplicas = ptr.To(ptr.Deref(o.Spec.MinReplicas, 1))
		if o.Spec.TargetCPUUtilizationPercentage == nil && o.Annotations[carriedMetrics] == "" {
			o.Spec.TargetCPUUtilizationPercentage = ptr.To[int32](defaults.CPUPercent)
		}
	},
	Validate: func(o *autoscalerV1) field.ErrorList { return validate.HorizontalPodAutoscaler(asWritten(o)) },
	Status: &resource.Status[*autoscalerV1]{Copy: func(dst, src *autoscalerV1) {
		dst.Status, dst.Annotations = src.Status, maps.Clone(dst.Annotations)
		for _, key := range []string{carriedCurrentMetrics, carriedConditions} {
			delete(dst.Annotations, key)
			if value, ok := src.Annotations[key]; ok {
				metav1.SetMetaDataAnnotation(&dst.ObjectMeta, key, value)
			}
		}
	}, Validate: func(o, _ *autoscalerV1) field.ErrorList {
		return validate.HorizontalPodAutoscalerStatus(autoscalerToV2(o), nil)
	}},
	View: &resource.View[*autoscalerV1]{
		Of: HorizontalPodAutoscalers,
		FromStored: func(_ context.Context, stored resource.Object) (*autoscalerV1, error) {
			return autoscalerToV1(stored.(*autoscaler))
		},
		ToStored: func(_ context.Context, o *autoscalerV1) (resource.Object, error) { return autoscalerToV2(o), nil },
	},
	Columns: viewColumns(autoscalerToV2, autoscalerColumns()),
})

func autoscalerToV1(hpa *autoscaler) (*autoscalerV1, error) {
	v1 := &autoscalerV1{
		ObjectMeta: *hpa.ObjectMeta.DeepCopy(),
		Spec: autoscalingv1.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv1.CrossVersionObjectReference(hpa.Spec.ScaleTargetRef),
			MinReplicas:    hpa.Spec.MinReplicas, MaxReplicas: hpa.Spec.MaxReplicas,
		},
		Status: autoscalingv1.HorizontalPodAutoscalerStatus{
			ObservedGeneration: hpa.Status.ObservedGeneration, LastScaleTime: hpa.Status.LastScaleTime,
			CurrentReplicas: hpa.Status.CurrentReplicas, DesiredReplicas: hpa.Status.DesiredReplicas,
		},
	}
	others := slices.Clone(hpa.Spec.Metrics)
	if i := slices.IndexFunc(others, func(m autoscalingv2.MetricSpec) bool {
		return m.Resource != nil && m.Resource.Name == corev1.ResourceCPU && m.Resource.Target.AverageUtilization != nil
	}); i >= 0 {
		v1.Spec.TargetCPUUtilizationPercentage = others[i].Resource.Target.AverageUtilization
		others = slices.Delete(others, i, i+1)
	}
	for _, metric := range hpa.Status.CurrentMetrics {
		if metric.Resource != nil && metric.Resource.Name == corev1.ResourceCPU {
			v1.Status.CurrentCPUUtilizationPercentage = metric.Resource.Current.AverageUtilization
		}
	}
	for key, value := range map[string]any{
		carriedMetrics: each(others, metricToV1), carriedCurrentMetrics: each(hpa.Status.CurrentMetrics, metricStatusToV1),
		carriedBehavior: internalform.Of(hpa.Spec.Behavior), carriedConditions: hpa.Status.Conditions,
	} {
		encoded, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		if text := string(encoded); text != "null" && text != "[]" {
			metav1.SetMetaDataAnnotation(&v1.ObjectMeta, key, text)
		}
	}
	return v1, nil
}

func autoscalerToV2(v1 *autoscalerV1) *autoscaler {
	hpa := asWritten(v1)
	defaults.HorizontalPodAutoscaler(hpa)
	return hpa
}

// asWritten is autoscalerToV2 without the defaults of version 2, which come only after validation.
func asWritten(v1 *autoscalerV1) *autoscaler {
	hpa := &autoscaler{
		ObjectMeta: *v1.ObjectMeta.DeepCopy(),
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference(v1.Spec.ScaleTargetRef),
			MinReplicas:    v1.Spec.MinReplicas, MaxReplicas: v1.Spec.MaxReplicas,
		},
		Status: autoscalingv2.HorizontalPodAutoscalerStatus{
			ObservedGeneration: v1.Status.ObservedGeneration, LastScaleTime: v1.Status.LastScaleTime,
			CurrentReplicas: v1.Status.CurrentReplicas, DesiredReplicas: v1.Status.DesiredReplicas,
		},
	}
	if percent := v1.Status.CurrentCPUUtilizationPercentage; percent != nil {
		hpa.Status.CurrentMetrics = []autoscalingv2.MetricStatus{{
			Type:     autoscalingv2.ResourceMetricSourceType,
			Resource: &autoscalingv2.ResourceMetricStatus{Name: corev1.ResourceCPU, Current: autoscalingv2.MetricValueStatus{AverageUtilization: percent}},
		}}
	}
	if current := carried[[]autoscalingv1.MetricStatus](hpa, carriedCurrentMetrics); current != nil {
		hpa.Status.CurrentMetrics = each(current, metricStatusToV2)
	}
	hpa.Spec.Metrics = each(carried[[]autoscalingv1.MetricSpec](hpa, carriedMetrics), metricToV2)
	hpa.Status.Conditions = carried[[]autoscalingv2.HorizontalPodAutoscalerCondition](hpa, carriedConditions)
	if behavior := carried[autoscalingv2.HorizontalPodAutoscalerBehavior](hpa, carriedBehavior); behavior.ScaleUp != nil || behavior.ScaleDown != nil {
		hpa.Spec.Behavior = &behavior
	}
	if percent := v1.Spec.TargetCPUUtilizationPercentage; percent != nil {
		hpa.Spec.Metrics = append(hpa.Spec.Metrics, defaults.CPUTarget(*percent))
	}
	return hpa
}

// carried takes an annotation off an autoscaler, and returns what it holds. As upstream does, it passes over one that does not parse.
func carried[T any](hpa *autoscaler, key string) (value T) {
	var parsed T
	if json.Unmarshal([]byte(hpa.Annotations[key]), &parsed) == nil {
		value = parsed
	}
	delete(hpa.Annotations, key)
	return value
}
