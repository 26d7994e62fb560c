package api

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestBadBodiesAreRefusedByNameAndNothingIsStored(t *testing.T) {
	t.Parallel()
	s := start(t)
	laughs := "metadata: {name: a}\na0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		laughs += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	sized := func(n int) string { return `{"metadata":{"name":"a"},"data":{"k":"` + strings.Repeat("x", n) + `"}}` }
	const json, yaml = "application/json", "application/yaml"
	for name, c := range map[string]struct {
		media, body string
		code        int
		names       string
	}{
		"cut short":          {json, `{"metadata":{"name":"a"`, 400, "unexpected end"},
		"wrong type":         {json, `{"metadata":{"name":"a"},"data":{"k":1}}`, 400, "data"},
		"unquoted yes":       {yaml, "metadata: {name: a}\ndata: {k: yes}", 400, "data"},
		"invalid":            {json, `{"metadata":{"name":"a"},"data":{"a b":""}}`, 422, "data[a b]"},
		"over 1 MiB of data": {json, sized(1<<20 + 1), 422, "1048576"},
		"over 3 MiB":         {json, sized(3 << 20), 413, "3145728"},
		"deep JSON":          {json, strings.Repeat("[", 1<<20), 400, "depth"},
		"deep YAML":          {yaml, "a: " + strings.Repeat("[", 1<<16), 400, "depth"},
		"expanding aliases":  {yaml, laughs, 400, "aliases"},
		"tabs in YAML":       {yaml, "metadata:\n\tname: a", 400, "line 2"},
		"bad protobuf":       {"application/vnd.kubernetes.protobuf", "k8s\x00\x12\xff\xff\xff\xff\x0f", 400, "ConfigMap"},
		"unknown media type": {"text/csv", "a,b", 415, json},
	} {
		t.Run(name, func(t *testing.T) {
			s.try(http.MethodPost, configMaps, c.media, c.body).is(t, c.code, `"kind":"Status"`, c.names)
		})
	}
	s.get(configMaps+"/a").is(t, 404)
}

func TestAFileAsEditorsSaveItIsRead(t *testing.T) {
	t.Parallel()
	start(t).post(configMaps, "\ufeff# notes\r\nmetadata:\r\n  name: a\r\ndata:\r\n  k: v \r\n").is(t, 201, `"data":{"k":"v"}`)
}

func TestCredentialsAndVersionsAreChecked(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.post(configMaps, "metadata: {name: a}").is(t, 201)
	s.patch(configMaps+"/a", `{"metadata":{"resourceVersion":"1"},"data":{"k":"v"}}`).is(t, 409, "has been modified")
	s.get(configMaps+"/a").is(t, 200).lacks(t, `"k"`)

	s.http = testkit.Must(rest.HTTPClientFor(rest.AnonymousClientConfig(s.Config)))(t)
	s.get(configMaps).is(t, 401, "Unauthorized")
}

