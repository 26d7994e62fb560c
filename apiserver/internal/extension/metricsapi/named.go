package metricsapi

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	customv1beta1 "k8s.io/metrics/pkg/apis/custom_metrics/v1beta1"
	customv1beta2 "k8s.io/metrics/pkg/apis/custom_metrics/v1beta2"
	externalv1beta1 "k8s.io/metrics/pkg/apis/external_metrics/v1beta1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// A source stands behind the custom and the external metrics.
type source interface {
	// customNames lists RESOURCE/METRIC, and externalNames METRIC.
	customNames(context.Context) ([]string, error)
	externalNames(context.Context) ([]string, error)
	// custom returns a value for each object that has one, by name. It is nil for an unknown metric.
	custom(context.Context, question) (map[string]float64, error)
	// external is nil for an unknown metric.
	external(context.Context, question) ([]series, error)
}

// A question asks for one metric.
type question struct {
	namespace, metric string
	metricSelector    labels.Selector
	// Those for a custom metric name their objects, which selector has picked.
	resource schema.GroupResource
	names    []string
	selector labels.Selector
}

type series struct {
	labels map[string]string
	value  float64
}

func (a *API) source() source {
	if a.Prometheus != nil {
		return a.Prometheus
	}
	return loads{a}
}

func (a *API) namedGroups() []rest.Group {
	group := func(version schema.GroupVersion, kind string, handle rest.Handler, names func(source, context.Context) ([]string, error)) rest.Group {
		return rest.Group{GroupVersion: version, Handle: readOnly(handle), Resources: func(ctx context.Context) ([]metav1.APIResource, error) {
			// A source that is down offers nothing. An error would stall every client of discovery.
			offered, _ := names(a.source(), ctx)
			slices.Sort(offered)
			var resources []metav1.APIResource
			for _, name := range slices.Compact(offered) {
				of, _, isCustom := strings.Cut(name, "/")
				res := a.Catalog.Find(schema.ParseGroupResource(of))
				namespaced := !isCustom || res == nil || res.Namespaced
				resources = append(resources, metav1.APIResource{Name: name, Kind: kind, Namespaced: namespaced, Verbs: []string{"get"}})
			}
			return resources, nil
		}}
	}
	return []rest.Group{
		group(customv1beta2.SchemeGroupVersion, "MetricValueList", a.serveCustom, source.customNames),
		group(customv1beta1.SchemeGroupVersion, "MetricValueList", a.serveCustom, source.customNames),
		group(externalv1beta1.SchemeGroupVersion, "ExternalMetricValueList", a.serveExternal, source.externalNames),
	}
}

func (a *API) serveCustom(c *rest.Call) (err error) {
	q := question{namespace: c.Namespace, metric: c.Subresource, resource: schema.ParseGroupResource(c.Resource)}
	key := c.Key()
	if c.Resource == "metrics" && c.Subresource == "" { // of the namespace itself
		q.resource, q.metric, key = kinds.Namespaces.GroupResource(), c.Name, kube.Key{Name: c.Namespace}
	}
	res := served(a.Catalog.Resources()).find(q.resource.Group, q.resource.Resource)
	if res == nil || q.metric == "" || len(c.Rest) > 0 || res.Namespaced != (key.Namespace != "") {
		return rest.NoSuchPath()
	}
	q.resource = res.GroupResource()
	if q.selector, err = selectorIn(c, "labelSelector"); err != nil {
		return err
	}
	if q.metricSelector, err = selectorIn(c, "metricLabelSelector"); err != nil {
		return err
	}
	if q.names, err = a.described(c.Context(), res, key, q.selector); err != nil {
		return err
	}
	values, err := a.source().custom(c.Context(), q)
	if err != nil {
		return err
	}
	if _, ok := values[key.Name]; values == nil || !ok && key.Name != customv1beta2.AllObjects {
		return noMetric(q.metric + " for " + q.resource.String() + " " + key.Name)
	}

	selector, _ := metav1.ParseToLabelSelector(q.metricSelector.String())
	if q.metricSelector.Empty() {
		selector = nil
	}
	list := &customv1beta2.MetricValueList{TypeMeta: typeMeta(c.GVR().GroupVersion(), "MetricValueList"), Items: []customv1beta2.MetricValue{}}
	for _, name := range q.names {
		if value, ok := values[name]; ok {
			list.Items = append(list.Items, customv1beta2.MetricValue{
				DescribedObject: corev1.ObjectReference{APIVersion: res.GroupVersion().String(), Kind: res.Kind, Namespace: key.Namespace, Name: name},
				Metric:          customv1beta2.MetricIdentifier{Name: q.metric, Selector: selector},
				Timestamp:       metav1.NewTime(a.Now()), WindowSeconds: new(int64(kubeletapi.Window.Seconds())), Value: amount(value),
			})
		}
	}
	if c.Version == customv1beta1.SchemeGroupVersion.Version {
		return c.Reply(http.StatusOK, asV1beta1(list))
	}
	return c.Reply(http.StatusOK, list)
}

