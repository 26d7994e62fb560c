package clients

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/websocket"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// A message is what a WebSocket delivers at once.
type message struct {
	data string
	text bool
}

var messages = websocket.Codec{Unmarshal: func(data []byte, frame byte, into any) error {
	*into.(*message) = message{string(data), frame == websocket.TextFrame}
	return nil
}}

// browser opens WebSockets as a web page does.
type browser struct {
	*testing.T
	api *testkit.API
}

func (b browser) dial(path string, header http.Header, protocols ...string) (*websocket.Conn, error) {
	config := testkit.Must(websocket.NewConfig(strings.Replace(b.api.Config.Host, "https", "wss", 1)+"/api/v1/namespaces/default/"+path, "http://localhost"))(b)
	config.TlsConfig = testkit.Must(rest.TLSConfigFor(rest.AnonymousClientConfig(b.api.Config)))(b)
	config.Header, config.Protocol = header, protocols
	conn, err := config.DialContext(b.Context())
	if err == nil {
		b.Cleanup(func() { conn.Close() })
	}
	return conn, err
}

func (b browser) open(path string, protocols ...string) *websocket.Conn {
	b.Helper()
	return testkit.Must(b.dial(path, http.Header{"Authorization": {"Bearer " + b.api.Config.BearerToken}}, protocols...))(b)
}

func (b browser) next(conn *websocket.Conn) (m message) {
	b.Helper()
	testkit.Check(b, messages.Receive(conn, &m))
	return m
}

// expect checks the next messages.
func (b browser) expect(conn *websocket.Conn, want ...message) {
	b.Helper()
	for i := range want {
		if got := b.next(conn); got != want[i] {
			b.Errorf("message %d is %#v, want %#v", i, got, want[i])
		}
	}
}

func (b browser) expectEnd(conn *websocket.Conn) {
	b.Helper()
	var m message
	if err := messages.Receive(conn, &m); !errors.Is(err, io.EOF) {
		b.Errorf("got %#v and %v, want the end", m, err)
	}
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestWebSockets(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{Nodes: 1})
	c.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: app}]}}`)
	run := func(name string, test func(browser)) { t.Run(name, func(t *testing.T) { test(browser{t, c.API}) }) }

	run("a watch sends each event as a message", func(b browser) {
		const path = "configmaps?watch=1&labelSelector=seen"
		create := func(name string) {
			testkit.Create(c, kube.ConfigMaps, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{"seen": ""}}})
		}
		create("a")
		create("b")
		conn := b.open(path)
		create("c")
		for _, name := range []string{"a", "b", "c"} {
			var event struct {
				Type   string
				Object corev1.ConfigMap
			}
			m := b.next(conn)
			if err := json.Unmarshal([]byte(m.data), &event); err != nil || !m.text || event.Type != "ADDED" || event.Object.Name != name {
				b.Errorf("got %#v, want a text that adds %s: %v", m, name, err)
			}
		}
		conn = testkit.Must(b.dial(path, http.Header{"Authorization": {"Bearer " + c.Config.BearerToken}, "Accept": {"application/vnd.kubernetes.protobuf"}}))(b)
		var event metav1.WatchEvent
		if m := b.next(conn); m.text || event.Unmarshal([]byte(m.data)) != nil || event.Type != "ADDED" {
			b.Errorf("got %#v, want an event in protobuf", m)
		}
	})

	run("a token may be a subprotocol", func(b browser) {
		const path, prefix = "pods?watch=1", "base64url.bearer.authorization.k8s.io."
		token := prefix + base64.RawURLEncoding.EncodeToString([]byte(c.Config.BearerToken))
		conn := testkit.Must(b.dial(path, nil, token, "base64.binary.k8s.io"))(b)
		if got := conn.Config().Protocol; len(got) != 1 || got[0] != "base64.binary.k8s.io" {
			b.Errorf("the server chose %q", got)
		}
		contains(b.T, b.next(conn).data, `"name":"web"`)
		b.expect(testkit.Must(b.dial("pods/web/log?tailLines=1", nil, token, "binary.k8s.io"))(b), message{}, message{data: "ready\n"})
		for name, protocols := range map[string][]string{
			"no token": {"x"}, "a wrong one": {prefix + "bm8", "x"}, "a token alone": {token}, "two": {token, token, "x"}, "no base64": {prefix + "!", "x"},
		} {
			if _, err := b.dial(path, nil, protocols...); err == nil {
				b.Errorf("%s was let in", name)
			}
		}
	})

	run("exec speaks every version", func(b browser) {
		const (
			command = "pods/web/exec?stdin=1&stdout=1&stderr=1&command=sh&command=-c&command=read+x%3Bprintf+$x%3Bexit+"
			success = `{"metadata":{},"status":"Success"}`
			failure = "command terminated with non-zero exit code: 3"
			status  = `{"metadata":{},"status":"Failure","message":"` + failure + `","reason":"NonZeroExitCode","details":{"causes":[{"reason":"ExitCode","message":"3"}]}}`
		)
		for protocol, reports := range map[string]map[string]string{
			"":                         {"0": "", "3": failure},
			"channel.k8s.io":           {"0": "", "3": failure},
			"base64.channel.k8s.io":    {"0": "", "3": failure},
			"v4.channel.k8s.io":        {"0": success, "3": status},
			"v4.base64.channel.k8s.io": {"0": success, "3": status},
			"v5.channel.k8s.io":        {"0": success, "3": status},
		} {
			on := func(channel byte, data string) message {
				if strings.Contains(protocol, "base64") {
					return message{string('0'+channel) + encoded(data), true}
				}
				return message{data: string(channel) + data}
			}
			for code, report := range reports {
				conn := b.open(command+code, strings.Fields(protocol)...)
				testkit.Must(io.WriteString(conn, on(0, "hello\n").data))(b)
				b.expect(conn, on(1, ""), on(1, "hello"))
				if report != "" {
					b.expect(conn, on(3, report))
				}
				b.expectEnd(conn)
			}
		}
	})

	run("a log comes as bytes or in base64, and can be followed", func(b browser) {
		conn := b.open("pods/web/log?tailLines=1", "unknown", "base64.binary.k8s.io")
		b.expect(conn, message{"", true}, message{encoded("ready\n"), true})
		b.expectEnd(conn)
		if _, err := b.dial("pods/web/log", http.Header{"Authorization": {"Bearer " + c.Config.BearerToken}}, "unknown"); err == nil {
			b.Error("an unknown subprotocol was agreed to")
		}
		conn = b.open("pods/web/log?tailLines=1&follow=1")
		b.expect(conn, message{}, message{data: "ready\n"})
		testkit.Edit(c, kube.Pods, "default", "web", func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "miniplane.dev/ready", "false") })
		b.expect(conn, message{data: "no longer ready\n"})
	})
}
