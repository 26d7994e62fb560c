package api

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const (
	policies       = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
	policyBindings = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings"
)

func policy(name, resource, more string) string {
	return fmt.Sprintf(`{metadata: {name: %s}, spec: {matchConstraints: {resourceRules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: [%q]}]}, %s}}`,
		name, resource, more)
}

func binding(name, action, more string) string {
	return fmt.Sprintf("{metadata: {name: %s}, spec: {policyName: %[1]s, validationActions: [%s], %s}}", name, action, more)
}

func TestAPolicyAndItsParamsHoldFromTheMomentThatTheyAreStored(t *testing.T) {
	t.Parallel()
	s := start(t)
	try := func() reply { return s.post(configMaps+dry, "{metadata: {name: a}, data: {a: b, c: d}}") }
	s.post(policyBindings, binding("a", "Deny", "paramRef: {name: limit, parameterNotFoundAction: Deny}")).is(t, 201).lacks(t, "299")
	try().is(t, 201)
	s.post(policies, policy("a", "configmaps", "paramKind: {apiVersion: example.com/v1, kind: Widget}, validations: [{expression: size(object.data) <= params.spec.size}]")).is(t, 201)
	try().is(t, 422, "failed to find resource referenced by paramKind")
	s.post(definitions, widgets("", "{}")).is(t, 201)
	try().is(t, 422, "no params found")
	s.post(widgetsV1, widget("limit")).is(t, 201)
	try().is(t, 201)
	s.patch(widgetsV1+"/limit", `{"spec":{"size":1}}`).is(t, 200)
	try().is(t, 422, "failed expression")
	s.patch(policies+"/a", `{"spec":{"validations":[{"expression":"false","message":"never"}]}}`).is(t, 200)
	try().is(t, 422, "never")
	s.delete(policyBindings+"/a").is(t, 200)
	try().is(t, 201)
}

func TestAPolicySeesConnections(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.post(policies, policy("a", "*/*", `matchConditions: [{name: a, expression: "request.operation == 'CONNECT'"}],
  validations: [{expression: "false", reason: Forbidden, messageExpression: "'%s %s'.format([request.subResource, object])"}]`)).is(t, 201)
	s.post(policyBindings, binding("a", "Deny", "")).is(t, 201)
	s.get(pods+"/a/exec?command=sh&command=-c&stdin=1&container=c").is(t, 403, `pods "a" is forbidden`, `"command":["sh", "-c"]`, `"stdin":true`, "PodExecOptions")
	s.post(pods+"/a/attach?tty=true", "").is(t, 403, `"tty":true`, "PodAttachOptions")
	s.get(pods+"/a/portforward?ports=80,443").is(t, 403, `"ports":[80, 443]`)
	s.get(services+"/a:80/proxy/b/c").is(t, 403, `"path":"/b/c"`, "ServiceProxyOptions")
	s.get(pods+"/a/log").is(t, 404)
}

func TestAPolicyThatDeniesEverythingCanBeRemovedAfterARestart(t *testing.T) {
	t.Parallel()
	options := cluster.Options{DataDir: t.TempDir(), Nodes: 1}
	s := connect(t, testkit.Start(t, options))
	s.post(policies, policy("a", "*/*", "validations: [{expression: 'false'}]")).is(t, 201)
	s.post(policyBindings, binding("a", "Deny", "")).is(t, 201)
	s.Cluster.Cluster.Stop()

	s = connect(t, testkit.Start(t, options))
	s.post(pods, podWith("")).is(t, 422, "denied request")
	s.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", "{}").is(t, 201)
	s.delete(policyBindings+"/a").is(t, 200)
	s.post(pods, podWith("")).is(t, 201)
	s.Skip(2 * time.Minute)
	s.get(pods+"/a").is(t, 200, `"phase":"Running"`)
}

func TestNoPolicyKeepsTheObjectsOfADeletedDefinition(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.post(definitions, widgets("", "{}")).is(t, 201)
	s.post(widgetsV1, widget("a")).is(t, 201)
	s.post(policies, policy("a", "widgets", "validations: [{expression: 'false'}]")).is(t, 201)
	s.post(policyBindings, binding("a", "Deny", "")).is(t, 201)
	s.delete(widgetsV1+"/a").is(t, 422, "denied request")
	s.delete(definitions+"/widgets.example.com").is(t, 200)
	s.Settle()
	s.get(definitions+"/widgets.example.com").is(t, 404)
}

