package network

import (
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const html = "/usr/share/nginx/html"

func TestNginxServesItsVolumesAndProbesAskIt(t *testing.T) {
	s := stage.New(t)
	configured := stage.App{
		Name: "configured", Image: "nginx", PodSpec: "volumes: [{name: v, configMap: {name: pages}}]",
		Container: "volumeMounts: [{name: v, mountPath: " + html + "}], readinessProbe: {httpGet: {port: 80, path: /ok.txt}, periodSeconds: 1}",
	}
	written := stage.App{
		Name: "written", Image: "nginx", Container: "volumeMounts: [{name: v, mountPath: " + html + "}]",
		PodSpec: `volumes: [{name: v, emptyDir: {}}], initContainers: [{name: w, image: busybox, command: [sh, -c, "echo written > /v/index.html"], volumeMounts: [{name: v, mountPath: /v}]}]`,
	}
	deaf := stage.App{Name: "deaf", Image: "nginx", Container: "livenessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}"}
	late := script("late", "sleep 20; while true; do echo hello | nc -l -p 9000; done")
	late.Container += ", readinessProbe: {tcpSocket: {port: 9000}, periodSeconds: 1}"
	s.Apply(stage.Object("v1", "ConfigMap", "pages", "data: {index.html: first}") + idle("client") +
		configured.Pod("configured") + written.Pod("written") + deaf.Pod("deaf") + late.Pod("late") + late.Service("ports: [{port: 9000}]"))
	s.Skip(10 * time.Second)
	page := func(pod string) string { return s.Run("client", "wget -qO- "+s.Pod(pod).Status.PodIP) }
	s.Want("pages", page("configured")+" "+page("written"), "first written")
	has(t, logOf(s, "default", "written"), s.Pod("client").Status.PodIP, `"GET / HTTP/1.1" 200 8`)
	s.Want("ready", []bool{stage.Ready(s.Pod("configured")), stage.Ready(s.Pod("late"))}, "[false false]")
	s.WantEvent("configured", "Readiness probe failed: HTTP probe failed with statuscode: 404")
	s.WantEvent("deaf", ":8080: connect: connection refused")
	s.WantEvent("deaf", "failed liveness probe, will be restarted")

	stage.Change(s, kube.ConfigMaps, "pages", func(pages *corev1.ConfigMap) { pages.Data = map[string]string{"index.html": "second", "ok.txt": ""} })
	s.Skip(6 * time.Minute)
	s.Want("the changed page", page("configured"), "second")
	s.Want("ready", []bool{stage.Ready(s.Pod("configured")), stage.Ready(s.Pod("late"))}, "[true true]")
	s.Want("a script's answers", strings.Fields(s.Run("client", "nc late 9000; nc late 9000")), "[hello hello]")
	s.Skip(10 * time.Second)
	s.Want("still ready", stage.Ready(s.Pod("late")), "true")
}

func TestAScriptThatNeedsMoreThanIsSimulatedDoesNotFail(t *testing.T) {
	s := stage.New(t)
	search := stage.App{Name: "search", Image: "example.com/search"}
	s.Apply(search.Pod("search") + search.Service("ports: [{port: 9200}]"))
	for name, text := range map[string]string{
		"reads":     "until wget -qO- search:9200 | grep green; do sleep 1; done",
		"captures":  `until [ "$(wget -qO- search:9200)" = green ]; do sleep 1; done`,
		"keeps":     "until wget -qO- search:9200 >/tmp/o && grep green /tmp/o; do sleep 1; done",
		"looks-up":  "until nslookup kube-dns.kube-system.svc.cluster.local && nc -z kube-dns.kube-system 53; do sleep 1; done",
		"downloads": "wget http://example.com/data",
		"knocks":    "until nc -z search 9200; do sleep 1; done; wget -qO- search:9200",
	} {
		s.Apply(script(name, text).Pod(name))
		s.Skip(time.Minute)
		s.Want(name, s.Pod(name).Status.Phase, "Succeeded")
	}
	for status, want := range map[string]string{"200": "got it", "401": "what port 9200"} {
		waits := script("waits", `until [ "$(curl -so /dev/null -w %{http_code} search:9200)" = `+status+` ]; do sleep 1; done; echo got it`)
		waits.Image = "curlimages/curl"
		s.Apply(waits.Pod("for-" + status))
		s.Skip(time.Minute)
		s.Want(status, s.Pod("for-"+status).Status.Phase, "Succeeded")
		has(t, logOf(s, "default", "for-"+status), want)
	}
	has(t, logOf(s, "default", "looks-up"), "kube-dns.kube-system.svc.cluster.local", "Address: 10.96.0.10")
	has(t, logOf(s, "default", "knocks"), "This answer stands in for that of example.com/search")
	has(t, logOf(s, "default", "downloads"), "example.com, which is outside the cluster")
}

func TestTwoServersOfAPodCannotShareAPort(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.Object("v1", "Pod", "twins", "spec: {restartPolicy: Never, containers: [{name: a, image: nginx}, {name: b, image: nginx}, {name: c, image: redis}]}"))
	s.Skip(5 * time.Second)
	statuses := s.Pod("twins").Status.ContainerStatuses
	s.Want("ready", stage.Each(statuses, func(c corev1.ContainerStatus) bool { return c.Ready }), "[true false true]")
	s.Want("the second's exit code", statuses[1].State.Terminated.ExitCode, "1")
	has(t, testkit.Must(s.TryMinictl("", "logs", "twins", "-c", "b"))(t), "0.0.0.0:80", "Address already in use")
}

