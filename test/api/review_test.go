package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func on(operation, resource string) string {
	return fmt.Sprintf(`rules: [{operations: [%q], apiGroups: ["*"], apiVersions: ["*"], resources: [%q]}]`, operation, resource)
}

// witness is a webhook that allows everything, and keeps a line for each review.
type witness struct {
	mu    sync.Mutex
	lines []string
}

func (w *witness) ServeHTTP(out http.ResponseWriter, in *http.Request) {
	body, _ := io.ReadAll(in.Body)
	var review admissionv1.AdmissionReview
	if json.Unmarshal(body, &review) != nil {
		return
	}
	r := review.Request
	w.mu.Lock()
	w.lines = append(w.lines, fmt.Sprintf("%s %s: %s %s %s/%s %s/%s", in.URL.Path, review.GroupVersionKind().Version,
		r.Operation, r.Kind.Kind, r.Resource.Resource, r.SubResource, r.Namespace, r.Name))
	w.mu.Unlock()
	in.Body = io.NopCloser(bytes.NewReader(body))
	answering(func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{Allowed: true}
	})(out, in)
}

// saw fails the test unless these are all the reviews since it was last asked.
func (w *witness) saw(t *testing.T, want ...string) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if got := strings.Join(w.lines, "\n"); got != strings.Join(want, "\n") {
		t.Errorf("the webhook saw\n%s\nwant\n%s", got, strings.Join(want, "\n"))
	}
	w.lines = nil
}

func TestAWebhookIsShownEachKindOfRequestOnce(t *testing.T) {
	t.Parallel()
	s, w := start(t), &witness{}
	s.post(pods, podWith("")).is(t, 201)
	s.post(mutating, hook("a", serve(t, w.ServeHTTP), on("*", "*/*")+
		`, matchConditions: [{name: a, expression: "request.userInfo.username == 'admin' && authorizer.path('/').check('get').allowed()"}]`)).is(t, 201)

	s.post("/api/v1/namespaces", "metadata: {name: b}").is(t, 201)
	s.patch("/api/v1/namespaces/b", `{"metadata":{"labels":{"a":"b"}}}`).is(t, 200)
	w.saw(t, "/ v1: CREATE Namespace namespaces/ b/b", "/ v1: UPDATE Namespace namespaces/ b/b")

	s.post("/api/v1/namespaces/b/serviceaccounts", "metadata: {name: c}").is(t, 201)
	s.post("/api/v1/namespaces/b/serviceaccounts/c/token", "{}").is(t, 201)
	s.post("/apis/authentication.k8s.io/v1/tokenreviews", "spec: {token: a}").is(t, 201)
	s.post("/apis/authorization.k8s.io/v1/namespaces/b/localsubjectaccessreviews", "spec: {user: u, resourceAttributes: {namespace: b}}").is(t, 201)
	w.saw(t, "/ v1: CREATE ServiceAccount serviceaccounts/ b/c", "/ v1: CREATE TokenRequest serviceaccounts/token b/c",
		"/ v1: CREATE TokenReview tokenreviews/ /", "/ v1: CREATE LocalSubjectAccessReview localsubjectaccessreviews/ b/")

	s.get(pods+"/a/exec?command=sh").is(t, 400, "does not have a host")
	s.post(pods+"/a/eviction", "metadata: {name: a}").is(t, 201)
	s.get(pods+"/a").is(t, 404)
	w.saw(t, "/ v1: CONNECT PodExecOptions pods/exec default/a", "/ v1: CREATE Eviction pods/eviction default/a")
}

func TestAWebhookIsCalledAtItsCleanPathInTheFirstVersionThatItLists(t *testing.T) {
	t.Parallel()
	s, w := start(t), &witness{}
	config := strings.Replace(serve(t, w.ServeHTTP), `", caBundle`, `//check/", caBundle`, 1)
	s.post(validating, strings.Replace(hook("a", config, onConfig), "Versions: [v1]", "Versions: [v2, v1beta1, v1]", 1)).is(t, 201)
	s.post(validating, hook("without-rules", config, "")).is(t, 201)
	s.post(configMaps, "metadata: {name: a}").is(t, 201)
	w.saw(t, "/check v1beta1: CREATE ConfigMap configmaps/ default/a")
}

func TestAWebhooksPatchAppliesOrRefusesTheWriteWhateverItsFailurePolicy(t *testing.T) {
	t.Parallel()
	s := start(t)
	for patch, want := range map[string]reply{
		`[{"op":"replace","path":"/immutable","value":true}]`:             {201, `"immutable":true`},
		`[{"op":"remove","path":"/a/b"}]`:                                 {500, "Internal error occurred: remove operation does not apply"},
		`[{"op":"add","path":"/data","value":1}]`:                         {500, "cannot unmarshal number"},
		`[{"op":"test","path":""}]`:                                       {500, "Internal error occurred"},
		`[{"op":"replace","path":"/metadata/namespace","value":"other"}]`: {400, "does not match the namespace sent on the request"},
	} {
		s.post(mutating, hook("a", serve(t, patching(func(string) string { return patch })), onConfig+", failurePolicy: Ignore")).is(t, 201)
		s.post(configMaps+dry, "metadata: {name: a}").is(t, want.code, want.text)
		s.delete(mutating+"/a").is(t, 200)
	}
}

func TestAMatchConditionThatFailsForbidsTheWriteUnlessFailuresAreIgnored(t *testing.T) {
	t.Parallel()
	s := start(t)
	broken := onConfig + `, matchConditions: [{name: a, expression: "object.data.missing == ''"}]`
	s.post(validating, hook("a", serve(t, denying), broken+", failurePolicy: Ignore")).is(t, 201)
	s.post(configMaps+dry, "metadata: {name: a}").is(t, 201)
	s.post(validating, hook("b", serve(t, denying), broken)).is(t, 201)
	s.post(configMaps+dry, "metadata: {name: a}").is(t, 403, `configmaps "a" is forbidden: expression`, "no such key: data")
}

func TestAWebhookMayNameAVersionThatIsNoLongerServed(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.post(definitions, strings.Replace(widgets("", "{}"), "name: v2, served: true", "name: v2, served: false", 1)).is(t, 201)
	s.post(validating, hook("a", serve(t, denying), `rules: [{operations: [CREATE], apiGroups: [example.com], apiVersions: [v2], resources: [widgets]}]`)).is(t, 201)
	s.post(widgetsV1, widget("a")).is(t, 400, "no CREATE of v2")
}

func TestAWebhookCanChangeOrDenyAnExec(t *testing.T) {
	t.Parallel()
	s := connect(t, testkit.Start(t, cluster.Options{Nodes: 1}))
	s.post(pods, podWith("")).is(t, 201)
	s.Settle()
	s.post(mutating, hook("a", serve(t, patching(func(string) string { return `[{"op":"replace","path":"/command/1","value":"changed"}]` })), on("CONNECT", "pods/exec"))).is(t, 201)
	if said := s.Minictl("exec", "a", "--", "echo", "asked"); said != "changed\n" {
		t.Errorf("the exec said %q", said)
	}
	s.post(validating, hook("a", serve(t, denying), on("CONNECT", "pods/exec"))).is(t, 201)
	if said, err := s.TryMinictl("", "exec", "a", "--", "echo", "asked"); !strings.Contains(fmt.Sprint(said, err), "no CONNECT of v1 by admin") {
		t.Errorf("the exec said %q, %v", said, err)
	}
}
