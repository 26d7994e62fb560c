// Package metricsapi serves metrics.k8s.io, custom.metrics.k8s.io and external.metrics.k8s.io. It
// stores nothing: usage comes from the kubelets, and named metrics from Loads or from Prometheus.
package metricsapi

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/apiserver/internal/subresource/forward"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// API serves the three groups.
type API struct {
	Registry *registry.Registry
	Catalog  *rest.Catalog
	Kubelets *forward.Kubelets
	// Now tells the cluster's time.
	Now func() time.Time
	// Prometheus, if set, answers for the named metrics in place of the Loads.
	Prometheus *Prometheus
}

// Groups returns the group versions to add to the catalog.
func (a *API) Groups() []rest.Group {
	read := []string{"get", "list"}
	return append(a.namedGroups(), rest.Group{
		GroupVersion: metricsv1beta1.SchemeGroupVersion, Handle: readOnly(a.serveUsage),
		Resources: func(context.Context) ([]metav1.APIResource, error) {
			return []metav1.APIResource{
				{Name: "nodes", Kind: "NodeMetrics", Verbs: read},
				{Name: "pods", Kind: "PodMetrics", Verbs: read, Namespaced: true},
			}, nil
		},
	})
}

func readOnly(handle rest.Handler) rest.Handler {
	return func(c *rest.Call) error {
		if c.Verb != "get" && c.Verb != "list" {
			return rest.WrongMethod()
		}
		return handle(c)
	}
}

func selectorIn(c *rest.Call, parameter string) (labels.Selector, error) {
	selector, err := labels.Parse(c.Query.Get(parameter))
	if err != nil {
		return nil, apierrors.NewBadRequest("the " + parameter + " is invalid: " + err.Error())
	}
	return selector, nil
}

func typeMeta(version schema.GroupVersion, kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: version.String(), Kind: kind}
}

func (a *API) serveUsage(c *rest.Call) error {
	selector, err := selectorIn(c, "labelSelector")
	if err != nil {
		return err
	}
	byField, err := fields.ParseSelector(c.Query.Get("fieldSelector"))
	if err != nil {
		return apierrors.NewBadRequest("the fieldSelector is invalid: " + err.Error())
	}
	unwanted := func(m *metav1.ObjectMeta) bool {
		return !byField.Matches(fields.Set{"metadata.name": m.Name, "metadata.namespace": m.Namespace})
	}
	version, one := metricsv1beta1.SchemeGroupVersion, c.Verb == "get"
	switch {
	case c.Subresource != "":
		return rest.NoSuchPath()
	case c.Resource == "nodes" && c.Namespace == "":
		items := slices.DeleteFunc(a.nodeMetrics(c.Context(), c.Name, selector), func(m metricsv1beta1.NodeMetrics) bool { return unwanted(&m.ObjectMeta) })
		if !one {
			return c.Reply(http.StatusOK, &metricsv1beta1.NodeMetricsList{TypeMeta: typeMeta(version, "NodeMetricsList"), Items: items})
		} else if len(items) > 0 {
			items[0].TypeMeta = typeMeta(version, "NodeMetrics")
			return c.Reply(http.StatusOK, &items[0])
		}
	case c.Resource == "pods" && (c.Namespace != "" || !one):
		items := slices.DeleteFunc(a.podMetrics(c.Context(), c.Key(), selector), func(m metricsv1beta1.PodMetrics) bool { return unwanted(&m.ObjectMeta) })
		if !one {
			return c.Reply(http.StatusOK, &metricsv1beta1.PodMetricsList{TypeMeta: typeMeta(version, "PodMetricsList"), Items: items})
		} else if len(items) > 0 {
			items[0].TypeMeta = typeMeta(version, "PodMetrics")
			return c.Reply(http.StatusOK, &items[0])
		}
	default:
		return rest.NoSuchPath()
	}
	return apierrors.NewNotFound(c.GVR().GroupResource(), c.Name)
}

func (a *API) nodeMetrics(ctx context.Context, name string, selector labels.Selector) []metricsv1beta1.NodeMetrics {
	items, now := []metricsv1beta1.NodeMetrics{}, metav1.NewTime(a.Now())
	for _, usage := range a.Kubelets.NodeUsage(ctx, name, selector) {
		for _, used := range usage.Nodes {
			if node, ok := registry.Cached[*corev1.Node](a.Registry, kinds.Nodes, kube.Key{Name: used.Name}); ok {
				items = append(items, metricsv1beta1.NodeMetrics{
					ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels, CreationTimestamp: now},
					Timestamp:  now, Window: metav1.Duration{Duration: kubeletapi.Window}, Usage: used.Amounts(),
				})
			}
		}
	}
	slices.SortFunc(items, func(a, b metricsv1beta1.NodeMetrics) int { return cmp.Compare(a.Name, b.Name) })
	return items
}

// podUsage gathers what the kubelets say of the pods that match, in order of key.
func (a *API) podUsage(ctx context.Context, key kube.Key, selector labels.Selector) []kubeletapi.PodUsage {
	var pods []kubeletapi.PodUsage
	for _, usage := range a.Kubelets.PodUsage(ctx, key, selector) {
		pods = append(pods, usage.Pods...)
	}
	slices.SortFunc(pods, func(a, b kubeletapi.PodUsage) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return pods
}

func (a *API) podMetrics(ctx context.Context, key kube.Key, selector labels.Selector) []metricsv1beta1.PodMetrics {
	return kubeletapi.PodMetrics(a.podUsage(ctx, key, selector), a.Now())
}
