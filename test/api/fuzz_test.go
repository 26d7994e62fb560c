package api

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/http/httpguts"

	"github.com/miniplane/miniplane/test/internal/testkit"
)

// survived fails the test if a request panicked, or got no answer.
func survived(t *testing.T, r reply) {
	t.Helper()
	if r.code == 0 || strings.Contains(r.text, "runtime error") || strings.Contains(r.text, "interface conversion") {
		t.Fatalf("got %d %s", r.code, r.text)
	}
}

// FuzzCreate covers the reading of JSON, YAML and protobuf, and the defaults and validation of the kinds.
func FuzzCreate(f *testing.F) {
	s := start(f)
	s.post(definitions, widgets("", "{}")).is(f, 201)
	paths := []string{
		pods, services, configMaps, widgetsV1, definitions, "/api/v1/nodes", "/apis/batch/v1/namespaces/default/jobs",
		"/apis/batch/v1/namespaces/default/cronjobs", "/apis/apps/v1/namespaces/default/statefulsets",
		"/apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers", "/apis/miniplane.dev/v1/namespaces/default/loads",
	}
	media := []string{"application/json", "application/yaml", "application/vnd.kubernetes.protobuf"}
	for i := range paths {
		for j, body := range []string{
			`{"metadata":{"name":"a"},"spec":{"containers":[null],"volumes":[{"projected":{"sources":[{}]}}],"ports":[{}],"versions":[{}],"points":[{}]}}`,
			"a: &a [*a]\nmetadata: {name: a}", "k8s\x00\x0a\x00\x12\x05\x0a\x03\x0a\x01a", "null",
			`{metadata: {name: a, annotations: {autoscaling.alpha.kubernetes.io/behavior: "{}", autoscaling.alpha.kubernetes.io/metrics: "[{}]"}}, spec: {schedule: "TZ=", completionMode: Indexed, completions: 2, successPolicy: {rules: [{succeededIndexes: "-1--"}]}}}`,
		} {
			f.Add(uint8(i), uint8(j), body)
		}
	}
	f.Fuzz(func(t *testing.T, path, encoding uint8, body string) {
		survived(t, s.try(http.MethodPost, paths[int(path)%len(paths)]+"?dryRun=All", media[int(encoding)%len(media)], body))
	})
}

// FuzzPatch covers the four types of patch, and the checks of an update.
func FuzzPatch(f *testing.F) {
	s := start(f)
	s.post(definitions, widgets("", "{}")).is(f, 201)
	s.post(widgetsV1, widget("a")).is(f, 201)
	s.post(pods, pod("a", "{}")).is(f, 201)
	s.post(services, "{metadata: {name: a}, spec: {type: NodePort, ports: [{port: 1}]}}").is(f, 201)
	paths := []string{pods + "/a", pods + "/a/status", pods + "/a/resize", services + "/a", widgetsV1 + "/a", widgetsV1 + "/a/status", definitions + "/widgets.example.com"}
	types := []string{"json-patch+json", "merge-patch+json", "strategic-merge-patch+json", "apply-patch+yaml"}
	for i := range paths {
		for j, body := range []string{
			`[{"op":"copy","from":"","path":"/spec"},{"op":"add","path":"/a/-1"}]`, `{"spec":null,"status":null}`,
			`{"spec":{"$setElementOrder/containers":[1],"containers":[{"$patch":"replace"}]}}`, "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: 1}",
			`[{"op":"remove","path":"/metadata"}]`, `{"metadata":{"managedFields":[{"fieldsV1":{"k:":1}}]}}`, `null`,
		} {
			f.Add(uint8(i), uint8(j), body)
		}
	}
	f.Fuzz(func(t *testing.T, path, kind uint8, body string) {
		survived(t, s.try(http.MethodPatch, paths[int(path)%len(paths)]+"?dryRun=All&fieldManager=m", "application/"+types[int(kind)%len(types)], body))
	})
}

// FuzzRead covers paths, queries, selectors, continue tokens and Accept headers.
func FuzzRead(f *testing.F) {
	s := start(f)
	f.Add("v1/namespaces", "limit=1&continue=e30", "application/json;as=Table;v=v1;g=meta.k8s.io")
	f.Add("v1/namespaces//pods/../a/log", "tailLines=-1", ";;,*/*;q=x")
	f.Add("v1/pods", "labelSelector=a+in+(&fieldSelector=%5C", "application/yaml")
	f.Add("v1/nodes", "resourceVersion=-1&limit=99999999999999999999", "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList")
	f.Fuzz(func(t *testing.T, path, query, accept string) {
		values, _ := url.ParseQuery(query)
		if values.Has("watch") || strings.Contains(path, "watch") || !httpguts.ValidHeaderFieldValue(accept) {
			t.Skip("a watch does not end, and a client does not send such a header")
		}
		address := url.URL{Path: "/api/" + path, RawQuery: values.Encode()}
		request := testkit.Must(http.NewRequest(http.MethodGet, s.Config.Host+address.String(), nil))(t)
		request.Header.Set("Accept", accept)
		survived(t, s.do(request))
	})
}
