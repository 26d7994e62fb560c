package access

import (
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// join returns the credentials of a new compute node, whose kubelet is not run.
func (s secured) join(name string) *kube.Client {
	key, keyPEM, err := pki.NewKey()
	testkit.Check(s.T, err)
	asked := controlapi.JoinRequest{Name: name, PublicKey: testkit.Must(x509.MarshalPKIXPublicKey(key.Public()))(s.T)}
	request := kube.Request{Method: http.MethodPost, Path: controlapi.PathJoin + "compute", Body: testkit.Must(json.Marshal(asked))(s.T)}
	grant := testkit.Must(kube.JSON[controlapi.JoinGrant](s.T.Context(), s.Client, request))(s.T)
	return s.client(func(c *rest.Config) { c.CertData, c.KeyData = grant.Certificate, keyPEM })
}

// tenant is a pod on a node, with one of everything that a pod may use. All are named alike.
func tenant(name, node string) string {
	app := stage.App{
		Name: name, Simulate: "fixed-ip=true", Container: "envFrom: [{secretRef: {name: " + name + "}}, {configMapRef: {name: " + name + "}}]",
		PodSpec: fmt.Sprintf(`nodeName: %s, serviceAccountName: %s, tolerations: [{operator: Exists}], volumes: [{name: a, persistentVolumeClaim: {claimName: %[2]s}},
  {name: b, projected: {sources: [{serviceAccountToken: {path: t, audience: vault}}]}}]`, node, name),
	}
	const size = "storageClassName: '', accessModes: [ReadWriteOnce], "
	return stage.Object("v1", "ServiceAccount", name, "") + stage.Object("v1", "Secret", name, "") + stage.Object("v1", "ConfigMap", name, "data: {a: b}") +
		stage.Object("v1", "PersistentVolume", name, "spec: {"+size+"capacity: {storage: 1Gi}, hostPath: {path: /"+name+"}, claimRef: {namespace: default, name: "+name+"}}") +
		stage.Object("v1", "PersistentVolumeClaim", name, "spec: {"+size+"resources: {requests: {storage: 1Gi}}}") +
		app.Pod(name) + app.Load("{at: 0s, cpu: 1}")
}

// lastRelease is the binding by which a folder of the last release gives hosts the kubelet's role.
const lastRelease = `---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "system:miniplane:kubelet"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:miniplane:kubelet"}
subjects: [{kind: User, name: "system:miniplane:kubelet"}, {kind: Group, name: "system:miniplane:hosts"}]
`

func withHost(t *testing.T) (secured, *kube.Client) {
	s := start(t)
	worker := s.join("worker")
	s.Apply(tenant("mine", "worker") + tenant("theirs", "node-1") + lastRelease)
	return s, worker
}

func TestAComputeNodeReadsOnlyWhatItsPodsUseByAnyRoute(t *testing.T) {
	_, worker := withHost(t)
	for _, collection := range []string{
		"/api/v1/namespaces/default/pods", "/api/v1/namespaces/default/secrets", "/api/v1/namespaces/default/configmaps",
		"/api/v1/namespaces/default/persistentvolumeclaims", "/api/v1/persistentvolumes", "/apis/miniplane.dev/v1/namespaces/default/loads",
	} {
		asked := authorizationv1.ResourceAttributes{Resource: collection[strings.LastIndex(collection, "/")+1:], Namespace: "default", Verb: "get"}
		switch asked.Resource {
		case "loads":
			asked.Group = "miniplane.dev"
		case "persistentvolumes":
			asked.Namespace = ""
		}
		for name, want := range map[string]bool{"mine": true, "theirs": false} {
			_, getErr := worker.Bytes(t.Context(), kube.Request{Path: collection + "/" + name})
			_, traceErr := worker.Bytes(t.Context(), kube.Request{Path: controlapi.PathTrace, Query: map[string][]string{
				"resource": {strings.TrimSuffix(asked.Resource+"."+asked.Group, ".")}, "namespace": {"default"}, "name": {name},
			}})
			list := testkit.Must(worker.Bytes(t.Context(), kube.Request{Path: collection}))(t)
			asked.Name = name
			review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &asked}}
			testkit.Check(t, worker.Do(t.Context(), kube.Request{Method: http.MethodPost, Path: "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", Object: review}, review))
			if (getErr == nil) != want || (traceErr == nil) != want || strings.Contains(string(list), name) != want || review.Status.Allowed != want {
				t.Errorf("%s/%s: get: %v; trace: %v; review: %v; list: %.300s", collection, name, getErr, traceErr, review.Status, list)
			}
		}
	}
	nodes := testkit.Must(kube.For(worker, kube.Nodes).List(t.Context(), "", metav1.ListOptions{}))(t)
	leases := testkit.Must(kube.For(worker, kube.Leases).List(t.Context(), "", metav1.ListOptions{}))(t)
	if got := fmt.Sprint(stage.Names(nodes), stage.Names(leases)); got != "[worker] [miniplane-addresses-0]" {
		t.Errorf("its nodes and leases are %s", got)
	}
	for name, want := range map[string]bool{"mine": true, "theirs": false} {
		_, err := worker.Bytes(t.Context(), kube.Request{Path: controlapi.PathSharers, Query: map[string][]string{"namespace": {"default"}, "name": {name}}})
		if (err == nil) != want {
			t.Errorf("the sharers of %s: %v", name, err)
		}
	}
}

