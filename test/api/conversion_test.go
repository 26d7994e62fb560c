package api

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

const (
	howToForward = "annotate service back miniplane.dev/forward-to=HOST:PORT"
	longWidget   = "{apiVersion: example.com/v2, kind: Widget, metadata: {name: long}, spec: {length: 7}}"
)

// unconverted runs a cluster with the widget "a", where a simulated pod stands for the conversion
// webhook. It returns the patch that forwards that.
func unconverted(t *testing.T) (_ server, forward string) {
	t.Parallel()
	s := withPods(t)
	ca, forward := serveAsService(t, s, http.HandlerFunc(converting))
	s.simulate(true)
	s.post(definitions, widgets("", `{strategy: Webhook, webhook: {conversionReviewVersions: [v1],
  clientConfig: {service: {namespace: default, name: back}, caBundle: `+ca+"}}}")).is(t, 201)
	s.post(widgetsV1, widget("a")).is(t, 201)
	return s, forward
}

func (r reply) body() string { return r.text[:strings.LastIndex(r.text, "\n")] }

func (s server) apply(path, yaml string) reply {
	return s.try(http.MethodPatch, path+"?fieldManager=test", "application/apply-patch+yaml", yaml)
}

func TestAWriteThatNeedsASkippedConversionIsRefused(t *testing.T) {
	s, forward := unconverted(t)
	s.post(widgetsV2, longWidget).is(t, 422, "spec.length", howToForward)
	s.post(widgetsV2+"?dryRun=All", longWidget).is(t, 422, "spec.length")
	s.apply(widgetsV2+"/long", longWidget).is(t, 422, "spec.length")
	s.get(widgetsV1+"/long").is(t, 404)
	s.post(widgetsV2, "{apiVersion: example.com/v2, kind: Widget, metadata: {name: bare}, spec: {}}").is(t, 201, "is skipped")
	s.patch(widgetsV2+"/bare", `{"spec":{"length":1}}`).is(t, 422, "spec.length", howToForward)
	s.patch(widgetsV2+"/a", `{"spec":null}`).is(t, 422, "spec.size", howToForward)
	s.get(widgetsV2+"/a").is(t, 200).lacks(t, `"length"`)

	s.patch(services+"/back", forward).is(t, 200)
	s.get(widgetsV2+"/a").is(t, 200, `"length":3`)
	s.post(widgetsV2, longWidget).is(t, 201)
	s.get(widgetsV1+"/long").is(t, 200, `"size":7`)

	s.delete(services+"/back").is(t, 200)
	s.get(widgetsV2+"/a").is(t, 500, `service "back" not found`, howToForward)
	s.patch(widgetsV1+"/a", `{"spec":{"size":4}}`).is(t, 200)
}

func TestWhatASkippedConversionHidesIsNotWrittenAway(t *testing.T) {
	s, _ := unconverted(t)
	kept := func(r reply, code int, phrases ...string) {
		t.Helper()
		r.is(t, code, phrases...)
		s.get(widgetsV1+"/a").is(t, 200, `"size":3`)
	}
	s.try(http.MethodPatch, definitions+"/widgets.example.com", "application/json-patch+json",
		`[{"op":"add","path":"/spec/versions/0/schema/openAPIV3Schema/properties/status","value":{"type":"string"}},
		  {"op":"add","path":"/spec/versions/1/schema/openAPIV3Schema/properties/status","value":{"type":"string"}}]`).is(t, 200)
	kept(s.patch(widgetsV2+"/a/status", `{"status":"fine"}`), 422, "spec.size")
	kept(s.try(http.MethodPut, widgetsV2+"/a", "application/json", s.get(widgetsV2+"/a").body()), 200)
	kept(s.apply(widgetsV2+"/a", "{apiVersion: example.com/v2, kind: Widget, metadata: {name: a, finalizers: [a.io/b]}}"), 200)
	kept(s.apply(widgetsV1+"/a", widget("a")), 422, howToForward) // which must go by way of the manager's last version

	const onV2 = `rules: [{operations: [UPDATE], apiGroups: [example.com], apiVersions: [v2], resources: [widgets]}]`
	labelling := serve(t, patching(func(string) string { return `[{"op":"add","path":"/metadata/labels","value":{"a":"b"}}]` }))
	s.post(mutating, hook("a", labelling, onV2)).is(t, 201)
	kept(s.patch(widgetsV1+"/a", `{"spec":{"size":4}}`), 500, "spec.size", howToForward)
	s.delete(mutating+"/a").is(t, 200)

	s.try(http.MethodPatch, definitions+"/widgets.example.com", "application/json-patch+json",
		`[{"op":"add","path":"/spec/versions/0/storage","value":false}, {"op":"add","path":"/spec/versions/1/storage","value":true}]`).is(t, 200)
	kept(s.patch(widgetsV1+"/a/status", `{"status":"fine"}`), 422, "spec.size")
	kept(s.delete(widgetsV2+"/a"), 200, "deletionTimestamp")
	s.post(widgetsV2, "{apiVersion: example.com/v2, kind: Widget, metadata: {name: b}}").is(t, 201)
	s.delete(definitions+"/widgets.example.com").is(t, 200)
	s.Settle()
	kept(s.get(widgetsV1+"/b"), 404)
	s.patch(widgetsV2+"/a", `{"metadata":{"finalizers":null}}`).is(t, 200)
	s.Settle()
	s.get(definitions+"/widgets.example.com").is(t, 404)
}

func TestASkippedConversionPutsNoValueWhereItDoesNotFit(t *testing.T) {
	s, _ := unconverted(t)
	for version, properties := range []string{
		`{"cron":{"type":"array","items":{"type":"string"}},"ports":{"type":"array","items":{"type":"integer"}},"mode":{"type":"string","enum":["fast"]},
		  "limits":{"type":"object","additionalProperties":{"type":"integer"}},"ratio":{"type":"number"},"port":{"x-kubernetes-int-or-string":true}}`,
		`{"cron":{"type":"string"},"ports":{"type":"array","items":{"type":"string"}},"mode":{"type":"string"},
		  "limits":{"type":"object","additionalProperties":{"type":"string"}},"ratio":{"type":"integer"},"port":{"type":"string"}}`,
	} {
		s.try(http.MethodPatch, definitions+"/widgets.example.com", "application/json-patch+json", fmt.Sprintf(
			`[{"op":"add","path":"/spec/versions/%d/schema/openAPIV3Schema/properties/spec/properties","value":%s}]`, version, properties)).is(t, 200)
	}
	create := func(spec string) reply {
		return s.post(widgetsV2, "{apiVersion: example.com/v2, kind: Widget, metadata: {name: b}, spec: {"+spec+"}}")
	}
	for path, spec := range map[string]string{
		"spec.cron": "cron: hourly", "spec.ports": "ports: [http]", "spec.mode": "mode: Fast", "spec.limits.cpu": "limits: {cpu: much}",
	} {
		create(spec).is(t, 422, path, howToForward)
	}
	create("mode: fast, ratio: 2, port: http").is(t, 201)

	s.patch(widgetsV1+"/b", `{"spec":{"cron":["hourly"]}}`).is(t, 200)
	s.get(widgetsV2+"/b").is(t, 200, `"ratio":2`).lacks(t, "hourly")
	s.patch(widgetsV2+"/b", `{"spec":{"ratio":3}}`).is(t, 422, "spec.cron", howToForward)
	s.patch(widgetsV2+"/b", `{"metadata":{"labels":{"a":"b"}}}`).is(t, 200)
	s.get(widgetsV1+"/b").is(t, 200, `"cron":["hourly"]`)
}