func TestOurOwnKindsAndAnnotationsAreValidated(t *testing.T) {
	t.Parallel()
	s := start(t)
	const (
		own      = "/apis/miniplane.dev/v1/"
		loads    = own + "namespaces/default/loads"
		vpas     = "/apis/autoscaling.k8s.io/v1/namespaces/default/verticalpodautoscalers"
		target   = "targetRef: {kind: Deployment, name: a}, "
		podSpec  = "spec: {containers: [{name: c, image: a}]}"
		template = "spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}, annotations: {miniplane.dev/cpu: lots}}, " + podSpec + "}}"
	)
	for _, c := range [][3]string{
		{pods, "metadata: {name: a, annotations: {miniplane.dev/begin-after: 1s}}\n" + podSpec, "start-after"},
		{"/apis/apps/v1/namespaces/default/deployments", template, "spec.template.annotations[miniplane.dev/cpu]"},
		{"/api/v1/nodes", "metadata: {name: a, annotations: {miniplane.dev/fault: fire}}", "partition"},
		{services, "metadata: {name: a, annotations: {miniplane.dev/forward-to: nowhere}}\nspec: {ports: [{port: 1}]}", "HOST:PORT"},
		{loads, "spec: {points: [{at: 0s}]}", "spec.selector"},
		{loads, "spec: {selector: {}}", "spec.points"},
		{loads, "spec: {selector: {}, points: [{at: 1h}, {at: 1m}]}", "spec.points[1].at"},
		{loads, "spec: {selector: {}, points: [{at: 0s, cpu: -1}]}", "spec.points[0].cpu"},
		{loads, "spec: {selector: {}, repeatEvery: 0s, points: [{at: 0s}]}", "spec.repeatEvery"},
		{own + "nodegroups", "spec: {replicas: 5001}", "5000"},
		{own + "nodegroups", "spec: {autoscaling: {min: 2, max: 1}}", "spec.autoscaling.max"},
		{own + "nodegroups", "spec: {pricePerHour: NaN}", "spec.pricePerHour"},
		{own + "nodegroups", "spec: {template: {capacity: {cpus: 1}}}", "capacity[cpus]"},
		{own + "apifaults", "spec: {}", "must have an effect"},
		{own + "apifaults", "spec: {status: 200}", "spec.status"},
		{own + "apifaults", "spec: {status: 500, verbs: [POST]}", "create"},
		{own + "apifaults", "spec: {status: 500, probability: 2}", "spec.probability"},
		{own + "podprofiles", "spec: {match: {images: [a]}}", "must have an effect"},
		{own + "podprofiles", "spec: {match: {images: ['a b']}}", "spec.match.images[0]"},
		{own + "podprofiles", "spec: {match: {selector: {matchExpressions: [{key: a, operator: Near}]}}}", "spec.match.selector"},
		{own + "podprofiles", "spec: {behavior: {begin-after: 1s}}", "spec.behavior[begin-after]"},
		{own + "podprofiles", "spec: {behavior: {cpu: lots}}", "spec.behavior[cpu]"},
		{own + "podprofiles", "spec: {serve: [{port: 0}]}", "spec.serve[0].port"},
		{own + "podprofiles", "spec: {serve: [{port: 1}, {port: 1}]}", "spec.serve[1].port"},
		{own + "podprofiles", "spec: {serve: [{port: 1, body: a, root: /a}]}", "spec.serve[0].root"},
		{own + "podprofiles", "spec: {serve: [{port: 1, body: a, cpuPerRequest: -1s}]}", "spec.serve[0].cpuPerRequest"},
		{own + "podprofiles", "spec: {creates: [{apiVersion: v1, metadata: {name: a}}]}", "spec.creates[0].kind"},
		{own + "podprofiles", "spec: {creates: [{apiVersion: ../v1, kind: A, metadata: {name: a}}]}", "spec.creates[0].apiVersion"},
		{own + "podprofiles", "spec: {creates: [{apiVersion: v1, kind: A, metadata: {name: '${env:A}'}}]}", "spec.creates[0].metadata.name"},
		{own + "podprofiles", "spec: {creates: [7]}", "spec.creates[0]"},
		{vpas, "spec: {}", "spec.targetRef"},
		{vpas, "spec: {" + target + "updatePolicy: {updateMode: Often}}", "InPlaceOrRecreate"},
		{vpas, "spec: {" + target + "updatePolicy: {minReplicas: 0}}", "minReplicas"},
		{vpas, "spec: {" + target + "recommenders: [{name: a}, {name: b}]}", "spec.recommenders"},
		{vpas, "spec: {" + target + "resourcePolicy: {containerPolicies: [{}]}}", "containerName"},
		{vpas, "spec: {" + target + "resourcePolicy: {containerPolicies: [{containerName: c, minAllowed: {cpu: 2}, maxAllowed: {cpu: 1}}]}}", "maxAllowed[cpu]"},
	} {
		if !strings.HasPrefix(c[1], "metadata") {
			c[1] = "metadata: {name: a}\n" + c[1]
		}
		s.post(c[0], c[1]).is(t, 422, c[2])
	}
	s.post(own+"podprofiles", "{metadata: {name: a}, spec: {serve: [{port: 1}, {port: 2, cpuPerRequest: soon}]}}").is(t, 400, "spec.serve[1].cpuPerRequest")
	s.post(own+"podprofiles", "{metadata: {name: a}, spec: {behavior: {ready: false}}}").is(t, 400, "spec.behavior[ready]: must be a string")
	s.post(loads, "{metadata: {name: a}, spec: {points: [{at: 0s, metrics: {a: lots}}]}}").is(t, 400, "spec.points[0].metrics[a]")
}
