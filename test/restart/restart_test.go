// Package restart tests that nothing which is stored keeps a cluster from starting.
package restart

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/fleet"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const (
	rbacPath  = "/apis/rbac.authorization.k8s.io/v1/"
	leasePath = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
	ownPath   = "/api/v1/namespaces/default/services/kubernetes"
	// nowhere is a port on loopback at which nobody listens.
	nowhere = `{url: "https://127.0.0.1:1"}`
)

func webhooks(resources string) string {
	body := `webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: ` + nowhere + `,
  rules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: [` + resources + `]}]}]`
	const version = "admissionregistration.k8s.io/v1"
	return stage.Object(version, "MutatingWebhookConfiguration", "a", body) + stage.Object(version, "ValidatingWebhookConfiguration", "a", body)
}

func policy(resources string) string {
	const version = "admissionregistration.k8s.io/v1"
	return stage.Object(version, "ValidatingAdmissionPolicy", "a", `spec: {validations: [{expression: "false"}],
  matchConstraints: {resourceRules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: [`+resources+`]}]}}`) +
		stage.Object(version, "ValidatingAdmissionPolicyBinding", "a", "spec: {policyName: a, validationActions: [Deny]}")
}

// frozen empties the roles of the parts, and asks that they stay so.
func frozen() (manifest string) {
	for _, part := range []string{"part", "caches", "scheduler", "controllers", "kubelet"} {
		manifest += stage.Object("rbac.authorization.k8s.io/v1", "ClusterRole",
			`"system:miniplane:`+part+`", annotations: {rbac.authorization.kubernetes.io/autoupdate: "false"}`, "rules: []")
	}
	return manifest
}

// An obstacle deletes some of the cluster's own objects, and then stores others.
type obstacle struct {
	deleted  []string
	manifest string
	// missing says that the Service "kubernetes" can't be made again.
	missing bool
}

var obstacles = map[string]obstacle{
	"webhooks": {
		deleted:  []string{ownPath, leasePath + "/" + machine.FirstKubeletLease, rbacPath + "clusterroles/view", "/api/v1/namespaces/kube-system/configmaps/miniplane-dns"},
		manifest: webhooks("namespaces, services, nodes, nodegroups, configmaps, priorityclasses, clusterroles, clusterrolebindings"),
	},
	"a policy": {
		deleted:  []string{ownPath, leasePath + "/" + machine.FirstKubeletLease, rbacPath + "clusterroles/view", "/api/v1/namespaces/kube-system/configmaps/miniplane-dns"},
		manifest: policy("namespaces, services, nodes, nodegroups, configmaps, priorityclasses, clusterroles, clusterrolebindings"),
	},
	"quotas": {
		deleted: []string{ownPath, leasePath},
		manifest: stage.Object("v1", "ResourceQuota", "none", `spec: {hard: {services: "0"}}`) +
			stage.Object("v1", "ResourceQuota", "none, namespace: kube-system", `spec: {hard: {count/leases.coordination.k8s.io: "0", configmaps: "0"}}`),
	},
	"edited roles": {deleted: []string{leasePath, rbacPath + "clusterrolebindings"}, manifest: frozen()},
	"a taken address": {
		deleted: []string{ownPath}, missing: true,
		manifest: stage.Object("v1", "Service", "squatter", "spec: {clusterIP: 10.96.0.1, ports: [{port: 1}]}"),
	},
	"broken extensions": {
		manifest: stage.Object("v1", "Service", `back, annotations: {miniplane.dev/forward-to: "127.0.0.1:1"}`, "spec: {ports: [{port: 443}]}") +
			stage.Object("apiregistration.k8s.io/v1", "APIService", "v1.fruit.io",
				"spec: {group: fruit.io, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: back}}"),
	},
}

func (o obstacle) place(api *testkit.API) {
	api.T.Helper()
	for _, path := range o.deleted {
		testkit.Must(api.Client.Bytes(api.T.Context(), kube.Request{Method: http.MethodDelete, Path: path}))(api.T)
	}
	testkit.Must(api.TryMinictl(o.manifest, "apply", "--server-side", "--force-conflicts", "-f", "-"))(api.T)
}

// wantWorking checks that a pod is made, placed and run, and that its kubelet can be reached.
func wantWorking(api *testkit.API) {
	api.T.Helper()
	testkit.Must(api.TryMinictl(stage.App{Name: "web"}.As("StatefulSet"), "apply", "-f", "-"))(api.T)
	testkit.Eventually(api.T, func() error {
		log, err := api.Client.Bytes(api.T.Context(), kube.Request{Path: "/api/v1/namespaces/default/pods/web-0/log"})
		if !strings.Contains(string(log), "started container") {
			return fmt.Errorf("the pod's log is %q: %w", log, err)
		}
		return nil
	})
}

