package network

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
)

const (
	all      = "names-1, names-2, names-3"
	timedOut = "wget: download timed out"
)

func nodeIP(s stage.Stage, name string) string {
	return stage.Get(s, kube.Nodes, name).Status.Addresses[0].Address
}

func TestServicesOfEveryTypeAnswer(t *testing.T) {
	s := stage.New(t)
	s.Apply(hostnames(1, 2, 3) + service("plain", "") + service("headless", "clusterIP: None") + service("balanced", "type: LoadBalancer") +
		service("sticky", "sessionAffinity: ClientIP") + service("near", "internalTrafficPolicy: Local") +
		service("edge", "type: NodePort, externalTrafficPolicy: Local") +
		stage.Object("v1", "Service", "alias", "spec: {type: ExternalName, externalName: plain.default.svc.cluster.local}"))
	balanced := stage.Get(s, kube.Services, "balanced")
	nodePort := func(node, service string) string {
		return fmt.Sprint(nodeIP(s, node), ":", stage.Get(s, kube.Services, service).Spec.Ports[0].NodePort)
	}
	for _, address := range []string{
		"plain", "plain.default.svc.cluster.local", "$PLAIN_SERVICE_HOST", "headless:9376", "alias",
		balanced.Status.LoadBalancer.Ingress[0].IP, nodePort("node-2", "balanced"),
	} {
		s.Want(address, answers(s, address), all)
	}
	s.Want("a pod's address", answers(s, s.Pod("names-2").Status.PodIP+":9376"), "names-2")
	s.Want("internalTrafficPolicy", answers(s, "near"), "names-1")
	s.Want("externalTrafficPolicy", answers(s, nodePort("node-3", "edge")), "names-3")
	s.Want("on a node without an endpoint", answers(s, nodePort("control-1", "edge")), timedOut)
	if got := answers(s, "sticky"); !strings.HasPrefix(got, "names-") || strings.Contains(got, ",") {
		t.Errorf("with affinity: %s", got)
	}

	s.Simulate("names-2", "ready", "false")
	s.Skip(15 * time.Second)
	s.Want("with one not ready", answers(s, "plain"), "names-1, names-3")

	// Until the node is found lost, its pod is still an endpoint.
	s.Fail(miniplanev1.FaultPartition, "node-3")
	s.Want("with one cut off", answers(s, "plain"), "names-1, "+timedOut)
	s.Skip(time.Minute)
	s.Want("once that is known", answers(s, "plain"), "names-1")

	s.ForceDelete("names-1")
	has(t, answers(s, "plain"), "can't connect to remote host", "Connection refused")
}

func TestAServerSeesItsClientUnlessANodePortHidesIt(t *testing.T) {
	s := stage.New(t)
	echo := stage.App{Name: "echo", Image: "registry.k8s.io/echoserver:1.10", PodSpec: "nodeName: node-2", Container: "resources: {limits: {cpu: 100m}}"}
	s.Apply(idle("a") + echo.Pod("echo") + echo.Service("type: NodePort, ports: [{port: 80, targetPort: 8080, nodePort: 30080}]"))
	seen := func(address string) string { return s.Run("a", "wget -qO- "+address+" | sed -n s/^client_address=//p") }
	own := s.Pod("a").Status.PodIP
	s.Want("by its cluster IP", seen("echo"), own)
	s.Want("by a node port", seen(nodeIP(s, "node-2")+":30080"), nodeIP(s, "node-2"))
	stage.Change(s, kube.Services, "echo", func(o *corev1.Service) { o.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal })
	s.Want("by a local one", seen(nodeIP(s, "node-2")+":30080"), own)
	s.Want("many requests on a paused clock", s.Run("a", "for i in $(seq 100); do wget -qO- echo; done | grep -c command=GET"), "100")
}

// Every address here is that of a server which the test has started.
func TestNothingInAPodReachesTheHost(t *testing.T) {
	s := stage.New(t)
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	server.Start()
	defer server.Close()
	address := server.Listener.Addr().String()
	_, port, _ := strings.Cut(address, ":")
	s.Apply(idle("a") + stage.App{Name: "agent", PodSpec: "hostNetwork: true"}.Pod("agent") +
		stage.Object("v1", "Service", "alias", "spec: {type: ExternalName, externalName: localhost}") +
		stage.Object("v1", "Service", "forwarded, annotations: {miniplane.dev/forward-to: '"+address+"'}", "spec: {ports: [{port: 80}]}"))
	for _, pod := range []string{"a", "agent"} {
		for _, command := range []string{"wget " + address, "wget localhost:" + port, "nc -z 127.0.0.1 " + port, "wget alias:" + port, "wget forwarded"} {
			if _, err := s.Shell(pod, command); err == nil {
				t.Errorf("%s succeeds in %s", command, pod)
			}
		}
		_, err := s.Client.Bytes(t.Context(), kube.Request{Path: api + "pods/" + pod + ":" + port + "/proxy/"})
		s.WantError(err, "connection refused")
	}
	_, err := s.Shell("agent", "wget forwarded")
	s.WantError(err, "bad address") // it has its node's DNS too
	s.Want("connections to the host", connections.Load(), "0")
}

func TestTheCloudGivesAddressesOnlyWhereItIsAsked(t *testing.T) {
	s := stage.New(t)
	s.Apply(service("one", "type: LoadBalancer") + service("two", "type: LoadBalancer") +
		service("chosen", "type: LoadBalancer, loadBalancerIP: 203.0.113.5") + service("others", "type: LoadBalancer, loadBalancerClass: example.com/own"))
	addressOf := func(name string) string {
		return strings.Join(stage.Each(stage.Get(s, kube.Services, name).Status.LoadBalancer.Ingress, func(i corev1.LoadBalancerIngress) string { return i.IP }), " ")
	}
	if one := addressOf("one"); !netpath.LoadBalancers.Contains(netip.MustParseAddr(one)) || one == addressOf("two") {
		t.Errorf("got %s and %s", one, addressOf("two"))
	}
	s.Want("chosen, and of another class", addressOf("chosen")+","+addressOf("others"), "203.0.113.5,")
	stage.Change(s, kube.Services, "two", func(two *corev1.Service) { two.Status.LoadBalancer.Ingress[0].IP = "203.0.113.6" }, "status")
	stage.Change(s, kube.Services, "one", func(one *corev1.Service) { one.Spec.Type = corev1.ServiceTypeClusterIP })
	s.Want("set by another, and of another type", addressOf("two")+","+addressOf("one"), "203.0.113.6,")
}

func TestASeedRepeatsWhoAnswers(t *testing.T) {
	t.Parallel()
	run := func() string {
		s := stage.Start(t, cluster.Options{})
		s.Apply(hostnames(1, 2, 3) + service("plain", "") + service("headless", "clusterIP: None"))
		loop := script("client", "for i in 1 2 3 4; do wget -qO- plain; wget -qO- headless:9376; done")
		s.Apply(loop.Pod("a") + loop.Pod("b") + loop.Pod("c"))
		s.Skip(time.Second)
		return logOf(s, "default", "a") + logOf(s, "default", "b") + logOf(s, "default", "c")
	}
	if first, second := run(), run(); first != second || strings.Count(first, "names-") != 24 {
		t.Errorf("first\n%s\nthen\n%s", first, second)
	}
}
