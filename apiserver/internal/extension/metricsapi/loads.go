package metricsapi

import (
	"context"

	"k8s.io/apimachinery/pkg/labels"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// loads answers from the Loads: a pod has its share, and any other object the namespace's total.
type loads struct{ *API }

func (l loads) externalNames(context.Context) (names []string, _ error) {
	for _, load := range registry.List[*miniplanev1.Load](l.Registry, kinds.Loads, "") {
		names = append(names, behaviour.MetricNames(load)...)
	}
	return names, nil
}

func (l loads) customNames(ctx context.Context) (names []string, err error) {
	metrics, err := l.externalNames(ctx)
	for _, metric := range metrics {
		names = append(names, "pods/"+metric, "namespaces/"+metric, "services/"+metric)
	}
	return names, err
}

// external gives one series for each Load, with the Load's labels. One without labels answers to any selector.
func (l loads) external(_ context.Context, q question) (all []series, _ error) {
	for _, load := range registry.List[*miniplanev1.Load](l.Registry, kinds.Loads, q.namespace) {
		value, ok := behaviour.DemandOf(load, l.Now()).Metrics[q.metric]
		if ok && (len(load.Labels) == 0 || q.metricSelector.Matches(labels.Set(load.Labels))) {
			all = append(all, series{load.Labels, value})
		}
	}
	return all, nil
}

func (l loads) custom(ctx context.Context, q question) (map[string]float64, error) {
	totals, err := l.external(ctx, q)
	if totals == nil || q.namespace == "" {
		return nil, err
	}
	values := map[string]float64{}
	if q.resource == kinds.Pods.GroupResource() {
		for _, pod := range l.podUsage(ctx, kube.Key{Namespace: q.namespace}, q.selector) {
			if share, ok := pod.Metrics[q.metric]; ok {
				values[pod.Name] = share
			}
		}
		return values, nil
	}
	for _, name := range q.names {
		for _, s := range totals {
			values[name] += s.value
		}
	}
	return values, nil
}