func TestAComputeNodeDoesNotTraceAnEarlierPodOfItsPodsName(t *testing.T) {
	s, worker := withHost(t)
	earlier := testkit.Get(s, kube.Pods, "default", "theirs")
	testkit.Delete(s, kube.Pods, "default", "theirs", *metav1.NewDeleteOptions(0))
	s.Apply(stage.App{Name: "theirs", PodSpec: "nodeName: worker"}.Pod("theirs"))
	query := map[string][]string{"resource": {"pods"}, "namespace": {"default"}, "name": {"theirs"}}
	if got := testkit.Must(worker.Bytes(t.Context(), kube.Request{Path: controlapi.PathTrace, Query: query}))(t); strings.Contains(string(got), string(earlier.UID)) {
		t.Errorf("it is shown %s", got)
	}
}

func TestAComputeNodeDoesNotTraceThePastOfWhatItsPodsUse(t *testing.T) {
	s, worker := withHost(t)
	config := func(name, value string) { s.Apply(stage.Object("v1", "ConfigMap", name, "data: {key: "+value+"}")) }
	for _, name := range []string{"remade", "edited"} {
		config(name, "forbidden")
		config(name, "harmless")
		if name == "remade" {
			testkit.Delete(s, kube.ConfigMaps, "default", name, metav1.DeleteOptions{})
			config(name, "harmless")
		}
		s.Apply(stage.App{Name: name, PodSpec: "nodeName: worker", Container: "envFrom: [{configMapRef: {name: " + name + "}}]"}.Pod(name))
		query := map[string][]string{"resource": {"configmaps"}, "namespace": {"default"}, "name": {name}}
		if got := testkit.Must(worker.Bytes(t.Context(), kube.Request{Path: controlapi.PathTrace, Query: query}))(t); strings.Contains(string(got), "forbidden") {
			t.Errorf("it is shown %s", got)
		}
	}
}

