package nodes

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/miniplane/miniplane/apiserver"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const adapterConfig = `
apiVersion: v1
kind: ConfigMap
data:
  config.yaml: |
    rules:
    - {seriesQuery: lag, metricsQuery: overruled, resources: {overrides: {app: {resource: deployment}}}}
    - seriesQuery: lag
      resources: {overrides: {app: {resource: deployment}, ns: {resource: namespace}}}
      metricsQuery: max(<<.Series>>{ns="<<.LabelValuesByName.ns>>",app=~"<<index .LabelValuesByName "app">>"}) by (<<index .GroupBySlice 0>>)
    externalRules:
    - {seriesQuery: lag, metricsQuery: overruled}
    - {seriesQuery: lag, metricsQuery: scalar(lag), resources: {namespaced: false}}
    resourceRules: {cpu: {containerQuery: up, nodeQuery: up, containerLabel: container}, window: 5m}
`

func TestTheAdaptersConfigurationMeansTheSameHere(t *testing.T) {
	var asked atomic.Value
	prometheus := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		data := `[{"__name__":"lag","app":"web","ns":"default"}]`
		switch query := r.FormValue("query"); {
		case r.Header.Get("Authorization") != "Bearer sesame":
			w.WriteHeader(http.StatusUnauthorized)
			return
		case query == "scalar(lag)":
			data = `{"resultType":"scalar","result":[1,"7"]}`
		case query != "":
			asked.Store(query)
			data = `{"resultType":"vector","result":[{"metric":{"app":"web"},"value":[1,"3"]}]}`
		}
		fmt.Fprintf(w, `{"status":"success","data":%s}`, data)
	}))
	t.Cleanup(prometheus.Close)
	file := func(content []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		testkit.Check(t, os.WriteFile(path, content, 0o600))
		return path
	}
	w := start(t, cluster.Options{Nodes: 1, APIServer: apiserver.Options{
		PrometheusURL: prometheus.URL, PrometheusRules: file([]byte(adapterConfig)), PrometheusTokenFile: file([]byte("\ufeffsesame\r\n")),
		PrometheusCAFile: file(append([]byte("\ufeff"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: prometheus.Certificate().Raw})...)),
	}})
	w.deploy("web", 1, "", "")
	w.deploy("shop", 0, "", "")
	equal(t, "of one object", w.custom("/deployments.apps/web/lag", ""), "Deployment=3")
	equal(t, "of all, without their group", w.custom("/deployments/*/lag", ""), "Deployment=3")
	equal(t, "the query", fmt.Sprint(asked.Load()), `max(lag{ns="default",app=~"shop|web"}) by (app)`)
	mentions(t, testkit.Must(w.get("/apis/custom.metrics.k8s.io/v1beta2", ""))(t), `"deployments.apps/lag"`)
	equal(t, "a scalar", w.external("lag", ""), "7")
	equal(t, "usage", w.top("web"), "1m/8Mi")
}
