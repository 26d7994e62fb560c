package nodes

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/remotecommand"
	custom "k8s.io/metrics/pkg/apis/custom_metrics/v1beta2"
	external "k8s.io/metrics/pkg/apis/external_metrics/v1beta1"
	metrics "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func (w world) logs(pod, query string) string {
	w.T.Helper()
	return testkit.Must(w.get(podPath(pod, "log"), query))(w.T)
}

func TestLogsComeFromTheKubelet(t *testing.T) {
	w := oneNode(t)
	w.run("web", `log: "<b>hello</b>", side.log: aside`, "containers: [{}, {name: side}]")
	const first = "started container app from image app:1 on node node-1\n"
	for query, want := range map[string]string{
		"container=app":                             first + "<b>hello</b>\nready\n",
		"container=side&tailLines=2":                "aside\nready\n",
		"container=app&tailLines=0":                 "",
		"container=app&limitBytes=7":                "started",
		"container=app&tailLines=1&timestamps=true": "2025-01-01T00:00:00.000000000Z ready\n",
	} {
		equal(t, query, w.logs("web", query), want)
	}
	w.Skip(time.Minute)
	w.annotate("web", "ready", "false")
	equal(t, "recent lines", w.logs("web", "container=app&sinceSeconds=30"), "no longer ready\n")
	equal(t, "recent lines", w.logs("web", "container=app&sinceTime=2025-01-01T00:00:01Z"), "no longer ready\n")

	for query, want := range map[string]string{
		"":                              "choose one of: [app side]",
		"container=nope":                "container nope is not valid for pod web",
		"container=app&previous=true":   `previous terminated container "app" in pod "web" not found`,
		"container=app&tailLines=few":   "invalid syntax",
		"container=app&sinceTime=today": "sinceTime must be in RFC 3339 form",
	} {
		_, err := w.get(podPath("web", "log"), query)
		equal(t, query+" is a bad request", apierrors.IsBadRequest(err), true)
		mentions(t, err, want)
	}
	_, err := w.get(podPath("web", "log"), "tailLines=-1")
	equal(t, "a negative tail is invalid", apierrors.IsInvalid(err), true)
	mentions(t, err, `PodLogOptions "web" is invalid: tailLines: Invalid value: -1: must be greater than or equal to 0`)
	w.run("unbound", "", wants("99"))
	equal(t, "the log of an unbound pod", w.logs("unbound", ""), "")
	w.run("slow", "start-after: 1m", "")
	_, err = w.get(podPath("slow", "log"), "")
	mentions(t, err, "is waiting to start: ContainerCreating")
}

func TestFollowedLogEndsWithItsRunAndStaysAsPrevious(t *testing.T) {
	w := oneNode(t)
	w.run("web", `run-for: 1m, exit-code: "3"`, "")
	response := testkit.Must(w.Client.Stream(t.Context(), kube.Request{Path: podPath("web", "log"), Query: url.Values{"follow": {"true"}, "tailLines": {"1"}}}))(t)
	defer response.Body.Close()
	log := bufio.NewReader(response.Body)
	equal(t, "before the exit", testkit.Must(log.ReadString('\n'))(t), "ready\n")
	w.Skip(time.Minute)
	const last = "exited with code 3 (Error)\n"
	equal(t, "the rest", string(testkit.Must(io.ReadAll(log))(t)), last)
	equal(t, "previous", w.logs("web", "previous=true&tailLines=1"), last)
	equal(t, "current", w.logs("web", "tailLines=1"), "ready\n")
}

func TestSilentNodeHasNoLiveStateThoughItsObjectsRemain(t *testing.T) {
	w := oneNode(t)
	w.run("web", "", "")
	w.fault("node-1", miniplanev1.FaultPartition)
	_, err := w.get(podPath("web", "log"), "")
	mentions(t, err, "node node-1 does not answer")
	out, _ := w.exec("web", "", "hostname")
	mentions(t, out, "node node-1 does not answer")
	for _, path := range []string{"/nodes/node-1", "/namespaces/default/pods/web"} {
		_, err = w.get(usageAPI+path, "")
		equal(t, path+" is not found", apierrors.IsNotFound(err), true)
	}
	w.after(0, "web", healthy)
}

