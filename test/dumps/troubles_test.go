package dumps

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// Each of these serves today, and has lost the means to make a pod that would.
func TestWhatCouldNotHealDoesNotHealInADump(t *testing.T) {
	s := stage.New(t)
	s.Minictl("create", "serviceaccount", "gone")
	s.Minictl("create", "priorityclass", "gone", "--value=1")
	stuck, once := stage.App{Name: "stuck", Spec: "replicas: 2"}, stage.App{Name: "once", PodSpec: "restartPolicy: Never", Simulate: "run-for=24h"}
	s.Apply(stuck.As("StatefulSet") + stage.App{Name: "refused"}.As("Deployment") + stage.App{Name: "well"}.As("Deployment") +
		stage.App{Name: "account", PodSpec: "serviceAccountName: gone"}.As("Deployment") +
		stage.App{Name: "class", PodSpec: "priorityClassName: gone"}.As("Deployment") +
		once.Pod("once") + once.Service("ports: [{port: 80}]"))
	s.Skip(time.Minute)
	stuck.Simulate = "image-pull=fail"
	s.Apply(stuck.As("StatefulSet"))
	s.Minictl("delete", "serviceaccount/gone", "priorityclass/gone")
	s.Apply(stage.Object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "deny", `spec: {validations: [{expression: "object.metadata.labels.app != 'refused'", message: not today}],
		matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]}}`) +
		stage.Object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "deny", "spec: {policyName: deny, validationActions: [Deny]}"))
	s.Skip(time.Minute)
	s.Minictl("scale", "deployment/refused", "--replicas=2")
	s.Skip(time.Minute)

	dump, lasting := dumpOf(t, s.Kubeconfig()), sets.New[string]()
	keepsItsState(t, dump, state(s))
	for _, f := range whatIf(t, 1, dump, "--ask=drain").Findings {
		if f.Effect == "down" && f.Lasting {
			lasting.Insert(f.Name)
		}
	}
	s.Want("down for good", sets.List(lasting), "[account class once refused stuck]")
}

func TestANodeThatATemplateNamesIsNotSpare(t *testing.T) {
	s := stage.With(t, cluster.Options{Nodes: 3})
	s.Apply(stage.App{Name: "one", PodSpec: "nodeName: node-1"}.As("Deployment") + stage.App{Name: "two", PodSpec: "nodeName: node-2"}.As("Deployment"))
	s.Skip(time.Minute)
	s.Want("spare nodes", whatIf(t, 1, dumpOf(t, s.Kubeconfig()), "--ask=node").SpareNodes, "[node-3]")
}

func TestAnOperatorsLostPodIsUnavailable(t *testing.T) {
	t.Parallel()
	scenario := saved(t, "s.yaml", stage.Object("miniplane.dev/v1", "Scenario", "s", `spec: {from: `+fixture(t)+`, duration: 10m,
		steps: [{at: 1m, delete: {object: pod/pg-1, namespace: shop}}],
		expect: [{name: before, of: unavailableReplicas, workload: postgres/pg, namespace: shop, atMost: 0, until: 30s},
			{name: after, of: unavailableReplicas, workload: postgres/pg, namespace: shop, atMost: 0, from: 9m}]}`))
	if out, _ := miniplane(t, "sim", scenario); !regexp.MustCompile(`FAIL +after: at 9m unavailableReplicas was 1.*\s+ok +before`).MatchString(out) {
		t.Error(out)
	}
}

func TestAMadeUpNodeHasNoRoomFromFinishedPods(t *testing.T) {
	t.Parallel()
	text := strings.Replace(string(testkit.Must(os.ReadFile(fixture(t)))(t)), "nodeName: ip-c", "nodeName: absent", 1)
	done := "- {apiVersion: v1, kind: Pod, metadata: {name: done, namespace: shop, uid: done}, status: {phase: Succeeded},\n" +
		"   spec: {nodeName: absent, restartPolicy: Never, containers: [{name: a, image: a, resources: {requests: {cpu: 9}}}]}}\nkind: List"
	_, api := testkit.Up(t, t.TempDir(), "--ephemeral", "--from-dump", saved(t, "dump.yaml", strings.Replace(text, "kind: List", done, 1)))
	if got := api.Minictl("get", "node", "absent", "-o", "jsonpath={.status.allocatable.pods} {.status.allocatable.cpu}"); got != "1 8" {
		t.Errorf("it has room for these pods and cores: %s", got)
	}
}
