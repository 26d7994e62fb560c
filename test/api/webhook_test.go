package api

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const (
	mutating   = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
	validating = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
	onConfig   = `rules: [{operations: ["*"], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]`
)

func hook(name, clientConfig, more string) string {
	return fmt.Sprintf("{metadata: {name: %s}, webhooks: [{name: %[1]s.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: %s, %s}]}",
		name, clientConfig, more)
}

// answering is a webhook that decides by a function.
func answering(decide func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			review.Response = new(decide(review.Request))
			review.Response.UID = review.Request.UID
			_ = json.NewEncoder(w).Encode(review)
		}
	}
}

func patching(patch func(object string) string) http.HandlerFunc {
	return answering(func(r *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(patch(string(r.Object.Raw)))}
	})
}

var denying = answering(func(r *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
	return admissionv1.AdmissionResponse{Warnings: []string{"careful"}, Result: &metav1.Status{
		Message: fmt.Sprintf("no %s of %s by %s", r.Operation, r.Kind.Version, r.UserInfo.Username),
	}}
})

func TestMutatingWebhooksPatchInOrderAndAreCalledAgain(t *testing.T) {
	t.Parallel()
	s := start(t)
	const onPods = `rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]`
	counting := serve(t, patching(func(pod string) string {
		return fmt.Sprintf(`[{"op":"add","path":"/metadata/labels","value":{"containers":"%d"}}]`, strings.Count(pod, `"image":`))
	}))
	injecting := serve(t, patching(func(string) string {
		return `[{"op":"add","path":"/spec/containers/-","value":{"name":"sidecar","image":"b:1"}}]`
	}))
	s.post(mutating, hook("a", counting, onPods+", reinvocationPolicy: IfNeeded")).is(t, 201)
	s.post(mutating, hook("b", injecting, onPods)).is(t, 201)
	// The new container gets its defaults and its token.
	s.post(pods, pod("a", "{}")).is(t, 201, `"containers":"2"`, `"name":"sidecar","image":"b:1","resources":{},"volumeMounts"`, "IfNotPresent")
}

func TestAWebhookIsAskedOnlyAboutWhatItSelects(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.post(validating, hook("a", serve(t, denying), onConfig+`, objectSelector: {matchLabels: {check: me}},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}, matchConditions: [{name: c, expression: "object.metadata.name != 'spared'"}]`)).is(t, 201)
	s.post(configMaps, "metadata: {name: a, labels: {check: me}}").is(t, 400, `admission webhook "a.example.com" denied the request: no CREATE of v1 by admin`, "careful")
	s.post(configMaps, "metadata: {name: a}").is(t, 201)
	s.patch(configMaps+"/a", `{"metadata":{"labels":{"check":"me"}}}`).is(t, 400, "no UPDATE")
	s.post(configMaps, "metadata: {name: spared, labels: {check: me}}").is(t, 201)
	s.post("/api/v1/namespaces/kube-public/configmaps", "metadata: {name: a, labels: {check: me}}").is(t, 201)
	s.post("/api/v1/namespaces/default/secrets", "metadata: {name: a, labels: {check: me}}").is(t, 201)
}

func TestAWebhookSeesAnEquivalentWriteInItsOwnVersion(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.post(definitions, widgets("", "{}")).is(t, 201)
	s.post(validating, hook("a", serve(t, denying), `rules: [{operations: [CREATE], apiGroups: [example.com], apiVersions: [v2], resources: [widgets]}]`)).is(t, 201)
	s.post(widgetsV1, widget("a")).is(t, 400, "no CREATE of v2")
}