func TestConnectionsThatLeadNowhereAreRefused(t *testing.T) {
	w := oneNode(t)
	w.run("web", "", "")
	for path, want := range map[string]string{
		podPath("web", "attach"):                                          "at least 1 of stdin",
		podPath("web", "portforward"):                                     "Upgrade request required",
		podPath("nope", "attach"):                                         `"nope" not found`,
		podPath("web", "proxy/index"):                                     "connection refused",
		"/api/v1/nodes/node-1/proxy":                                      "proxy is refused",
		"/api/v1/namespaces/default/services/https:kubernetes:443/proxy/": "no endpoints available",
	} {
		_, err := w.get(path, "")
		mentions(t, err, want)
	}
}

func TestExecSpeaksWebSocketAndSPDY(t *testing.T) {
	w := oneNode(t)
	w.run("web", "", "")
	spdy := func(tty bool, command ...string) remotecommand.Executor {
		target := testkit.Must(url.Parse(w.execURL("web", true, tty, command...)))(t)
		return testkit.Must(remotecommand.NewSPDYExecutor(w.Config, http.MethodPost, target))(t)
	}
	socket := func(tty bool, command ...string) remotecommand.Executor {
		return testkit.Must(remotecommand.NewWebSocketExecutor(w.Config, http.MethodGet, w.execURL("web", true, tty, command...)))(t)
	}
	for name, connect := range map[string]func(bool, ...string) remotecommand.Executor{"SPDY": spdy, "WebSocket": socket} {
		out, code := w.stream(connect(false, "sh", "-c", "cat; echo oops >&2; exit 7"), "in\n", false)
		equal(t, name, fmt.Sprint(out, code), "in\noops\n7")
		out, code = w.stream(connect(true, "sh"), "cd /tmp\rhostnamx\x7fe\rexit 3\r", true)
		mentions(t, out, "\r\nweb\r\n/tmp # exit 3")
		equal(t, name+" terminal's exit code", code, 3)
	}
	w.run("done", "", "restartPolicy: Never")
	w.Skip(time.Second)
	out, _ := w.exec("done", "", "hostname")
	mentions(t, out, "is not running")
}

const (
	usageAPI    = "/apis/metrics.k8s.io/v1beta1"
	customAPI   = "/apis/custom.metrics.k8s.io/v1beta2/namespaces/default"
	externalAPI = "/apis/external.metrics.k8s.io/v1beta1/namespaces/default"
)

func read[T any](w world, path, query string) T {
	w.T.Helper()
	return testkit.Must(kube.JSON[T](w.T.Context(), w.Client, kube.Request{Path: path, Query: testkit.Must(url.ParseQuery(query))(w.T)}))(w.T)
}

func amounts(usage corev1.ResourceList) string {
	return usage.Cpu().String() + "/" + usage.Memory().String()
}

// top returns the usage of each container of an app.
func (w world) top(app string) string {
	var all []string
	for _, pod := range read[metrics.PodMetricsList](w, usageAPI+"/namespaces/default/pods", "labelSelector=app="+app).Items {
		for _, c := range pod.Containers {
			all = append(all, amounts(c.Usage))
		}
	}
	return strings.Join(all, " ")
}

// custom returns the values of a custom metric, or else why it has none.
func (w world) custom(path, query string) string {
	list, err := kube.JSON[custom.MetricValueList](w.T.Context(), w.Client, kube.Request{Path: customAPI + path, Query: testkit.Must(url.ParseQuery(query))(w.T)})
	if err != nil {
		return err.Error()
	}
	var all []string
	for _, item := range list.Items {
		all = append(all, item.DescribedObject.Kind+"="+item.Value.String())
	}
	return strings.Join(all, " ")
}

func (w world) external(metric, query string) string {
	w.T.Helper()
	var all []string
	for _, item := range read[external.ExternalMetricValueList](w, externalAPI+"/"+metric, query).Items {
		all = append(all, item.Value.String())
	}
	return strings.Join(all, " ")
}

