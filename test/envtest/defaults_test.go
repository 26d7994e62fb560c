package envtest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/miniplane/miniplane/test/internal/testkit"
)

type listed struct {
	Items []struct {
		Metadata    metav1.ObjectMeta
		Spec, Rules json.RawMessage
	}
}

// everything returns the resources, and the objects that they have.
func (s server) everything() map[string]string {
	found := map[string]string{}
	_, lists, err := discovery.NewDiscoveryClientForConfigOrDie(s.config).ServerGroupsAndResources()
	testkit.Check(s.t, err)
	for _, list := range lists {
		root := strings.Replace("/apis/"+list.GroupVersion, "/apis/v1", "/api/v1", 1)
		for _, resource := range list.APIResources {
			path := root + "/" + resource.Name
			if strings.Contains(resource.Name, "/") {
				continue
			}
			found[path] = resource.Kind
			// Upstream lists as components two programs that envtest does not run, and tries to reach them.
			if !slices.Contains(resource.Verbs, "list") || resource.Name == "componentstatuses" {
				continue
			}
			for _, o := range decode[listed](s.t, s.want(s.get(path), http.StatusOK)).Items {
				name := o.Metadata.Name
				switch resource.Name {
				case "leases": // the host's name is in that of the apiserver's
					name, _, _ = strings.Cut(name, "-")
					fallthrough
				case "services":
					o.Spec = nil
				}
				found[path+" "+o.Metadata.Namespace+"/"+name] = fmt.Sprintf("%v %v %s %s", o.Metadata.Labels, o.Metadata.Finalizers, o.Spec, o.Rules)
			}
		}
	}
	return found
}

func TestByDefaultItIsABareAPIServer(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, folder string) map[string]string {
		s := start(t, environment(folder))
		for _, path := range []string{"/api/v1/nodes", "/apis/storage.k8s.io/v1/storageclasses", "/api/v1/serviceaccounts", configMaps} {
			s.want(s.get(path), http.StatusOK, `"items":[]`)
		}
		for _, group := range []string{"miniplane.dev/v1", "autoscaling.k8s.io/v1", "metrics.k8s.io/v1beta1"} {
			s.want(s.get("/apis/"+group), http.StatusNotFound)
		}
		// Upstream makes the last of its objects after it says that it is well.
		s.await("/api/v1/endpoints", "192.0.2.1")
		s.await("/apis/discovery.k8s.io/v1/endpointslices", "192.0.2.1")
		s.await("/api/v1/configmaps", "client-ca-file")
		s.await("/apis/coordination.k8s.io/v1/leases", "holderIdentity")
		found := s.everything()

		s.want(s.with().get("/healthz"), http.StatusOK)
		s.want(s.with().get(pods), http.StatusForbidden, `User \"system:anonymous\" cannot list`)
		s.want(s.withToken("rubbish").get(pods), http.StatusUnauthorized)
		s.want(s.get(services+"/kubernetes"), http.StatusOK, `"clusterIP":"10.0.0.1"`)
		s.want(s.post(services, "{metadata: {name: a}, spec: {ports: [{port: 1}]}}"), http.StatusCreated, `"clusterIP":"10.0.0.`)
		s.want(s.post(pods, "{metadata: {name: a}, spec: {containers: [{name: a, image: a, securityContext: {privileged: true}}]}}"), http.StatusCreated)
		s.want(s.post("/api/v1/namespaces", "metadata: {name: gone}"), http.StatusCreated)
		s.want(s.do(http.MethodDelete, "/api/v1/namespaces/gone", ""), http.StatusOK, string(corev1.NamespaceTerminating))

		ann := s
		user := testkit.Must(s.AddUser(envtest.User{Name: "ann", Groups: []string{"team"}}, nil))(t)
		ann.config = user.Config()
		s.want(ann.post(whoAmI, "{}"), http.StatusCreated, `"username":"ann","groups":["team","system:authenticated"]`, "X509SHA256=")
		s.want(ann.get(pods), http.StatusForbidden, `User \"ann\" cannot list`)
		s.want(s.post("/apis/authentication.k8s.io/v1/tokenreviews", "spec: {token: rubbish}"), http.StatusCreated, `"error":"invalid bearer token"`)
		s.want(s.post("/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings",
			"{metadata: {name: a}, roleRef: {kind: Role, name: none}, subjects: [{kind: User, name: ann}]}"), http.StatusCreated)
		ann.await(pods, `: RBAC: role.rbac.authorization.k8s.io \"none\" not found`)
		s.want(s.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
			"{metadata: {name: a}, roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: Group, name: team}]}"), http.StatusCreated)
		ann.await(pods, "PodList")
		kubectl := testkit.Must(user.Kubectl())(t)
		kubectl.Opts = append(kubectl.Opts, "--cache-dir="+t.TempDir())
		for args, want := range map[string]string{"get pods -o name": "pod/a\n", "config current-context": "envtest\n"} {
			out, _, err := kubectl.Run(strings.Fields(args)...)
			if printed := string(testkit.Must(io.ReadAll(out))(t)); err != nil || printed != want {
				t.Errorf("kubectl %s prints %q: %v", args, printed, err)
			}
		}
		out, _, err := kubectl.Run("version")
		if printed := string(testkit.Must(io.ReadAll(out))(t)); err != nil || strings.Count(printed, " Version: v1.34.") != 2 {
			t.Errorf("kubectl version prints %q: %v", printed, err)
		}
		return found
	})
}

func TestControllersRunOnlyWhenTheyAreNamed(t *testing.T) {
	const deployment = "{metadata: {name: a}, spec: {selector: {matchLabels: {a: a}}, template: {metadata: {labels: {a: a}}, spec: {containers: [{name: a, image: a}]}}}}"
	const deployments = "/apis/apps/v1/namespaces/default/deployments"
	t.Setenv("MINIPLANE_ENVTEST_CONTROLLERS", "garbagecollector,namespace")
	s := start(t, environment(ours(t)))
	s.want(s.post(configMaps, "metadata: {name: a, ownerReferences: [{apiVersion: v1, kind: Secret, name: none, uid: a}]}"), http.StatusCreated)
	s.await(configMaps, `"items":[]`)
	s.want(s.get("/api/v1/nodes"), http.StatusOK, `"items":[]`)
	s.want(s.get("/apis/autoscaling.k8s.io/v1"), http.StatusNotFound)

	t.Setenv("MINIPLANE_ENVTEST_CONTROLLERS", "*")
	for range 2 { // side by side, so that no port can be fixed
		s = start(t, environment(ours(t)))
		if nodes := decode[listed](t, s.get("/api/v1/nodes")).Items; len(nodes) != 3 {
			t.Errorf("there are %d nodes", len(nodes))
		}
	}
	s.want(s.post(deployments, deployment), http.StatusCreated)
	s.await(deployments+"/a", `"readyReplicas":1`)
	s.config.CAData = []byte(decode[corev1.ConfigMap](t, s.get(configMaps+"/kube-root-ca.crt")).Data["ca.crt"])
	s.want(s.get("/healthz"), http.StatusOK, "ok")
	s.want(s.post("/miniplane/v1/tokens", ""), http.StatusNotFound) // nobody can join
}
