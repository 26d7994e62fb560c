// Package metrics reads the three metrics APIs, which are all that the autoscalers know of usage.
package metrics

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	customv1beta2 "k8s.io/metrics/pkg/apis/custom_metrics/v1beta2"
	externalv1beta1 "k8s.io/metrics/pkg/apis/external_metrics/v1beta1"

	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// timeout bounds the wait for a back end. It waits for the network, so it is wall time.
const timeout = 30 * time.Second

// Client reads metrics through the apiserver.
type Client struct {
	API *kube.Client
	// Nearby spares usage the way there, where nobody could tell.
	Nearby *kubeletapi.Nearby
}

// OfPods returns a custom metric of the selected pods.
func (c Client) OfPods(ctx context.Context, namespace string, pods labels.Selector, metric autoscalingv2.MetricIdentifier) ([]customv1beta2.MetricValue, error) {
	return c.custom(ctx, "/namespaces/"+namespace+"/pods/*", pods, metric)
}

// OfObject returns a custom metric of one object, of a resource such as "ingresses.networking.k8s.io".
func (c Client) OfObject(ctx context.Context, resource string, key kube.Key, metric autoscalingv2.MetricIdentifier) ([]customv1beta2.MetricValue, error) {
	path := "/" + resource + "/" + key.Name
	if resource == kube.Namespaces.Resource {
		path += "/metrics"
	} else if key.Namespace != "" {
		path = "/namespaces/" + key.Namespace + path
	}
	return c.custom(ctx, path, labels.Everything(), metric)
}

func (c Client) custom(ctx context.Context, objects string, selector labels.Selector, metric autoscalingv2.MetricIdentifier) ([]customv1beta2.MetricValue, error) {
	series, err := seriesOf(metric)
	if err != nil {
		return nil, err
	}
	path := "/apis/" + customv1beta2.SchemeGroupVersion.String() + objects + "/" + metric.Name
	list, err := get[customv1beta2.MetricValueList](ctx, c, "custom", path, url.Values{"labelSelector": {selector.String()}, "metricLabelSelector": {series}})
	return list.Items, err
}

// External returns the series of an external metric.
func (c Client) External(ctx context.Context, namespace string, metric autoscalingv2.MetricIdentifier) ([]externalv1beta1.ExternalMetricValue, error) {
	series, err := seriesOf(metric)
	if err != nil {
		return nil, err
	}
	path := kube.Path(externalv1beta1.SchemeGroupVersion.WithResource(metric.Name), kube.Key{Namespace: namespace})
	list, err := get[externalv1beta1.ExternalMetricValueList](ctx, c, "external", path, url.Values{"labelSelector": {series}})
	return list.Items, err
}

func seriesOf(metric autoscalingv2.MetricIdentifier) (string, error) {
	if problems := content.IsPathSegmentName(metric.Name); len(problems) > 0 {
		return "", fmt.Errorf("the metric's name %s", problems[0])
	}
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(metric.Selector, &metav1.LabelSelector{}))
	if err != nil {
		return "", err
	}
	return selector.String(), nil
}

func get[List any](ctx context.Context, c Client, api, path string, query url.Values) (List, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	list, err := kube.JSON[List](ctx, c.API, kube.Request{Path: path, Query: query})
	if err != nil {
		err = fmt.Errorf("unable to fetch metrics from %s metrics API: %w", api, err)
	}
	return list, err
}
