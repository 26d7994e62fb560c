package api

import (
	"fmt"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func pod(name, resources string) string {
	return fmt.Sprintf("{metadata: {name: %s}, spec: {containers: [{name: c, image: a, resources: %s}]}}", name, resources)
}

func TestAddressesAndPortsAreNeverGivenOutTwice(t *testing.T) {
	t.Parallel()
	options := cluster.Options{Nodes: cluster.NoNodes, Controllers: "-*", DataDir: t.TempDir()}
	s := connect(t, testkit.Start(t, options))
	service := func(name, more string) reply {
		return s.post(services, fmt.Sprintf("{metadata: {name: %s}, spec: {type: NodePort, %s}}", name, more))
	}
	const chosen = "clusterIP: 10.96.0.9, ports: [{port: 1, nodePort: 30009}]"
	if codes := concurrently(20, func(i int) reply { return service(fmt.Sprint("rival", i), chosen) }); codes[201] != 1 || codes[422] != 19 {
		t.Fatalf("twenty asked for one address, and got %v", codes)
	}
	if codes := concurrently(150, func(i int) reply { return service(fmt.Sprint("s", i), "ports: [{port: 1}]") }); codes[201] != 150 {
		t.Fatalf("got %v", codes)
	}
	held := map[string]bool{}
	for _, service := range testkit.List(s, kube.Services, "default", "") {
		held[service.Spec.ClusterIP], held[fmt.Sprint(service.Spec.Ports[0].NodePort)] = true, true
	}
	if want := 2 * 152; len(held) != want { // with the Service kubernetes, whose node port is 0
		t.Fatalf("%d distinct addresses and ports, want %d", len(held), want)
	}

	s.Cluster.Cluster.Stop()
	s = connect(t, testkit.Start(t, options))
	service("late", chosen).is(t, 422, "already allocated")
	s.delete(services).is(t, 200)
	service("late", chosen).is(t, 201)
}

func TestAQuotaHoldsUnderConcurrentCreatesAndIsReported(t *testing.T) {
	t.Parallel()
	s := start(t, "resourcequota")
	const quotas = "/api/v1/namespaces/default/resourcequotas"
	s.post(pods, pod("early", "{requests: {cpu: 200m}}")).is(t, 201)
	s.post(quotas, "{metadata: {name: q}, spec: {hard: {requests.cpu: 1, secrets: 1}}}").is(t, 201)
	small := func(i int) reply { return s.post(pods, pod(fmt.Sprint("p", i), "{requests: {cpu: 100m}}")) }
	if codes := concurrently(30, small); codes[201] != 8 || codes[403] != 22 {
		t.Fatalf("room for eight, and got %v", codes)
	}
	small(30).is(t, 403, "exceeded quota: q, requested: requests.cpu=100m, used: requests.cpu=1, limited: requests.cpu=1")
	s.post(pods, pod("silent", "{}")).is(t, 403, "must specify requests.cpu for: c")
	s.post("/api/v1/namespaces/default/secrets", "metadata: {name: a}").is(t, 201)
	s.post("/api/v1/namespaces/default/secrets", "metadata: {name: b}").is(t, 403, "secrets=1")
	s.Settle()
	s.get(quotas+"/q").is(t, 200, `"used":{"requests.cpu":"1","secrets":"1"}`)

	s.patch(pods+"/early/status", `{"status":{"phase":"Succeeded"}}`).is(t, 200)
	small(31).is(t, 201)
	s.delete("/api/v1/namespaces/default/secrets/a").is(t, 200)
	s.Settle()
	s.get(quotas+"/q").is(t, 200, `"used":{"requests.cpu":"900m","secrets":"0"}`)
}

func TestAScopedQuotaCountsOnlyItsPods(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.post("/api/v1/namespaces/default/resourcequotas", "{metadata: {name: q}, spec: {hard: {pods: 1}, scopes: [BestEffort]}}").is(t, 201)
	s.post(pods, pod("a", "{requests: {cpu: 1}}")).is(t, 201)
	s.post(pods, pod("b", "{}")).is(t, 201)
	s.post(pods, pod("c", "{}")).is(t, 403, "used: pods=1")
}

func TestNothingIsCreatedInANamespaceThatIsMissingOrGoing(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.post("/api/v1/namespaces/x/pods", pod("a", "{}")).is(t, 404, `namespaces "x" not found`)
	s.post("/api/v1/namespaces", "metadata: {name: x}").is(t, 201)
	s.post("/api/v1/namespaces/x/pods", pod("a", "{}")).is(t, 201, `"serviceAccountName":"default"`)
	s.delete("/api/v1/namespaces/x").is(t, 200, "Terminating")
	s.post("/api/v1/namespaces/x/pods", pod("b", "{}")).is(t, 403, "NamespaceTerminating")
}

func TestAClaimGetsTheDefaultClass(t *testing.T) {
	t.Parallel()
	start(t).post("/api/v1/namespaces/default/persistentvolumeclaims",
		"{metadata: {name: a}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}").is(t, 201, `"storageClassName":"standard"`)
}

func TestAClusterHasAtMostFiveThousandComputeNodes(t *testing.T) {
	t.Parallel()
	s := start(t)
	const groups = "/apis/miniplane.dev/v1/nodegroups"
	s.post(groups, "{metadata: {name: a}, spec: {replicas: 4000}}").is(t, 201)
	s.post(groups, "{metadata: {name: b}, spec: {replicas: 1000}}").is(t, 201)
	s.patch(groups+"/b/scale", `{"spec":{"replicas":1001}}`).is(t, 403, "5001 nodes", "at most 5000")

	names := make([]string, 5020)
	for i := range names {
		names[i] = fmt.Sprint("n", i)
	}
	var refused atomic.Int32
	nodes := kube.For(s.Client, kube.Nodes)
	testkit.Check(t, runner.Parallel(names, func(name string) error {
		_, err := nodes.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})
		if apierrors.IsForbidden(err) {
			refused.Add(1)
			return nil
		}
		return err
	}))
	if refused.Load() != 20 {
		t.Errorf("%d of 5,020 nodes were refused", refused.Load())
	}
}