func TestABrokenWebhookIsNamedOrIgnored(t *testing.T) {
	t.Parallel()
	saying := func(text string) string {
		return serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) })
	}
	down := httptest.NewTLSServer(nil)
	down.Close()
	s := start(t)
	for cause, config := range map[string]string{
		"connection refused": fmt.Sprintf("{url: %q}", down.URL),
		"no answer within 1s": serve(t, func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}),
		"not the JSON":                     saying("<html>"),
		"response was absent":              saying("{}"),
		"response.uid":                     saying(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"allowed":true}}`),
		"status code 302":                  serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/", http.StatusFound) }),
		`an error on the server ("sorry")`: serve(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "sorry", http.StatusInternalServerError) }),
		"undecodable patch":                serve(t, patching(func(string) string { return "{}" })),
		"but not response.patch":           serve(t, patching(func(string) string { return "" })),
	} {
		patience := ", timeoutSeconds: 30"
		if strings.Contains(cause, "within") {
			patience = ", timeoutSeconds: 1"
		}
		s.post(mutating, hook("a", config, onConfig+patience)).is(t, 201)
		s.post(configMaps+"?dryRun=All", "metadata: {name: a}").is(t, 500, `failed calling webhook "a.example.com"`, cause)
		s.delete(mutating+"/a").is(t, 200)
		s.post(mutating, hook("a", config, onConfig+patience+", failurePolicy: Ignore")).is(t, 201)
		s.post(configMaps+"?dryRun=All", "metadata: {name: a}").is(t, 201)
		s.delete(mutating+"/a").is(t, 200)
	}
}

// serveAsService runs a handler with the certificate of the Service default/back, and returns its
// caBundle and the patch that forwards the Service to it.
func serveAsService(t *testing.T, s server, handler http.Handler) (caBundle, forward string) {
	authority := testkit.Must(pki.New())(t)
	backend := httptest.NewUnstartedServer(handler)
	backend.TLS = &tls.Config{
		Certificates: []tls.Certificate{testkit.Must(authority.IssueTLS(pki.Subject{Name: "back", Hosts: []string{"back.default.svc"}}))(t)},
		ClientAuth:   tls.RequestClientCert,
	}
	backend.StartTLS()
	t.Cleanup(backend.Close)
	s.post(services, "{metadata: {name: back}, spec: {selector: {app: back}, ports: [{port: 443}]}}").is(t, 201)
	return bundle(authority.CACert), fmt.Sprintf(`{"metadata":{"annotations":{"miniplane.dev/forward-to":%q}}}`, backend.Listener.Addr())
}

// withPods runs a cluster in which a Service can have a Ready pod.
func withPods(t *testing.T) server {
	return connect(t, testkit.Start(t, cluster.Options{Nodes: 1, Controllers: "-*,scheduler,kubelet,nodelifecycle,endpointslice"}))
}

// simulate gives the Service default/back a pod, which is Ready or not.
func (s server) simulate(ready bool) {
	s.Apply(stage.App{Name: "back", Simulate: fmt.Sprint("ready=", ready)}.Pod("back"))
	s.Skip(time.Minute)
}

func TestOnlyAReadyPodStandsForAWebhookThatIsNotForwarded(t *testing.T) {
	t.Parallel()
	s := withPods(t)
	ca, forward := serveAsService(t, s, denying)
	try := func() reply { return s.post(configMaps+"?dryRun=All", "metadata: {name: a}") }
	const failed = `failed calling webhook "a.example.com"`
	s.post(validating, hook("a", "{service: {namespace: default, name: back}, caBundle: "+ca+"}", onConfig)).is(t, 201)
	try().is(t, 500, failed, `no endpoints available for service "back"`, "miniplane.dev/forward-to")
	s.patch(services+"/back", `{"spec":{"publishNotReadyAddresses":true}}`).is(t, 200)
	s.simulate(false)
	try().is(t, 500, failed, "no endpoints available")
	s.simulate(true)
	try().is(t, 201, `"a.example.com" was skipped`, "miniplane.dev/forward-to")
	s.patch(services+"/back", `{"spec":{"ports":[{"port":443,"targetPort":"nosuch"}]}}`).is(t, 200)
	s.Settle()
	try().is(t, 500, failed, "no endpoints available")
	s.patch(services+"/back", `{"spec":{"ports":[{"port":443,"protocol":"UDP"}]}}`).is(t, 200)
	try().is(t, 500, failed, "no service port 443")
	s.delete(services+"/back").is(t, 200)
	s.post(services, "{metadata: {name: back}, spec: {clusterIP: None, selector: {app: back}, ports: [{port: 443}]}}").is(t, 201)
	s.Settle()
	try().is(t, 500, failed, "cannot route to service")
	s.delete(services+"/back").is(t, 200)
	s.post(services, "{metadata: {name: back}, spec: {selector: {app: back}, ports: [{port: 80}]}}").is(t, 201)
	try().is(t, 500, failed, "no service port 443")
	s.patch(services+"/back", forward).is(t, 200)
	try().is(t, 400, "no CREATE")
	s.delete(services+"/back").is(t, 200)
	try().is(t, 500, failed, `service "back" not found`)

	s.delete(validating+"/a").is(t, 200)
	s.post(mutating, hook("a", "{service: {namespace: default, name: back}}", onConfig+", failurePolicy: Ignore")).is(t, 201)
	try().is(t, 201)
}

// The policy does not count 0.0.0.0 as loopback, yet a connection to it stays on loopback and reaches
// this test's own server. So nothing leaves the machine, even if the policy fails.
func TestAWebhookOffLoopbackIsCalledOnlyIfItsHostIsAllowed(t *testing.T) {
	t.Parallel()
	const host = "0.0.0.0"
	authority := testkit.Must(pki.New())(t)
	var connections atomic.Int64
	backend := httptest.NewUnstartedServer(denying)
	backend.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	backend.TLS = &tls.Config{
		Certificates: []tls.Certificate{testkit.Must(authority.IssueTLS(pki.Subject{Name: "back", Hosts: []string{host, "back.default.svc"}}))(t)},
	}
	backend.StartTLS()
	t.Cleanup(backend.Close)
	address := fmt.Sprintf("%s:%d", host, backend.Listener.Addr().(*net.TCPAddr).Port)

	expect := func(allowed []string, code int, phrase string) {
		options := cluster.Options{Nodes: cluster.NoNodes, Controllers: "-*"}
		options.APIServer.AllowHosts = allowed
		s := connect(t, testkit.Start(t, options))
		s.post(services, fmt.Sprintf("{metadata: {name: back, annotations: {miniplane.dev/forward-to: %q}}, spec: {ports: [{port: 443}]}}", address)).is(t, 201)
		for _, target := range []string{fmt.Sprintf("url: %q", "https://"+address), "service: {namespace: default, name: back}"} {
			s.post(validating, hook("a", "{"+target+", caBundle: "+bundle(authority.CACert)+"}", onConfig)).is(t, 201)
			s.post(configMaps, "metadata: {name: a}").is(t, code, phrase)
			s.delete(validating+"/a").is(t, 200)
		}
	}
	expect(nil, 500, host+" is not on loopback: name it in --allow-hosts")
	if n := connections.Load(); n != 0 {
		t.Errorf("the webhook's server got %d connections", n)
	}
	expect([]string{host}, 400, "denied the request: no CREATE")
}

func TestAnAPIServiceIsForwardedWithTheCallersNameAndNotTheirToken(t *testing.T) {
	t.Parallel()
	s := start(t)
	ca, forward := serveAsService(t, s, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/apis/fruit.io/v1" {
			fmt.Fprint(w, `{"resources":[{"name":"apples","kind":"Apple","verbs":["get"]}]}`)
			return
		}
		fmt.Fprintf(w, "%s for %s, token %q, certificate %t", r.URL, r.Header["X-Remote-User"], r.Header.Get("Authorization"), len(r.TLS.PeerCertificates) > 0)
	}))
	s.post(apiServices, `{metadata: {name: v1.fruit.io}, spec: {group: fruit.io, version: v1, groupPriorityMinimum: 1, versionPriority: 1,
  service: {namespace: default, name: back}, caBundle: `+ca+`}}`).is(t, 201, "is skipped")
	s.Settle()
	s.get(apiServices+"/v1.fruit.io").is(t, 200, "EndpointsNotFound")
	s.get("/apis/fruit.io/v1/apples/a").is(t, 503)

	s.patch(services+"/back", forward).is(t, 200)
	s.get("/apis/fruit.io/v1").is(t, 200, "apples")
	s.get("/apis/fruit.io/v1/apples/a?b=c").is(t, 200, `/apis/fruit.io/v1/apples/a?b=c for [admin], token "", certificate true`)
	s.Settle()
	s.get(apiServices+"/v1.fruit.io").is(t, 200, `"status":"True"`)

	s.patch(apiServices+"/v1.fruit.io", `{"spec":{"caBundle":"`+bundle(testkit.Must(pki.New())(t).CACert)+`"}}`).is(t, 200)
	s.get("/apis/fruit.io/v1/apples/a").is(t, 503, `APIService "v1.fruit.io" is unavailable`, "certificate")
}
