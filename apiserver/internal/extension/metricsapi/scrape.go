package metricsapi

import (
	"context"
	"net/http"
	"regexp"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// ScrapePath is where Prometheus reads the metrics of every simulated pod, since it cannot dial them.
const ScrapePath = "/metrics/pods"

// Scrape answers with each container's usage, and each pod's share of the metrics of its Loads.
func (a *API) Scrape(w http.ResponseWriter, r *http.Request) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(scrape{a, r.Context()})
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
}

type scrape struct {
	api *API
	ctx context.Context
}

var notInName = regexp.MustCompile(`^[0-9]|[^a-zA-Z0-9_]`)

// Describe implements prometheus.Collector. The names are not known beforehand.
func (scrape) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s scrape) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		if metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...); err == nil {
			out <- metric
		}
	}
	ofContainer := []string{"namespace", "pod", "container"}
	cpu := prometheus.NewDesc("container_cpu_usage_cores", "CPU that a simulated container uses.", ofContainer, nil)
	memory := prometheus.NewDesc("container_memory_working_set_bytes", "Memory that a simulated container uses.", ofContainer, nil)
	for _, pod := range s.api.podUsage(s.ctx, kube.Key{}, labels.Everything()) {
		for _, c := range pod.Containers {
			gauge(cpu, float64(c.MilliCPU)/1000, pod.Namespace, pod.Name, c.Name)
			gauge(memory, float64(c.Memory), pod.Namespace, pod.Name, c.Name)
		}
		for name, share := range pod.Metrics {
			desc := prometheus.NewDesc(notInName.ReplaceAllString(name, "_"), "A pod's share of a Load's metric.", ofContainer[:2], nil)
			gauge(desc, share, pod.Namespace, pod.Name)
		}
	}
}
