package validate

import (
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/utils/ptr"
)

// HorizontalPodAutoscaler checks a HorizontalPodAutoscaler.
func HorizontalPodAutoscaler(hpa *autoscalingv2.HorizontalPodAutoscaler) field.ErrorList {
	var r report
	spec := &hpa.Spec
	fewest := ptr.Deref(spec.MinReplicas, 1)
	if fewest < 1 {
		r.invalid(specPath.Child("minReplicas"), fewest, "must be greater than or equal to 1")
	}
	if spec.MaxReplicas < 1 {
		r.invalid(specPath.Child("maxReplicas"), spec.MaxReplicas, "must be greater than 0")
	}
	if spec.MaxReplicas < fewest {
		r.invalid(specPath.Child("maxReplicas"), spec.MaxReplicas, "must be greater than or equal to `minReplicas`")
	}
	target := spec.ScaleTargetRef
	r.reference(specPath.Child("scaleTargetRef"), target.Kind, target.Name)
	if version, err := schema.ParseGroupVersion(target.APIVersion); err != nil {
		r.invalid(specPath.Child("scaleTargetRef", "apiVersion"), target.APIVersion, err.Error())
	} else if version.Group == "" && target.Kind != "ReplicationController" {
		r.invalid(specPath.Child("scaleTargetRef", "apiVersion"), target.APIVersion, "apiVersion must specify API group")
	}
	for i, metric := range spec.Metrics {
		r.metric(specPath.Child("metrics").Index(i), metric)
	}
	if fewest == 0 && !slices.ContainsFunc(spec.Metrics, func(m autoscalingv2.MetricSpec) bool { return m.Object != nil || m.External != nil }) {
		r.forbidden(specPath.Child("metrics"), "must specify at least one Object or External metric to support scaling to zero replicas")
	}
	if spec.Behavior != nil {
		r.scalingRules(specPath.Child("behavior", "scaleUp"), spec.Behavior.ScaleUp)
		r.scalingRules(specPath.Child("behavior", "scaleDown"), spec.Behavior.ScaleDown)
	}
	return r.errs
}

// HorizontalPodAutoscalerStatus checks a write to an autoscaler's status.
func HorizontalPodAutoscalerStatus(hpa, _ *autoscalingv2.HorizontalPodAutoscaler) field.ErrorList {
	return check(func(r *report) {
		r.counts(tally{"currentReplicas", hpa.Status.CurrentReplicas}, tally{"desiredReplicas", hpa.Status.DesiredReplicas})
	})
}

func (r *report) reference(at *field.Path, kind, name string) {
	r.need(at.Child("kind"), kind, content.IsPathSegmentName)
	r.need(at.Child("name"), name, content.IsPathSegmentName)
}

func (r *report) metric(at *field.Path, m autoscalingv2.MetricSpec) {
	if m.Type == "" {
		r.required(at.Child("type"), "must specify a metric source type")
	}
	oneOf(r, at.Child("type"), m.Type, "ContainerResource", "External", "Object", "Pods", "Resource")
	sources := slices.DeleteFunc([]choice{
		{"object", m.Object != nil}, {"external", m.External != nil}, {"pods", m.Pods != nil},
		{"resource", m.Resource != nil}, {"containerResource", m.ContainerResource != nil},
	}, func(c choice) bool { return !c.set })
	var named string
	if slices.Contains([]autoscalingv2.MetricSourceType{"ContainerResource", "External", "Object", "Pods", "Resource"}, m.Type) {
		named = strings.ToLower(string(m.Type[:1])) + string(m.Type[1:])
		if !slices.Contains(sources, choice{named, true}) {
			r.required(at.Child(named), "must populate information for the given metric source")
		}
	}
	for i, source := range sources {
		if i == 0 {
			r.metricSource(at.Child(source.name), source.name, m)
		}
		if len(sources) > 1 && source.name != named {
			r.forbidden(at.Child(source.name), "must populate the given metric source only")
		}
	}
}

