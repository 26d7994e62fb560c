// Package api tests the apiserver through its API, for what the differential test can't show: bad
// input, concurrency, restarts, and the servers that it calls.
package api

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const (
	configMaps = "/api/v1/namespaces/default/configmaps"
	pods       = "/api/v1/namespaces/default/pods"
	services   = "/api/v1/namespaces/default/services"
)

// server is a cluster that is spoken to in plain HTTP.
type server struct {
	*testkit.Cluster
	http *http.Client
}

// start runs an apiserver with the given controllers, and no nodes.
func start(t testing.TB, controllers ...string) server {
	return connect(t, testkit.Start(t, cluster.Options{Nodes: cluster.NoNodes, Controllers: strings.Join(append([]string{"-*"}, controllers...), ",")}))
}

func connect(t testing.TB, c *testkit.Cluster) server {
	return server{c, testkit.Must(rest.HTTPClientFor(c.Config))(t)}
}

// reply is an answer, with its warnings after its body.
type reply struct {
	code int
	text string
}

func (s server) try(method, path, media, body string) reply {
	request, err := http.NewRequest(method, s.Config.Host+path, strings.NewReader(body))
	if err != nil {
		return reply{text: err.Error()}
	}
	request.Header.Set("Content-Type", media)
	return s.do(request)
}

func (s server) do(request *http.Request) reply {
	response, err := s.http.Do(request)
	if err != nil {
		return reply{text: err.Error()}
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	return reply{response.StatusCode, strings.ReplaceAll(fmt.Sprint(string(data), response.Header["Warning"]), `\"`, `"`)}
}

func (s server) get(path string) reply    { return s.try(http.MethodGet, path, "", "") }
func (s server) delete(path string) reply { return s.try(http.MethodDelete, path, "", "") }
func (s server) post(path, yaml string) reply {
	return s.try(http.MethodPost, path, "application/yaml", yaml)
}
func (s server) patch(path, json string) reply {
	return s.try(http.MethodPatch, path, "application/merge-patch+json", json)
}

// is fails the test unless the reply has the code and all of the phrases.
func (r reply) is(t testing.TB, code int, phrases ...string) reply {
	t.Helper()
	for _, phrase := range append(phrases, "") {
		if r.code != code || !strings.Contains(r.text, phrase) {
			t.Fatalf("got %d %.1500s\nwant %d with %q", r.code, r.text, code, phrase)
		}
	}
	return r
}

func (r reply) lacks(t testing.TB, phrase string) {
	t.Helper()
	if strings.Contains(r.text, phrase) {
		t.Fatalf("%q is in %.1500s", phrase, r.text)
	}
}

// serve runs a handler over TLS on loopback, and returns the clientConfig that reaches it.
func serve(t *testing.T, handler http.HandlerFunc) (clientConfig string) {
	backend := httptest.NewTLSServer(handler)
	t.Cleanup(backend.Close)
	return fmt.Sprintf("{url: %q, caBundle: %s}", backend.URL, bundle(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: backend.Certificate().Raw})))
}

func bundle(pem []byte) string { return base64.StdEncoding.EncodeToString(pem) }

// concurrently makes n calls at once, and counts their codes.
func concurrently(n int, call func(i int) reply) map[int]int {
	answers := make(chan int)
	for i := range n {
		go func() { answers <- call(i).code }()
	}
	codes := map[int]int{}
	for range n {
		codes[<-answers]++
	}
	return codes
}
