package runner

import "github.com/prometheus/client_golang/prometheus"

// Metrics counts what the runners of a process do.
type Metrics struct {
	reconciles    *prometheus.CounterVec
	failures      *prometheus.CounterVec
	droppedEvents prometheus.Counter
}

// NewMetrics registers the runners' counters.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	m := &Metrics{
		reconciles: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "miniplane_reconciles_total", Help: "Keys that each queue has worked on.",
		}, []string{"queue"}),
		failures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "miniplane_reconcile_failures_total", Help: "Keys that each queue had to try again.",
		}, []string{"queue"}),
		droppedEvents: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "miniplane_events_dropped_total", Help: "Events that overflowed the queue or could not be written.",
		}),
	}
	registry.MustRegister(m.reconciles, m.failures, m.droppedEvents)
	return m
}