func (r *report) metricSource(at *field.Path, source string, m autoscalingv2.MetricSpec) {
	lacks := func(cause bool, detail string) {
		if cause {
			r.required(at.Child("target", "averageValue"), detail)
		}
	}
	switch source {
	case "resource":
		r.resourceMetric(at, m.Resource.Name, m.Resource.Target)
	case "containerResource":
		r.resourceMetric(at, m.ContainerResource.Name, m.ContainerResource.Target)
		if m.ContainerResource.Name != "" {
			r.containerResource(at.Child("name"), m.ContainerResource.Name)
		}
		if m.ContainerResource.Container == "" {
			r.required(at.Child("container"), "must specify a container")
		}
		r.may(at.Child("container"), m.ContainerResource.Container, dnsLabel)
	case "pods":
		r.namedMetric(at, m.Pods.Metric, m.Pods.Target)
		lacks(m.Pods.Target.AverageValue == nil, "must specify a positive target averageValue")
	case "object":
		described := m.Object.DescribedObject
		r.reference(at.Child("describedObject"), described.Kind, described.Name)
		if _, err := schema.ParseGroupVersion(described.APIVersion); err != nil {
			r.invalid(at.Child("describedObject", "apiVersion"), described.APIVersion, err.Error())
		}
		r.namedMetric(at, m.Object.Metric, m.Object.Target)
		lacks(m.Object.Target.Value == nil && m.Object.Target.AverageValue == nil, "must set either a target value or averageValue")
	case "external":
		target := m.External.Target
		r.namedMetric(at, m.External.Metric, target)
		lacks(target.Value == nil && target.AverageValue == nil, "must set either a target value for metric or a per-pod target")
		if target.Value != nil && target.AverageValue != nil {
			r.forbidden(at.Child("target", "value"), "may not set both a target value for metric and a per-pod target")
		}
	}
}

func (r *report) resourceMetric(at *field.Path, name corev1.ResourceName, target autoscalingv2.MetricTarget) {
	if name == "" {
		r.required(at.Child("name"), "must specify a resource name")
	}
	r.metricTarget(at.Child("target"), target)
	switch given(target.AverageUtilization != nil, target.AverageValue != nil) {
	case 0:
		r.required(at.Child("target", "averageUtilization"), "must set either a target raw value or a target utilization")
	case 2:
		r.forbidden(at.Child("target", "averageValue"), "may not set both a target raw value and a target utilization")
	}
}

func (r *report) namedMetric(at *field.Path, metric autoscalingv2.MetricIdentifier, target autoscalingv2.MetricTarget) {
	if metric.Name == "" {
		r.required(at.Child("metric", "name"), "must specify a metric name")
	}
	r.may(at.Child("metric", "name"), metric.Name, content.IsPathSegmentName)
	r.metricTarget(at.Child("target"), target)
}

func (r *report) metricTarget(at *field.Path, target autoscalingv2.MetricTarget) {
	if target.Type == "" {
		r.required(at.Child("type"), "must specify a metric target type")
	}
	if target.Type != autoscalingv2.UtilizationMetricType && target.Type != autoscalingv2.ValueMetricType && target.Type != autoscalingv2.AverageValueMetricType {
		r.invalid(at.Child("type"), target.Type, "must be either Utilization, Value, or AverageValue")
	}
	positive := func(name string, amount *resource.Quantity) {
		if amount != nil && amount.Sign() <= 0 {
			r.invalid(at.Child(name), amount, "must be positive")
		}
	}
	positive("value", target.Value)
	positive("averageValue", target.AverageValue)
	if percent := ptr.Deref(target.AverageUtilization, 1); percent < 1 {
		r.invalid(at.Child("averageUtilization"), percent, "must be greater than 0")
	}
}

func (r *report) scalingRules(at *field.Path, rules *autoscalingv2.HPAScalingRules) {
	if rules == nil {
		return
	}
	window := ptr.Deref(rules.StabilizationWindowSeconds, 0)
	r.each(at.Child("stabilizationWindowSeconds"), window, append(complain(window < 0, "must be greater than or equal to zero"), complain(window > 3600, "must be less than or equal to 3600")...))
	oneOfIfSet(r, at.Child("selectPolicy"), rules.SelectPolicy, "Disabled", "Max", "Min")
	if len(rules.Policies) == 0 {
		r.required(at.Child("policies"), "must specify at least one Policy")
	}
	for i, policy := range rules.Policies {
		at := at.Child("policies").Index(i)
		oneOf(r, at.Child("type"), policy.Type, autoscalingv2.PercentScalingPolicy, autoscalingv2.PodsScalingPolicy)
		if policy.Value <= 0 {
			r.invalid(at.Child("value"), policy.Value, "must be greater than zero")
		}
		positive(r, at.Child("periodSeconds"), &policy.PeriodSeconds, "must be greater than zero")
		r.each(at.Child("periodSeconds"), policy.PeriodSeconds, complain(policy.PeriodSeconds > 1800, "must be less than or equal to 1800"))
	}
}