// described returns the names of the objects that a path names, or that "*" and a selector pick.
func (a *API) described(ctx context.Context, res *resource.Resource, key kube.Key, selector labels.Selector) ([]string, error) {
	if key.Name != customv1beta2.AllObjects {
		_, err := registry.Find[resource.Object](ctx, a.Registry, res, key)
		return []string{key.Name}, err
	}
	var names []string
	for _, o := range registry.List[resource.Object](a.Registry, res, key.Namespace) {
		if selector.Matches(labels.Set(o.GetLabels())) {
			names = append(names, o.GetName())
		}
	}
	return names, nil
}

func asV1beta1(list *customv1beta2.MetricValueList) *customv1beta1.MetricValueList {
	old := &customv1beta1.MetricValueList{TypeMeta: list.TypeMeta, Items: make([]customv1beta1.MetricValue, len(list.Items))}
	for i, item := range list.Items {
		old.Items[i] = customv1beta1.MetricValue{
			DescribedObject: item.DescribedObject, MetricName: item.Metric.Name, Selector: item.Metric.Selector,
			Timestamp: item.Timestamp, WindowSeconds: item.WindowSeconds, Value: item.Value,
		}
	}
	return old
}

func (a *API) serveExternal(c *rest.Call) error {
	if c.Namespace == "" || c.Name != "" {
		return rest.NoSuchPath()
	}
	selector, err := selectorIn(c, "labelSelector")
	if err != nil {
		return err
	}
	all, err := a.source().external(c.Context(), question{namespace: c.Namespace, metric: c.Resource, metricSelector: selector})
	if err != nil {
		return err
	}
	if all == nil {
		return noMetric(c.Resource + " in namespace " + c.Namespace)
	}
	list := &externalv1beta1.ExternalMetricValueList{
		TypeMeta: typeMeta(externalv1beta1.SchemeGroupVersion, "ExternalMetricValueList"), Items: make([]externalv1beta1.ExternalMetricValue, len(all)),
	}
	for i, s := range all {
		list.Items[i] = externalv1beta1.ExternalMetricValue{
			MetricName: c.Resource, MetricLabels: s.labels,
			Timestamp: metav1.NewTime(a.Now()), WindowSeconds: new(int64(kubeletapi.Window.Seconds())), Value: amount(s.value),
		}
	}
	return c.Reply(http.StatusOK, list)
}

func noMetric(what string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound, Message: fmt.Sprintf("the server could not find the metric %s", what),
	}}
}

// amount rounds a value to thousandths, and keeps it within what an autoscaler can add up.
func amount(value float64) quantity.Quantity {
	const most = 1e15
	return *quantity.NewMilliQuantity(int64(math.Round(max(min(value, most), -most)*1000)), quantity.DecimalSI)
}
