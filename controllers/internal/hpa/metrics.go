package hpa

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/controllers/internal/metrics"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// proposal is what one metric asks for.
type proposal struct {
	replicas int32
	// subject names the metric in conditions and Events.
	subject string
	status  autoscalingv2.MetricStatus
	// failure is the reason to give for err.
	failure string
	err     error
	// steadyUntil is zero unless the metric is known to stay as it is.
	steadyUntil time.Time
}

// query is a workload with what is needed to ask for its metrics.
type query struct {
	*controller
	workload
	namespace string
	selector  labels.Selector
	requested map[requestOf]map[string]int64
}

var (
	errNoMetrics = errors.New("no metrics returned from the metrics API")
	errNoTarget  = errors.New("the metric has no positive target of a kind that suits it")
)

func (q query) propose(ctx context.Context, spec autoscalingv2.MetricSpec) proposal {
	p := proposal{status: autoscalingv2.MetricStatus{Type: spec.Type}, failure: "FailedGet" + string(spec.Type) + "Metric"}
	var current autoscalingv2.MetricValueStatus
	switch {
	case spec.Resource != nil:
		p.subject = describeResource(spec.Resource.Name, "resource", spec.Resource.Target)
		p.replicas, current, p.err = q.resource(ctx, &p.steadyUntil, spec.Resource.Name, "", spec.Resource.Target)
		p.status.Resource = &autoscalingv2.ResourceMetricStatus{Name: spec.Resource.Name, Current: current}
	case spec.ContainerResource != nil:
		source := spec.ContainerResource
		p.subject = describeResource(source.Name, "container resource", source.Target)
		p.replicas, current, p.err = q.resource(ctx, &p.steadyUntil, source.Name, source.Container, source.Target)
		p.status.ContainerResource = &autoscalingv2.ContainerResourceMetricStatus{Name: source.Name, Container: source.Container, Current: current}
	case spec.Pods != nil:
		p.subject = "pods metric " + spec.Pods.Metric.Name
		p.replicas, current, p.err = q.ofPods(ctx, spec.Pods)
		p.status.Pods = &autoscalingv2.PodsMetricStatus{Metric: spec.Pods.Metric, Current: current}
	case spec.Object != nil:
		p.subject = spec.Object.DescribedObject.Kind + " metric " + spec.Object.Metric.Name
		p.replicas, current, p.err = q.ofObject(ctx, spec.Object)
		p.status.Object = &autoscalingv2.ObjectMetricStatus{Metric: spec.Object.Metric, DescribedObject: spec.Object.DescribedObject, Current: current}
	case spec.External != nil:
		p.subject = "external metric " + spec.External.Metric.Name
		p.replicas, current, p.err = q.external(ctx, spec.External)
		p.status.External = &autoscalingv2.ExternalMetricStatus{Metric: spec.External.Metric, Current: current}
	default:
		p.subject = "metric"
		p.failure = "InvalidMetricSourceType"
		p.err = fmt.Errorf("unknown metric source type %q", spec.Type)
	}
	if p.err != nil {
		p.status = autoscalingv2.MetricStatus{}
		p.err = fmt.Errorf("failed to get %s: %w", p.subject, p.err)
	}
	return p
}

func describeResource(name corev1.ResourceName, scope string, target autoscalingv2.MetricTarget) string {
	if target.AverageValue != nil {
		return fmt.Sprintf("%s %s", name, scope)
	}
	return fmt.Sprintf("%s %s utilization (percentage of request)", name, scope)
}

func (q query) resource(ctx context.Context, steadyUntil *time.Time, name corev1.ResourceName, container string, target autoscalingv2.MetricTarget) (_ int32, current autoscalingv2.MetricValueStatus, _ error) {
	samples, until, err := q.metrics.Samples(ctx, q.namespace, q.selector, name, container)
	if err != nil {
		return 0, current, err
	}
	*steadyUntil = until
	m := podMetric{samples: samples, cpu: name == corev1.ResourceCPU, target: thousandths(target.AverageValue)}
	if target.AverageValue == nil && target.AverageUtilization != nil {
		m.target = int64(*target.AverageUtilization)
		of := requestOf{name, container}
		if q.requested[of] == nil {
			q.requested[of], err = q.requests(name, container)
		}
		if err != nil {
			return 0, current, err
		}
		m.requests = q.requested[of]
	}
	return q.average(m)
}

