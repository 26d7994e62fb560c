package network

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// Each of four pods serves two ports, and tries all eight through Services once a minute.
// Package netpath has the tables for every kind of rule.
func TestPodsFindTheTruthTable(t *testing.T) {
	s := stage.New(t)
	const prober = `httpd -p 80; httpd -p 81
while sleep 10; do
  for to in a.red b.red a.blue b.blue; do
    for port in 80 81; do nc -z -w1 $to $port 2>/dev/null && printf . || printf X; done; printf ' '
  done
  echo; sleep $((60 - ($(date +%s) - start) % 60))
done`
	for _, namespace := range []string{"red", "blue"} {
		s.Apply(stage.Object("v1", "Namespace", namespace, ""))
		for _, name := range []string{"a", "b"} {
			app := script(name, "start=$(date +%s); "+prober)
			app.Container += ", ports: [{name: web, containerPort: 80}]"
			s.Apply(stage.InNamespace(namespace, app.Pod(name)+app.Service("ports: [{name: a, port: 80}, {name: b, port: 81}]")))
		}
	}
	const (
		inBlue = "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: blue}}"
		toDNS  = "{to: [{namespaceSelector: {}, podSelector: {matchLabels: {k8s-app: kube-dns}}}], ports: [{port: 53, protocol: UDP}]}"
	)
	for _, tc := range []struct{ spec, table string }{
		{"ingress: [{}]", ".. .. .. .. / .. .. .. .. / .. .. .. .. / .. .. .. .."},
		{"podSelector: {}", ".. XX .. .. / XX .. .. .. / XX XX .. .. / XX XX .. .."},
		{"ingress: [{from: [{" + inBlue + ", podSelector: {matchLabels: {app: b}}}], ports: [{port: web}]}]", ".. XX .. .. / XX .. .. .. / XX XX .. .. / .X .X .. .."},
		{"podSelector: {matchLabels: {app: a}}, policyTypes: [Egress], egress: [{to: [{" + inBlue + "}]}]", "XX XX XX XX / .. .. .. .. / .. .. .. .. / .. .. .. .."},
		{"policyTypes: [Egress], egress: [" + toDNS + ", {to: [{" + inBlue + "}], ports: [{port: 81, endPort: 90}]}]", ".. XX X. X. / XX .. X. X. / .. .. .. .. / .. .. .. .."},
	} {
		s.Apply(stage.InNamespace("red", policy("p", tc.spec)))
		s.Skip(time.Minute)
		var rows []string
		for _, pod := range [][2]string{{"red", "a"}, {"red", "b"}, {"blue", "a"}, {"blue", "b"}} {
			log := logOf(s, pod[0], pod[1])
			rows = append(rows, strings.TrimSpace(log[strings.LastIndex(log, "\n")+1:]))
		}
		s.Want(tc.spec, strings.Join(rows, " / "), tc.table)
	}
}

