package api

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/discovery"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const apiServices = "/apis/apiregistration.k8s.io/v1/apiservices"

func apiService(group, version string, groupPriority, versionPriority int, ca string) string {
	return fmt.Sprintf(`{metadata: {name: %s.%s}, spec: {group: %[2]s, version: %[1]s, groupPriorityMinimum: %[3]d, versionPriority: %d,
  service: {namespace: default, name: back}, caBundle: %s}}`, version, group, groupPriority, versionPriority, ca)
}

// orchard is an extension apiserver that knows no metadata lists and only OpenAPI 2. Its apples can't be
// watched, and its pears only as before there were streaming lists.
type orchard struct {
	down   atomic.Bool
	asked  atomic.Int64
	closed <-chan struct{}
	mu     sync.Mutex
	apples []string // in the namespace garden
}

func (o *orchard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const garden = "/apis/fruit.io/v1/namespaces/garden/apples"
	o.asked.Add(1)
	if r.URL.Query().Has("watch") && !o.down.Load() {
		_ = http.NewResponseController(w).Flush()
		select {
		case <-r.Context().Done():
		case <-o.closed:
		}
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	switch path := r.URL.Path; {
	case o.down.Load():
		w.WriteHeader(http.StatusInternalServerError)
	case path == "/apis/fruit.io/v1":
		fmt.Fprint(w, `{"resources":[{"name":"apples","kind":"Apple","namespaced":true,"verbs":["list","delete"]},
{"name":"pears","kind":"Pear","namespaced":true,"verbs":["list","watch","delete"]}]}`)
	case strings.HasSuffix(path, "/pears"):
		fmt.Fprint(w, `{"kind":"PearList","metadata":{"resourceVersion":"7"},"items":[]}`)
	case path == "/openapi/v2":
		const kind = `{"group":"fruit.io","version":"v1","kind":"Apple"}`
		fmt.Fprint(w, `{"swagger":"2.0","info":{"title":"orchard","version":"1"},"paths":{"/version":{},"/apis/fruit.io/v1/apples":{"get":{
"x-kubernetes-group-version-kind":`+kind+`,"responses":{"200":{"description":"OK"}}}}},"definitions":{"io.fruit.v1.Apple":{"type":"object",
"x-kubernetes-group-version-kind":[`+kind+`],"properties":{"colour":{"type":"string","description":"Red or green."}}}}}`)
	case r.Method == http.MethodGet && strings.HasSuffix(path, "/apples"):
		var items []string
		if path == garden {
			for _, name := range o.apples {
				items = append(items, `{"metadata":{"namespace":"garden","name":"`+name+`"}}`)
			}
		}
		fmt.Fprintf(w, `{"kind":"AppleList","items":[%s]}`, strings.Join(items, ","))
	case r.Method == http.MethodDelete && strings.HasPrefix(path, garden+"/"):
		o.apples = slices.DeleteFunc(o.apples, func(name string) bool { return path == garden+"/"+name })
		fmt.Fprint(w, `{"kind":"Status","status":"Success"}`)
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}

func TestAnAPIServiceFollowsItsServer(t *testing.T) {
	t.Parallel()
	s := connect(t, testkit.Start(t, cluster.Options{Nodes: 1}))
	o := &orchard{closed: t.Context().Done(), apples: []string{"a", "b"}}
	ca, forward := serveAsService(t, s, o)
	has := func(phrases ...string) {
		t.Helper()
		s.Settle()
		s.get(apiServices+"/v1.fruit.io").is(t, 200, phrases...)
	}
	s.post(apiServices, strings.Replace(apiService("fruit.io", "v1", 1, 1, ca), "name: back", "name: gone", 1)).is(t, 201)
	has(`"False"`, "ServiceNotFound", `service/gone in "default" is not present`)
	s.get("/apis/fruit.io/v1").is(t, 503)
	s.patch(apiServices+"/v1.fruit.io", `{"spec":{"service":{"name":"back","port":444}}}`).is(t, 200)
	has("ServicePortError", "is not listening on port 444")
	s.patch(apiServices+"/v1.fruit.io", `{"spec":{"service":{"port":443}}}`).is(t, 200)
	has("MissingEndpoints", `have no addresses with port name ""`)
	s.simulate(true)
	has("NotForwarded")
	s.get("/apis/fruit.io/v1").is(t, 404)
	s.patch(services+"/back", forward).is(t, 200)
	has(`"True"`, "all checks passed")

	o.down.Store(true)
	s.Skip(time.Minute)
	has(`"False"`, "FailedDiscoveryCheck", "failing or missing response from https://127.0.0.1", "/apis/fruit.io/v1: 500")
	s.Skip(time.Minute)
	before := o.asked.Load()
	s.Skip(2 * time.Hour)
	if asked := o.asked.Load() - before; asked > 30 { // a check by the wall may fall into the skip
		t.Errorf("a skip asked a dead server %d times", asked)
	}

	s.post("/api/v1/namespaces", "metadata: {name: garden}").is(t, 201)
	s.delete("/api/v1/namespaces/garden").is(t, 200)
	s.Skip(time.Minute)
	s.get("/api/v1/namespaces/garden").is(t, 200, "DiscoveryFailed", "fruit.io/v1")
	o.down.Store(false)
	s.Skip(time.Minute)
	has(`"True"`)
	s.get("/api/v1/namespaces/garden").is(t, 404)
	s.get("/apis/fruit.io/v1/namespaces/garden/apples").is(t, 200, `"items":[]`)

	s.get("/openapi/v2").is(t, 200, "/apis/fruit.io/v1/apples", "Red or green.", "io.k8s.api.core.v1.Pod").lacks(t, `"/version":{}`)
	for _, output := range []string{"plaintext", "plaintext-openapiv2"} {
		if text := s.Kubectl("explain", "apples.colour", "--output="+output); !strings.Contains(text, "Red or green.") {
			t.Errorf("explain in %s says:\n%s", output, text)
		}
	}
}

func TestPrioritiesOrderDiscoveryAndWhatIsServedHereIsLocal(t *testing.T) {
	t.Parallel()
	s := start(t)
	ca, forward := serveAsService(t, s, &orchard{closed: t.Context().Done()})
	s.patch(services+"/back", forward).is(t, 200)
	const definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	s.post(definitions, `{metadata: {name: nuts.tree.io}, spec: {group: tree.io, scope: Cluster, names: {plural: nuts, kind: Nut},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`).is(t, 201)
	s.get(apiServices+"/v1.tree.io").is(t, 200, `automanaged":"true"`, `"groupPriorityMinimum":1000,"versionPriority":100`, `"reason":"Local"`)
	s.get(apiServices+"/v1.").is(t, 200, `automanaged":"onstart"`, `"groupPriorityMinimum":18000`, `"status":"True"`)
	s.get(apiServices+"/v1.authorization.k8s.io").is(t, 200)
	s.get(apiServices+"/v1beta1.metrics.k8s.io").is(t, 404)
	s.patch(apiServices+"/v1.tree.io", `{"spec":{"versionPriority":5}}`).is(t, 200)
	s.get(apiServices+"/v1.tree.io").is(t, 200, `"versionPriority":100`)

	s.post(apiServices, apiService("fruit.io", "v1", 1, 1, ca)).is(t, 201)
	s.post(apiServices, apiService("fruit.io", "v1alpha1", 17900, 2, ca)).is(t, 201)
	s.post(apiServices, apiService("bush.io", "v1", 999, 1, ca)).is(t, 201)
	for _, legacy := range []bool{false, true} {
		client := discovery.NewDiscoveryClientForConfigOrDie(s.Config)
		client.UseLegacyDiscovery = legacy
		var order []string
		for _, group := range testkit.Must(client.ServerGroups())(t).Groups {
			if slices.Contains([]string{"apiregistration.k8s.io", "apps", "autoscaling", "fruit.io", "tree.io", "bush.io"}, group.Name) {
				order = append(order, group.Name)
			}
		}
		if got, want := strings.Join(order, " "), "apiregistration.k8s.io fruit.io apps autoscaling tree.io bush.io"; got != want {
			t.Errorf("the groups are %s, want %s", got, want)
		}
	}
	s.get("/apis/fruit.io").is(t, 200, `"preferredVersion":{"groupVersion":"fruit.io/v1alpha1"`)

	s.delete(definitions+"/nuts.tree.io").is(t, 200)
	s.Settle()
	s.get(apiServices+"/v1.tree.io").is(t, 404)
}
