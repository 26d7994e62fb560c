package network

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/websocket"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const api = "/api/v1/namespaces/default/"

var web = stage.App{Name: "web", Image: "nginx", PodSpec: "nodeName: node-2"}

func fetch(t *testing.T, client *http.Client, address string) string {
	t.Helper()
	response := testkit.Must(client.Get(address))(t)
	defer response.Body.Close()
	return fmt.Sprint(response.StatusCode, " ", string(testkit.Must(io.ReadAll(response.Body))(t)))
}

// forward returns the address on loopback of a port-forward, and the error with which that ends.
func forward(t *testing.T, dialer httpstream.Dialer, port int) (string, <-chan error) {
	t.Helper()
	ready, ended := make(chan struct{}), make(chan error, 1)
	f := testkit.Must(portforward.NewOnAddressesForStreaming(dialer, []string{"127.0.0.1"}, []string{fmt.Sprint(":", port)}, t.Context().Done(), ready, nil, nil))(t)
	go func() { ended <- f.ForwardPorts() }()
	select {
	case <-ready:
	case err := <-ended:
		t.Fatal(err)
	}
	return fmt.Sprint("127.0.0.1:", testkit.Must(f.GetPorts())(t)[0].Local), ended
}

func TestPortForwardReachesServersOnAPausedClock(t *testing.T) {
	s := stage.New(t)
	s.Apply(web.Pod("web") + script("echo", "nc -lk -p 7 -e tr a-z A-Z").Pod("echo") + policy("closed", "podSelector: {}"))
	s.Run("web", "mkdir "+html+"/big; seq 100000 > "+html+"/big/index.html")
	for name, dial := range map[string]func(*url.URL) httpstream.Dialer{
		"SPDY": func(to *url.URL) httpstream.Dialer {
			transport, upgrader, err := spdy.RoundTripperFor(s.Config)
			testkit.Check(t, err)
			return spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, to)
		},
		"tunnel": func(to *url.URL) httpstream.Dialer {
			return testkit.Must(portforward.NewSPDYOverWebsocketDialerForStreaming(to, s.Config))(t)
		},
	} {
		t.Log(name)
		to := func(pod string) httpstream.Dialer {
			return dial(testkit.Must(url.Parse(s.Config.Host + api + "pods/" + pod + "/portforward"))(t))
		}
		address, _ := forward(t, to("web"), 80)
		for _, client := range []*http.Client{{Transport: &http.Transport{}}, {Transport: &http.Transport{DisableKeepAlives: true}}} {
			has(t, fetch(t, client, "http://"+address), "200 ", "Welcome to nginx!")
			has(t, fetch(t, client, "http://"+address+"/big"), "200 1\n2\n", "\n100000\n")
			has(t, fetch(t, client, "http://"+address+"/nothing"), "404 ")
			client.CloseIdleConnections()
		}

		address, _ = forward(t, to("echo"), 7)
		conn := testkit.Must(net.Dial("tcp", address))(t)
		fmt.Fprint(conn, "shout")
		testkit.Check(t, conn.(*net.TCPConn).CloseWrite())
		s.Want("a script's answer", string(testkit.Must(io.ReadAll(conn))(t)), "SHOUT")
		conn.Close()

		address, ended := forward(t, to("web"), 81)
		conn = testkit.Must(net.Dial("tcp", address))(t)
		s.WantError(<-ended, "lost connection to pod")
		conn.Close()
	}

	// The Python and JavaScript clients have a pair of channels for each port.
	config := testkit.Must(websocket.NewConfig(strings.Replace(s.Config.Host, "https", "wss", 1)+api+"pods/web/portforward?ports=80", "http://localhost"))(t)
	config.TlsConfig, config.Protocol = testkit.Must(rest.TLSConfigFor(s.Config))(t), []string{"v4.channel.k8s.io"}
	config.Header = http.Header{"Authorization": {"Bearer " + s.Config.BearerToken}}
	socket := testkit.Must(config.DialContext(t.Context()))(t)
	defer socket.Close()
	testkit.Check(t, websocket.Message.Send(socket, []byte("\x00GET / HTTP/1.0\r\n\r\n")))
	has(t, string(testkit.Must(io.ReadAll(socket))(t)), "\x00\x50\x00", "\x01\x50\x00", "\x00HTTP/1.1 200 OK", "Welcome to nginx!")
}

func TestKubectlForwardsAServicesPort(t *testing.T) {
	s := stage.New(t)
	s.Apply(web.Pod("web") + web.Service("ports: [{port: 8080, targetPort: 80}]"))
	command := s.Command(testkit.UpstreamProgram(t, "kubectl"), "port-forward", "--address=127.0.0.1", "service/web", ":8080")
	output := testkit.Must(command.StdoutPipe())(t)
	testkit.Check(t, command.Start())
	defer func() {
		_ = command.Process.Kill() // it may have ended
		_ = command.Wait()
	}()
	var address string
	testkit.Must(fmt.Fscanf(output, "Forwarding from %s", &address))(t)
	has(t, fetch(t, &http.Client{Transport: &http.Transport{}}, "http://"+address), "200 ", "Welcome to nginx!")
}

func TestTheProxyReachesPodsAndServices(t *testing.T) {
	s := stage.New(t)
	spy := script("spy", `while true; do printf 'HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi' | nc -l -p 80; done`)
	s.Apply(web.Pod("web") + web.Service("ports: [{name: http, port: 8080, targetPort: 80}]") + hostnames(1) + service("plain", "") + spy.Pod("spy"))
	s.Run("web", "cd "+html+"; mkdir 'a b'; echo inner > 'a b/index.html'")
	client := testkit.Must(rest.HTTPClientFor(s.Config))(t)
	proxied := func(path string, phrases ...string) {
		t.Helper()
		has(t, fetch(t, client, s.Config.Host+api+path), phrases...)
	}
	proxied("pods/web/proxy", "200 ", "Welcome to nginx!")
	proxied("pods/http:web:80/proxy/a%20b?c=d", "200 inner")
	proxied("pods/web:81/proxy/", "503 ", "connection refused")
	proxied("pods/nobody/proxy/", "404 ", "NotFound")
	proxied("services/plain/proxy/", "200 names-1")
	proxied("services/web:http/proxy/nothing", "404 ", "nginx")
	proxied("services/web:8080/proxy/", "200 ")
	proxied("services/web:80/proxy/", "503 ", "no service port 80 found")
	proxied("services/web/proxy/", "503 ", "no endpoints available")

	// It answers before it reads, so each request is a chance to lose one.
	const requests = 50
	for range requests {
		proxied("pods/spy/proxy/seen?by=it", "200 hi")
		s.Skip(time.Second)
	}
	if log := logOf(s, "default", "spy"); strings.Count(log, "GET /seen?by=it HTTP/1.1") != requests || strings.Contains(log, "Authorization") {
		t.Errorf("the pod was sent:\n%s", log)
	}

	s.Apply(policy("guard", "podSelector: {matchLabels: {app: web}}"))
	proxied("pods/web/proxy/", "503 ", "networkpolicy/guard")
	s.Apply(policy("guard", "podSelector: {matchLabels: {app: web}}, ingress: [{from: [{ipBlock: {cidr: 10.0.255.1/32}}]}]"))
	proxied("pods/web/proxy/", "200 ")
	s.Fail(miniplanev1.FaultPartition, "node-2")
	proxied("pods/web/proxy/", "503 ", "node-2 has the fault")
}