func TestWhyNamesWhatStopsAConnection(t *testing.T) {
	s := stage.New(t)
	why := func(args string, phrases ...string) {
		t.Helper()
		answer, _ := s.TryMinictl("", append([]string{"why"}, strings.Fields(args)...)...) // a refusal is printed too
		has(t, answer, phrases...)
	}
	const plain = "service/plain --from pod/a"
	s.Apply(idle("a") + service("plain", "") + service("near", "internalTrafficPolicy: Local") + service("headless", "clusterIP: None") +
		stage.Object("v1", "Service", "amiss", "spec: {selector: {app: names}, ports: [{name: x, port: 80, targetPort: 8080}, {name: z, port: 81, targetPort: http}]}") +
		stage.Object("v1", "Service", "alias", "spec: {type: ExternalName, externalName: plain.default.svc.cluster.local}"))
	why(plain, "can't reach service/plain on port 80/TCP: the connection is refused", "no pod has the labels app=names")

	s.Apply(hostnames(2, 3))
	why(plain, "pod/a reaches service/plain on port 80/TCP", "DNS", "to port 9376 of 2 endpoints", "pod/names-2", "container main listens", "pod/names-3")
	why("service/alias --from a --port 80", "pod/a reaches", "another name for", "pod/names-2")
	why(plain+" --port 81", "refused", "has no port 81/TCP, only 80/TCP")
	why("service/amiss --from pod/a", "0 of the 2 ports", "nothing listens on port 8080/TCP; it listens on 9376", "targetPort to 9376", `the port named "http"`)
	why("service/headless --from pod/a", "refused", "is headless", "nothing listens on port 80/TCP")
	why("service/near --from pod/a", "times out", "internalTrafficPolicy Local", "node/node-1")
	why("pod/a --from pod/names-2 --port 80", "refused", "nothing listens on port 80/TCP, or on any other")
	why("pod/a --from pod/names-2", "declares no port")
	why("node/node-1 --from pod/a", "a Service or a pod")
	why("service/plain --from deployment/a", "names no pod")
	why("service/plain --port 80", "--port needs --from")

	why("service/alias --from a", "pod/a reaches service/alias on port 80/TCP")

	app := stage.App{Name: "app", Container: "ports: [{containerPort: 3000}]", Image: "example.com/app", PodSpec: "dnsPolicy: Default"}
	echo := stage.App{Name: "echo", Image: "hashicorp/http-echo", Container: `args: ["-listen=127.0.0.1:5678"]`, PodSpec: "hostAliases: [{ip: 127.0.0.1, hostnames: [plain]}]"}
	s.Apply(app.Pod("app") + app.Service("ports: [{port: 80, targetPort: 3001}]") + echo.Pod("echo") +
		stage.Object("v1", "Service", "udp", "spec: {selector: {app: names}, ports: [{port: 80, targetPort: 9376, protocol: UDP}]}"))
	why("service/app --from a", "pod/a reaches", "declares or serves port 3000 and not 3001", "targetPort")
	why("service/udp --from a", "it listens on 9376/TCP", "use the protocol TCP")
	why("pod/echo --from a --port 5678", "refused", "only on the pod's own loopback")
	why("service/plain --from echo", "by its name: that leads to 127.0.0.1", "hostAliases")
	why("service/plain --from app", "by its name: the name is not found", "dnsPolicy")

	s.Apply(policy("guard", "podSelector: {matchLabels: {app: names}}, ingress: [{from: [{podSelector: {matchLabels: {app: b}}}]}]"))
	why(plain, "times out", "networkpolicy/guard isolates pod/names-2 for ingress", "from pod/a (namespace default, labels app=a)", "fix:")
	s.Apply(policy("guard", "podSelector: {matchLabels: {app: names}}, ingress: [{ports: [{port: 80}]}]"))
	why(plain, "networkpolicy/guard", "allow other ports, but not 9376/TCP")
	s.Apply(policy("guard", "podSelector: {matchLabels: {app: a}}, policyTypes: [Egress], egress: [{ports: [{port: 9376}]}]"))
	why(plain, "by its name: the lookup times out", "networkpolicy/guard isolates pod/a for egress", "53/UDP", "by address, pod/a reaches", "networkpolicy/guard allows the egress")
	stage.Remove(s, kube.NetworkPolicies, "guard")

	s.Fail(miniplanev1.FaultPartition, "node-3")
	why(plain, "only at 1 of its 2 endpoints", "node/node-3 is cut off", "minictl node recover node-3")

	// A user who may only view the namespace gets an answer, and one who may not gets none from the kubelet.
	s.Apply(stage.Object("rbac.authorization.k8s.io/v1", "RoleBinding", "viewer",
		fmt.Sprintf("roleRef: {apiGroup: %s, kind: ClusterRole, name: view}, subjects: [{kind: User, name: viewer}]", rbacv1.GroupName)))
	why(plain+" --as viewer", "pod/a reaches", "container main listens")
	refusal, _ := s.TryMinictl("", "get", "--as=stranger", "--raw=/miniplane/v1/network/listener?namespace=default&name=names-2&port=9376&protocol=TCP")
	has(t, refusal, "Forbidden", `cannot get resource "pods"`)
}

func TestALabelTakesEffectAtTheNextConnection(t *testing.T) {
	s := stage.New(t)
	s.Apply(hostnames(2) + service("plain", "") + policy("guard", "podSelector: {matchLabels: {app: names}}, ingress: [{from: [{podSelector: {matchLabels: {pass: held}}}]}]"))
	s.Apply(script("client", "until wget -qO- -T2 plain; do :; done").Pod("patient"))
	s.Skip(5 * time.Second)
	s.Want("kept out", logOf(s, "default", "patient"), timedOut+"\n"+timedOut)
	testkit.Edit(s, kube.Pods, "default", "patient", func(pod *corev1.Pod) { pod.Labels["pass"] = "held" })
	s.Skip(5 * time.Second)
	has(t, logOf(s, "default", "patient"), "names-2")
	s.Want("its phase", s.Pod("patient").Status.Phase, "Succeeded")
}
