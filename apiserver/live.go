package apiserver

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/miniplane/miniplane/apiserver/internal/extension/backend"
	"github.com/miniplane/miniplane/apiserver/internal/extension/metricsapi"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/apiserver/internal/subresource"
	"github.com/miniplane/miniplane/apiserver/internal/subresource/forward"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
)

// addLiveState serves what is not stored but asked of the kubelets: logs, exec, ports and metrics.
func (s *Server) addLiveState() (err error) {
	s.kubelets = forward.New(s.objects, s.certificate, backend.EgressPolicy(s.options.AllowHosts).Dial, s.setup.Nearby)
	if !s.setup.Literal {
		s.setup.Nearby.Plain = s.onlookers.PlainMetrics
	}
	s.loops.Serve(func(ctx context.Context) error {
		<-ctx.Done()
		s.kubelets.Close()
		return nil
	})
	metrics := &metricsapi.API{Registry: s.objects, Catalog: s.catalog, Kubelets: s.kubelets, Now: s.setup.Clock.Now}
	prometheus := metricsapi.PrometheusOptions{
		URL: s.options.PrometheusURL, Rules: s.options.PrometheusRules, TokenFile: s.options.PrometheusTokenFile, CAFile: s.options.PrometheusCAFile,
	}
	if prometheus.URL != "" {
		metrics.Prometheus, err = metricsapi.NewPrometheus(prometheus, s.catalog.Resources, s.setup.Log)
	} else if prometheus != (metricsapi.PrometheusOptions{}) {
		err = errors.New("--prometheus-rules, --prometheus-token-file and --prometheus-ca-file need --prometheus-url")
	}
	s.addEndpoints(subresource.AdmitConnections(s.objects, s.catalog, s.kubelets.Endpoints())...)
	s.catalog.AddGroups(slices.DeleteFunc(metrics.Groups(), func(g rest.Group) bool { return !s.serves(g.WithResource("")) })...)
	network := &forward.Network{Kubelets: s.kubelets, Authorize: s.authorizer.Authorize, Caches: s.loops.Caches}
	s.route(network.ServeWalk).Path(controlapi.PathWalk).Methods(http.MethodPost)
	s.route(network.ServeCall).Path(controlapi.PathCall).Methods(http.MethodPost)
	s.get(controlapi.PathListener, network.ServeListener)
	s.get(metricsapi.ScrapePath, plain(http.HandlerFunc(metrics.Scrape)))
	return err
}