func TestNothingStoredKeepsAFolderFromStarting(t *testing.T) {
	for name, o := range obstacles {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := cluster.Options{DataDir: t.TempDir(), Nodes: 1}
			c := testkit.Start(t, options)
			o.place(c.API)
			c.Cluster.Stop()

			c = testkit.Start(t, options)
			wantWorking(c.API)
			if testkit.Exists(c, kube.Services, "default", "kubernetes") == o.missing {
				t.Errorf("the Service kubernetes is there: %t", o.missing)
			}
		})
	}
}

func TestWebhooksThatAreDownKeepNoSnapshotFromStarting(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{Nodes: 1})
	obstacle{deleted: []string{ownPath, leasePath}, manifest: webhooks(`"*/*"`)}.place(c.API)
	file := filepath.Join(t.TempDir(), "snapshot")
	testkit.Check(t, os.WriteFile(file, testkit.Must(c.Client.Bytes(t.Context(), kube.Request{Path: controlapi.PathSnapshot}))(t), 0o600))
	c.Cluster.Stop()

	api := fleet.Up(t, t.TempDir(), "--from-snapshot", file).API
	for _, name := range []string{"miniplane-scheduler", "miniplane-controllers", machine.FirstKubeletLease} {
		testkit.Get(api, kube.Leases, metav1.NamespaceSystem, name)
	}
	api.Minictl("delete", "mutatingwebhookconfiguration/a", "validatingwebhookconfiguration/a")
	wantWorking(api)
}

func TestTheNamespaceOfTheNodesLeasesComesBack(t *testing.T) {
	t.Parallel()
	options := cluster.Options{DataDir: t.TempDir(), Nodes: 1, Controllers: "*,-namespace"}
	c := testkit.Start(t, options)
	testkit.Delete(c, kube.Namespaces, "", "kube-node-lease", metav1.DeleteOptions{})
	c.Cluster.Stop()

	options.Controllers = ""
	c = testkit.Start(t, options)
	c.Skip(2 * time.Minute)
	if !machine.Ready(testkit.Get(c, kube.Nodes, "", "node-1")) || !testkit.Exists(c, kube.Leases, "kube-node-lease", "node-1") {
		t.Error("the node has no heartbeat")
	}
}

func TestADefaultBindingOfAnotherRoleIsNotGivenOurSubjects(t *testing.T) {
	t.Parallel()
	options := cluster.Options{DataDir: t.TempDir(), Nodes: cluster.NoNodes}
	c := testkit.Start(t, options)
	const path = rbacPath + "clusterrolebindings/system:discovery"
	obstacle{deleted: []string{path}, manifest: stage.Object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", `"system:discovery"`,
		"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}")}.place(c.API)
	c.Cluster.Stop()

	c = testkit.Start(t, options)
	if got := testkit.Must(c.Client.Bytes(t.Context(), kube.Request{Path: path}))(t); strings.Contains(string(got), "cluster-admin") {
		t.Errorf("got %s", got)
	}
}

func TestAComputeNodeStartsWhileItsNodeIsRefused(t *testing.T) {
	t.Parallel()
	first := fleet.Up(t, t.TempDir(), "--nodes=0")
	worker := fleet.Join(t, first.Invitation(), "worker", t.TempDir()).Await()
	worker.Kill()
	obstacle{deleted: []string{"/api/v1/nodes/worker"}, manifest: webhooks("nodes")}.place(first.API)
	worker.Start()
	worker.Await()
	first.API.Minictl("delete", "mutatingwebhookconfiguration/a", "validatingwebhookconfiguration/a")
	wantWorking(first.API)
}

// These two keep the cluster from ever being idle, so a start takes the ten seconds that it waits for that.
func TestAClusterStartsThoughItsPartsCannotRead(t *testing.T) {
	const schema = "served: true, schema: {openAPIV3Schema: {type: object}}"
	for name, manifests := range map[string][]string{
		"a fault": {stage.Object("miniplane.dev/v1", "APIFault", "all", `spec: {users: ["system:miniplane:parts"], status: 403}`)},
		"a conversion webhook": {
			stage.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", `spec: {group: example.com, scope: Cluster,
  names: {plural: widgets, kind: Widget}, versions: [{name: v1, storage: true, `+schema+`}, {name: v2, storage: false, `+schema+`}],
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: `+nowhere+`}}}`),
			stage.Object("example.com/v1", "Widget", "a", ""),
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := cluster.Options{DataDir: t.TempDir(), Nodes: 1}
			c := testkit.Start(t, options)
			for _, manifest := range manifests {
				testkit.Check(t, c.Cluster.ApplyYAML(t.Context(), manifest))
			}
			c.Cluster.Stop()

			c = testkit.Start(t, options)
			c.Minictl("delete", "apifaults", "--all")
			wantWorking(c.API)
		})
	}
}