func TestUsageIsCappedAtTheLimitAndSummedByNode(t *testing.T) {
	w := oneNode(t)
	w.run("idle", "", "")
	w.run("busy", `cpu: "2", memory: 100Mi`, "containers: [{resources: {limits: {cpu: 500m}}}, {name: side}]")
	equal(t, "idle", w.top("idle"), "1m/8Mi")
	equal(t, "busy", w.top("busy"), "500m/100Mi 1m/8Mi")
	equal(t, "node", amounts(read[metrics.NodeMetrics](w, usageAPI+"/nodes/node-1", "").Usage), "502m/116Mi")
	equal(t, "nodes", len(read[metrics.NodeMetricsList](w, usageAPI+"/nodes", "").Items), 2)
	equal(t, "window", read[metrics.PodMetrics](w, usageAPI+"/namespaces/default/pods/idle", "").Window.Duration, 15*time.Second)
	_, err := w.get(usageAPI+"/pods", "watch=true")
	equal(t, "a watch is refused", apierrors.IsMethodNotSupported(err), true)
}

const shopLoad = `
apiVersion: miniplane.dev/v1
kind: Load
metadata: {name: shop, labels: {queue: orders}}
spec:
  selector: {matchLabels: {app: shop}}
  repeatEvery: 2m
  points:
  - {at: 0s, cpu: "1", memory: 100Mi, metrics: {requests: "40"}}
  - {at: 1m, cpu: "3", memory: 100Mi, metrics: {requests: "80"}}`

func TestReadyPodsShareALoad(t *testing.T) {
	w := oneNode(t)
	w.run("shop-1", "", "")
	w.Apply(shopLoad)
	equal(t, "one pod", w.top("shop"), "1001m/108Mi")
	w.run("shop-2", "", "")
	w.run("shop-3", `ready: "false"`, "")
	equal(t, "two ready pods", w.top("shop"), "501m/58Mi 501m/58Mi 1m/8Mi")

	w.Skip(30 * time.Second)
	equal(t, "half way", w.top("shop"), "1001m/58Mi 1001m/58Mi 1m/8Mi")
	equal(t, "shares", w.custom("/pods/*/requests", "labelSelector=app=shop"), "Pod=30 Pod=30 Pod=0")
	equal(t, "one share", w.custom("/pods/shop-2/requests", ""), "Pod=30")
	equal(t, "a Service's", w.custom("/services/kubernetes/requests", ""), "Service=60")
	equal(t, "the namespace's", w.custom("/metrics/requests", ""), "Namespace=60")
	equal(t, "total", w.external("requests", "labelSelector=queue=orders"), "60")
	mentions(t, testkit.Must(w.get("/apis/custom.metrics.k8s.io/v1beta1/namespaces/default/pods/shop-1/requests", ""))(t), `"metricName":"requests"`)
	mentions(t, testkit.Must(w.get("/apis/custom.metrics.k8s.io/v1beta2", ""))(t), `"pods/requests"`)
	mentions(t, testkit.Must(w.get("/metrics/pods", ""))(t), `requests{namespace="default",pod="shop-1"} 30`)
	for _, path := range []string{customAPI + "/pods/*/nope", customAPI + "/services/nope/requests", externalAPI + "/nope"} {
		_, err := w.get(path, "")
		equal(t, path+" is not found", apierrors.IsNotFound(err), true)
	}

	w.Skip(time.Minute)
	equal(t, "the last point holds", w.external("requests", ""), "80")
	w.Skip(30 * time.Second)
	equal(t, "it repeats", w.external("requests", ""), "40")
}

func TestLoadBeyondTheMemoryLimitKills(t *testing.T) {
	w := oneNode(t)
	w.run("shop", "", "restartPolicy: Never, containers: [{resources: {limits: {memory: 64Mi}}}]")
	w.annotate("shop", "run-for", "1h")
	w.Apply(shopLoad)
	w.after(0, "shop", "Failed app=OOMKilled(137)")
}

func TestKubectlReadsLiveState(t *testing.T) {
	w := oneNode(t)
	w.run("web", "log: hello, cpu: 250m", "")
	mentions(t, w.Kubectl("logs", "web", "--tail=2"), "hello\nready\n")
	mentions(t, strings.Fields(w.Kubectl("top", "pod")), "web 250m 8Mi")
	mentions(t, strings.Fields(w.Kubectl("top", "node")), "node-1 250m 3% 8Mi")
	equal(t, "exec", testkit.Must(w.TryKubectl("hostname\n", "exec", "-i", "web", "--", "/bin/sh"))(t), "web\n")
}