func (q query) ofPods(ctx context.Context, source *autoscalingv2.PodsMetricSource) (int32, autoscalingv2.MetricValueStatus, error) {
	values, err := q.metrics.OfPods(ctx, q.namespace, q.selector, source.Metric)
	if err != nil {
		return 0, autoscalingv2.MetricValueStatus{}, err
	}
	m := podMetric{samples: map[string]metrics.Sample{}, target: thousandths(source.Target.AverageValue)}
	for _, v := range values {
		m.samples[v.DescribedObject.Name] = metrics.Sample{Value: v.Value.MilliValue()}
	}
	return q.average(m)
}

func (q query) average(m podMetric) (_ int32, current autoscalingv2.MetricValueStatus, _ error) {
	switch {
	case m.target <= 0:
		return 0, current, errNoTarget
	case len(q.workload.pods) == 0:
		return 0, current, errNoPods
	case len(m.samples) == 0:
		return 0, current, errNoMetrics
	}
	replicas, r, err := q.perPod(m)
	current.AverageValue = resource.NewMilliQuantity(r.average, resource.DecimalSI)
	if m.requests != nil {
		current.AverageUtilization = new(ceil(float64(r.utilization)))
	}
	return replicas, current, err
}

func (q query) ofObject(ctx context.Context, source *autoscalingv2.ObjectMetricSource) (_ int32, current autoscalingv2.MetricValueStatus, _ error) {
	described := source.DescribedObject
	kind, ok := q.scales.Kinds.Kind(described.APIVersion, described.Kind)
	if !ok {
		return 0, current, fmt.Errorf("no matches for kind %q in version %q", described.Kind, described.APIVersion)
	}
	key := kube.Key{Name: described.Name}
	if kind.Namespaced {
		key.Namespace = q.namespace
	} else if kind.GroupResource() == kube.Namespaces.GroupResource() {
		key.Name = q.namespace // an autoscaler sees no other
	}
	values, err := q.metrics.OfObject(ctx, kind.GroupResource().String(), key, source.Metric)
	if err != nil || len(values) == 0 {
		return 0, current, cmp.Or(err, errNoMetrics)
	}
	return q.single(values[0].Value.MilliValue(), source.Target)
}

func (q query) external(ctx context.Context, source *autoscalingv2.ExternalMetricSource) (int32, autoscalingv2.MetricValueStatus, error) {
	series, err := q.metrics.External(ctx, q.namespace, source.Metric)
	if err != nil || len(series) == 0 {
		return 0, autoscalingv2.MetricValueStatus{}, cmp.Or(err, errNoMetrics)
	}
	var sum int64
	for _, s := range series {
		sum += s.Value.MilliValue()
	}
	return q.single(sum, source.Target)
}

func (q query) single(value int64, target autoscalingv2.MetricTarget) (replicas int32, current autoscalingv2.MetricValueStatus, err error) {
	switch {
	case target.Type != autoscalingv2.ValueMetricType && thousandths(target.AverageValue) > 0:
		replicas, value = q.shared(value, thousandths(target.AverageValue))
		current.AverageValue = resource.NewMilliQuantity(value, resource.DecimalSI)
	case thousandths(target.Value) > 0:
		replicas, err = q.total(value, thousandths(target.Value))
		current.Value = resource.NewMilliQuantity(value, resource.DecimalSI)
	default:
		err = errNoTarget
	}
	return replicas, current, err
}

func thousandths(q *resource.Quantity) int64 {
	if q == nil {
		return 0
	}
	return q.MilliValue()
}