func TestWhatIsAuditedIsLogged(t *testing.T) {
	t.Parallel()
	var log stage.ErrorLog
	s := connect(t, testkit.Start(t, cluster.Options{
		Nodes: cluster.NoNodes, Controllers: "-*", Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}))
	s.post(policies, policy("a", "pods", `validations: [{expression: "true"}, {expression: "false", message: noted}],
  auditAnnotations: [{key: image, valueExpression: "'runs ' + string(object.spec.containers[0].image)"}, {key: none, valueExpression: "null"}]`)).is(t, 201)
	s.post(policyBindings, binding("a", "Audit", "")).is(t, 201)
	s.patch("/api/v1/namespaces/default", `{"metadata":{"labels":{"pod-security.kubernetes.io/audit":"baseline"}}}`).is(t, 200)
	s.post("/api/v1/namespaces/default/serviceaccounts", "metadata: {name: default}")
	s.post(pods, podWith("hostPID: true")).is(t, 201).lacks(t, "299 -")
	log.Want(t, "validation.policy.admission.k8s.io/validation_failure", "noted", `expressionIndex\":1`, "user=admin", "resource=pods", "name=a")
	log.Want(t, "annotation=a/image", "runs a")
	log.Want(t, "pod-security.kubernetes.io/audit-violations", "hostPID=true")
	if strings.Contains(log.String(), "a/none") {
		t.Errorf("a null was audited:\n%s", &log)
	}
}

func TestAPolicysStatusSaysWhichExpressionsDoNotFitItsKinds(t *testing.T) {
	t.Parallel()
	s := start(t, "validatingadmissionpolicy-status")
	s.post(definitions, widgets("", "{}")).is(t, 201)
	s.post(policies, `{metadata: {name: a}, spec: {paramKind: {apiVersion: example.com/v1, kind: Widget},
  matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments, daemonsets]}]},
  variables: [{name: most, expression: params.spec.size}],
  validations: [{expression: has(object.spec.selector)}, {expression: object.spec.replicas < variables.most, messageExpression: "'over ' + variables.most"}]}}`).is(t, 201)
	s.Settle()
	status := s.get(policies+"/a").is(t, 200, `"observedGeneration":1`,
		`"fieldRef":"spec.validations[1].expression","warning":"apps/v1, Kind=DaemonSet: ERROR`, "undefined field 'replicas'",
		`"fieldRef":"spec.validations[1].messageExpression"`, "applied to '(string, int)'")
	status.lacks(t, "spec.validations[0]")
	s.try(http.MethodPatch, policies+"/a", "application/json-patch+json", `[{"op":"remove","path":"/spec/validations/1"}]`).is(t, 200)
	s.Settle()
	s.get(policies+"/a").is(t, 200, `"observedGeneration":2,"typeChecking":{}`)
}

func TestAWorkloadGetsNoPodsThatPodSecurityRefuses(t *testing.T) {
	t.Parallel()
	s := connect(t, testkit.Start(t, cluster.Options{Nodes: 1}))
	const replicaSets = "/apis/apps/v1/namespaces/default/replicasets"
	s.patch("/api/v1/namespaces/default", `{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"baseline"}}}`).is(t, 200)
	s.post(replicaSets, `{metadata: {name: a}, spec: {selector: {matchLabels: {app: a}},
  template: {metadata: {labels: {app: a}}, spec: {hostPID: true, containers: [{name: a, image: a}]}}}}`).is(t, 201, `would violate PodSecurity "baseline:latest"`)
	s.Skip(time.Minute)
	s.get(pods).is(t, 200, `"items":[]`)
	s.get(replicaSets+"/a").is(t, 200, "ReplicaFailure", `violates PodSecurity "baseline:latest": host namespaces (hostPID=true)`)
	s.patch("/api/v1/namespaces/default", `{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":null}}}`).is(t, 200)
	s.Skip(20 * time.Minute)
	s.get(pods).is(t, 200, `"phase":"Running"`)
}

func TestAPolicyMayBeGivenParamsLater(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.post(policies, policy("a", "configmaps", "validations: [{expression: 'true'}]")).is(t, 201)
	s.patch(policies+"/a", `{"spec":{"paramKind":{"apiVersion":"v1","kind":"Secret"}}}`).is(t, 200)
}