// VerticalPodAutoscaler checks a VerticalPodAutoscaler.
func VerticalPodAutoscaler(vpa *vpav1.VerticalPodAutoscaler) field.ErrorList {
	var r report
	spec := &vpa.Spec
	if spec.TargetRef == nil {
		r.required(specPath.Child("targetRef"), "must name the workload whose pods are sized")
	} else {
		r.reference(specPath.Child("targetRef"), spec.TargetRef.Kind, spec.TargetRef.Name)
	}
	r.startupBoost(specPath, spec.StartupBoost)
	if len(spec.Recommenders) > 1 {
		r.add(field.TooMany(specPath.Child("recommenders"), len(spec.Recommenders), 1))
	} else if slices.Contains(spec.Recommenders, nil) {
		r.required(specPath.Child("recommenders").Index(0), "")
	}
	if policy, at := spec.UpdatePolicy, specPath.Child("updatePolicy"); policy != nil {
		oneOfIfSet(&r, at.Child("updateMode"), policy.UpdateMode,
			vpav1.UpdateModeOff, vpav1.UpdateModeInitial, vpav1.UpdateModeRecreate, vpav1.UpdateModeInPlaceOrRecreate, vpav1.UpdateModeInPlace, vpav1.UpdateModeAuto)
		if fewest := ptr.Deref(policy.MinReplicas, 1); fewest < 1 {
			r.invalid(at.Child("minReplicas"), fewest, "must be at least 1")
		}
		positive(&r, at.Child("evictAfterOOMSeconds"), policy.EvictAfterOOMSeconds, "must be at least 1")
		for i, rule := range policy.EvictionRequirements {
			needOneOf(&r, at.Child("evictionRequirements").Index(i).Child("changeRequirement"),
				ptr.Deref(rule, vpav1.EvictionRequirement{}).ChangeRequirement, vpav1.TargetHigherThanRequests, vpav1.TargetLowerThanRequests)
		}
	}
	for i, policy := range ptr.Deref(spec.ResourcePolicy, vpav1.PodResourcePolicy{}).ContainerPolicies {
		r.containerPolicy(specPath.Child("resourcePolicy", "containerPolicies").Index(i), policy)
	}
	return r.errs
}

// startupBoost refuses what would be stored and have no effect.
func (r *report) startupBoost(at *field.Path, boost *vpav1.StartupBoost) {
	if boost != nil {
		r.forbidden(at.Child("startupBoost"), "is newer than VPA 1.5, and miniplane boosts no pod: remove it")
	}
}

func (r *report) containerPolicy(at *field.Path, policy vpav1.ContainerResourcePolicy) {
	r.present(at.Child("containerName"), policy.ContainerName)
	oneOfIfSet(r, at.Child("mode"), policy.Mode, vpav1.ContainerScalingModeAuto, vpav1.ContainerScalingModeOff)
	oneOfIfSet(r, at.Child("controlledValues"), policy.ControlledValues,
		vpav1.ContainerControlledValuesRequestsAndLimits, vpav1.ContainerControlledValuesRequestsOnly)
	for i, name := range ptr.Deref(policy.ControlledResources, nil) {
		oneOf(r, at.Child("controlledResources").Index(i), name, corev1.ResourceCPU, corev1.ResourceMemory)
	}
	r.startupBoost(at, policy.StartupBoost)
	if ratio := policy.OOMBumpUpRatio; ratio != nil && (ratio.CmpInt64(1) < 0 || ratio.CmpInt64(1000) > 0) {
		r.invalid(at.Child("oomBumpUpRatio"), ratio.String(), "must be from 1 to 1000")
	}
	if bump := policy.OOMMinBumpUp; bump != nil && (bump.Sign() < 0 || bump.CmpInt64(1e14) > 0) {
		r.invalid(at.Child("oomMinBumpUp"), bump.String(), "must be from 0 to 100T")
	}
	positive(r, at.Child("memoryAggregationIntervalSeconds"), policy.MemoryAggregationIntervalSeconds, "must be at least 1")
	positive(r, at.Child("memoryAggregationIntervalCount"), policy.MemoryAggregationIntervalCount, "must be at least 1")
	r.computeResources(at.Child("minAllowed"), policy.MinAllowed)
	r.computeResources(at.Child("maxAllowed"), policy.MaxAllowed)
	for name, least := range policy.MinAllowed {
		if most, ok := policy.MaxAllowed[name]; ok && least.Cmp(most) > 0 {
			r.invalid(at.Child("maxAllowed").Key(string(name)), most.String(), "must not be below minAllowed, which is "+least.String())
		}
	}
}