func TestAnyRequestCostsItsServerCPU(t *testing.T) {
	s := stage.New(t)
	s.Apply(hostnames(2) + service("plain", "") + script("load", "while true; do wget -qO- plain >/dev/null; done").Pod("load"))
	s.Skip(time.Minute)
	usage := testkit.Must(s.Client.Bytes(t.Context(), kube.Request{Path: "/apis/metrics.k8s.io/v1beta1/namespaces/default/pods/names-2"}))(t)
	if !regexp.MustCompile(`"cpu":"(39|40|41)m"`).Match(usage) {
		t.Errorf("at 40 requests a second: %s", usage)
	}
}

func TestRequestsScaleAServerOutAndBack(t *testing.T) {
	s := stage.New(t)
	server := stage.App{Name: "busy", Image: "registry.k8s.io/hpa-example", Container: "resources: {requests: {cpu: 200m}, limits: {cpu: 500m}}"}
	s.Apply(server.As("Deployment") + server.Service("ports: [{port: 80}]"))
	s.Apply(script("load", "while sleep 0.01; do wget -q -O- http://busy; done").Pod("load"))
	s.Skip(time.Minute)
	s.Apply(stage.Object("autoscaling/v1", "HorizontalPodAutoscaler", "busy",
		"spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: busy}, maxReplicas: 10, targetCPUUtilizationPercentage: 50}"))
	s.Skip(15 * time.Second)
	utilization := func() int32 {
		return *stage.Get(s, kube.HorizontalPodAutoscalers, "busy").Status.CurrentMetrics[0].Resource.Current.AverageUtilization
	}
	if got := utilization(); got < 240 || got > 250 {
		t.Errorf("one pod is at %d%%, and not at its limit", got)
	}
	s.Skip(4 * time.Minute)
	s.Want("replicas under load", len(s.Pods("busy")), "7")
	if got := utilization(); got < 45 || got > 55 {
		t.Errorf("seven pods are at %d%%", got)
	}
	has(t, logOf(s, "default", "load"), "OK!OK!")
	s.ForceDelete("load")
	s.Skip(7 * time.Minute)
	s.Want("replicas afterwards", len(s.Pods("busy")), "1")
}
