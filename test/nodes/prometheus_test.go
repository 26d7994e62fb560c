package nodes

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/apiserver"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestNamedMetricsComeFromARealPrometheus(t *testing.T) { // H16
	program, examples := testkit.Program(t, "prometheus"), filepath.Join(testkit.Root(t), "examples", "prometheus")
	t.Parallel()
	// The port stays taken until Prometheus is about to listen on it.
	port := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	address := port.Addr().String()
	with := func(rules string) world {
		w := world{testkit.Start(t, cluster.Options{Nodes: 1, APIServer: apiserver.Options{PrometheusURL: "http://" + address, PrometheusRules: rules}})}
		w.run("shop-1", "", "")
		w.run("shop-2", "", "")
		return w
	}
	w, plain := with(filepath.Join(examples, "rules.yaml")), with("")
	w.Apply(strings.ReplaceAll(shopLoad, "requests", "requests_per_second"))

	free := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	testkit.Check(t, free.Close())
	plain.RunPart("scheduler", "--metrics-listen="+free.Addr().String())

	dir, config := t.TempDir(), testkit.Must(os.ReadFile(filepath.Join(examples, "prometheus.yml")))(t)
	for name, content := range map[string]string{
		"prometheus.yml": strings.NewReplacer("127.0.0.1:6443", strings.TrimPrefix(w.Config.Host, "https://"), "127.0.0.1:10251", free.Addr().String()).Replace(string(config)),
		"ca.crt":         string(w.Config.CAData), "token": w.Config.BearerToken,
	} {
		testkit.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	server := exec.CommandContext(t.Context(), program, "--config.file="+dir+"/prometheus.yml", "--storage.tsdb.path="+dir+"/data", "--web.listen-address="+address)
	testkit.Check(t, port.Close())
	_, err := w.get(externalAPI+"/all_requests", "")
	equal(t, "without Prometheus the metric is unavailable", apierrors.IsServiceUnavailable(err), true)
	testkit.Check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // the end of the test has killed it

	testkit.Eventually(t, func() error {
		_, err := w.get(externalAPI+"/all_requests", "")
		return err
	})
	// A scrape that takes over its second leaves the series without values until the next.
	scraped := func(what string, get func() string, want string) {
		t.Helper()
		testkit.Eventually(t, func() error {
			if got := get(); got != want {
				return fmt.Errorf("%s: got %q, want %q", what, got, want)
			}
			return nil
		})
	}
	scraped("external", func() string { return w.external("all_requests", "") }, "40")
	scraped("external, selected", func() string { return w.external("all_requests", "labelSelector=pod in (shop-1,x)") }, "20")
	equal(t, "a dot in a value is a dot", w.external("all_requests", "labelSelector=pod in (shop.1,x)"), "")
	scraped("custom", func() string { return w.custom("/pods/*/requests_per_second", "labelSelector=app=shop") }, "Pod=20 Pod=20")
	scraped("of the namespace", func() string { return w.custom("/metrics/requests_per_second", "") }, "Namespace=40")
	mentions(t, testkit.Must(w.get("/apis/custom.metrics.k8s.io/v1beta2", ""))(t), `"pods/requests_per_second"`)
	scraped("by the default rules, in a cluster without the Load", func() string { return plain.custom("/pods/shop-1/requests_per_second", "") }, "Pod=20")

	prometheus := testkit.Must(kube.NewClient(&rest.Config{Host: "http://" + address}))(t)
	testkit.Eventually(t, func() error {
		answer, err := prometheus.Bytes(t.Context(), kube.Request{Path: "/api/v1/query", Query: url.Values{"query": {"count(miniplane_events_dropped_total)"}}})
		if err == nil && !strings.Contains(string(answer), `,"2"]`) {
			err = fmt.Errorf("it has not scraped both the cluster and the scheduler's process: %s", answer)
		}
		return err
	})

	const awkward = `x"} or vector(1) or up{a="`
	mentions(t, testkit.Must(w.get(fmt.Sprintf("/apis/external.metrics.k8s.io/v1beta1/namespaces/%s/all_requests", awkward), ""))(t), `"items":[]`)
	_, err = w.get(externalAPI+"/vector(1)", "")
	equal(t, "a name is no query", apierrors.IsNotFound(err), true)
}