func TestAComputeNodeWritesOnlyWhatAKubeletMay(t *testing.T) {
	s, worker := withHost(t)
	testkit.Edit(s, kube.Nodes, "", "worker", func(node *corev1.Node) {
		node.Spec.Unschedulable, node.Labels["node-restriction.kubernetes.io/tier"] = true, "low"
	})
	s.Settle()
	const (
		node    = "/api/v1/nodes/worker"
		pods    = "/api/v1/namespaces/default/pods/"
		leases  = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
		volumes = "/api/v1/persistentvolumes"
	)
	labelled := func(key, value string) string { return fmt.Sprintf(`{"metadata":{"labels":{%q:%s}}}`, key, value) }
	lease := func(name, holder string) string {
		return fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"holderIdentity":%q}}`, name, holder)
	}
	for _, try := range []struct {
		allowed            bool
		method, path, body string
	}{
		{true, "PATCH", node, labelled("example.com/disk", `"ssd"`)},
		{true, "PATCH", node, labelled("topology.kubernetes.io/zone", `"a"`)},
		{false, "PATCH", node, labelled("node-restriction.kubernetes.io/tier", `"high"`)},
		{false, "PATCH", node, labelled("node-restriction.kubernetes.io/tier", "null")},
		{false, "PATCH", node + "/status", labelled("a.node-restriction.kubernetes.io/b", `""`)},
		{false, "PATCH", node, labelled("node-role.kubernetes.io/worker", `""`)},
		{false, "PATCH", node, labelled("miniplane.dev/host", `"local"`)},
		{false, "PATCH", node, `{"spec":{"unschedulable":false}}`},
		{false, "PATCH", node, `{"spec":{"taints":null}}`},
		{false, "PATCH", node, `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Node","name":"gone","uid":"1"}]}}`},
		{false, "DELETE", node, ""},
		{false, "PATCH", "/api/v1/nodes/node-1", "{}"},
		{false, "POST", "/api/v1/nodes", `{"metadata":{"name":"other","labels":{"miniplane.dev/host":"worker"}}}`},
		{true, "PATCH", pods + "mine/status", `{"status":{"message":"hello"}}`},
		{false, "PATCH", pods + "mine/status", labelled("app", `"theirs"`)},
		{false, "PATCH", pods + "theirs/status", "{}"},
		{true, "DELETE", pods + "mine", ""},
		{false, "DELETE", pods + "theirs", ""},
		{false, "PATCH", "/api/v1/namespaces/default/persistentvolumeclaims/mine", "{}"},
		{false, "PATCH", volumes + "/mine", `{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`},
		{false, "DELETE", volumes + "/mine", ""},
		{false, "POST", volumes, `{"metadata":{"name":"a"},"spec":{"accessModes":["ReadWriteOnce"],"capacity":{"storage":"1"},"hostPath":{"path":"/a"}}}`},
		{true, "POST", leases, lease("miniplane-addresses-9", "worker")},
		{true, "POST", leases, lease("miniplane-fixed-ip-10.255.0.9", "default/mine")},
		{false, "POST", leases, lease("miniplane-fixed-ip-10.255.0.9", "default/theirs")},
		{false, "POST", leases, lease("miniplane-first-kubelet", "worker")},
		{false, "DELETE", leases + "/miniplane-addresses-0", ""},
		{false, "DELETE", controlapi.PathMembers + "/control-1", ""},
	} {
		request := kube.Request{Method: try.method, Path: try.path, Query: map[string][]string{"dryRun": {"All"}}, Body: []byte(try.body), ContentType: "application/json"}
		if try.method == http.MethodPatch {
			request.ContentType = string(types.MergePatchType)
		}
		if _, err := worker.Bytes(t.Context(), request); (err == nil) != try.allowed || err != nil && !apierrors.IsForbidden(err) {
			t.Errorf("%s %s %s: %v", try.method, try.path, try.body, err)
		}
	}
}

func TestAComputeNodeGetsOnlyTheTokensThatItsPodsAskFor(t *testing.T) {
	s, worker := withHost(t)
	s.Apply(stage.App{Name: "twin", PodSpec: "nodeName: node-1, serviceAccountName: mine"}.Pod("twin"))
	for _, try := range []struct {
		account, pod, audience string
		allowed                bool
	}{
		{"mine", "mine", pki.Issuer, true}, {"mine", "mine", "vault", true}, {"mine", "mine", "bank", false},
		{"mine", "", "vault", false}, {"mine", "twin", pki.Issuer, false}, {"theirs", "theirs", "vault", false},
	} {
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: []string{try.audience}}}
		if try.pod != "" {
			request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{Kind: "Pod", Name: try.pod, UID: testkit.Get(s, kube.Pods, "default", try.pod).UID}
		}
		path := kube.ServiceAccounts.Path(kube.Key{Namespace: "default", Name: try.account}, "token")
		if err := worker.Do(t.Context(), kube.Request{Method: http.MethodPost, Path: path, Object: request}, request); (err == nil) != try.allowed || err != nil && !apierrors.IsForbidden(err) {
			t.Errorf("%+v: %v", try, err)
		}
	}
}
