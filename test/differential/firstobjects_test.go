package differential

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// ownValues matches what no two servers have alike: certificates, ports that are not https's own, dates and keys.
var ownValues = regexp.MustCompile(`-----BEGIN[^"]*|"(port|targetPort)":\d{4,}|\d{4}-\d\d-\d\d(T[\d:]+Z)?|"(kid|x|y|jwks_uri)":"[^"]*"`)

// firstObjects returns the objects at a path by their keys, less those that only we have.
func firstObjects(t *testing.T, api *testkit.API, path string) document {
	list := testkit.Must(kube.JSON[unstructured.UnstructuredList](t.Context(), api.Client, kube.Request{Path: path}))(t)
	objects := document{}
	for _, o := range list.Items {
		if strings.HasPrefix(o.GetName(), identity.Prefix) {
			continue
		}
		for _, field := range []string{"uid", "resourceVersion", "managedFields"} {
			unstructured.RemoveNestedField(o.Object, "metadata", field)
		}
		if rules, ok := o.Object["rules"].([]any); ok && o.Object["aggregationRule"] != nil {
			o.Object["rules"] = slices.DeleteFunc(rules, func(rule any) bool {
				return slices.Contains([]string{"[miniplane.dev]", "[autoscaling.k8s.io]", "[metrics.k8s.io]"}, fmt.Sprint(rule.(document)["apiGroups"]))
			})
		}
		objects[kube.KeyOf(&o).String()] = ownValues.ReplaceAllString(string(testkit.Must(json.Marshal(o.Object))(t)), "…")
	}
	return objects
}

func compareFirstObjects(t *testing.T, theirs, ours *testkit.API) {
	const rbac, network = "/apis/rbac.authorization.k8s.io/v1/", "/apis/networking.k8s.io/v1/"
	for path, count := range map[string]int{
		rbac + "clusterroles": 68, rbac + "clusterrolebindings": 49, rbac + "roles": 7, rbac + "rolebindings": 7,
		"/api/v1/namespaces": 4, "/api/v1/services": 1, "/api/v1/endpoints": 1, "/apis/discovery.k8s.io/v1/endpointslices": 1,
		network + "servicecidrs": 1, network + "ipaddresses": 1,
		"/api/v1/namespaces/kube-system/configmaps": 2,
	} {
		have := firstObjects(t, ours, path)
		delete(have, "kube-system/miniplane-dns")
		if len(have) != count {
			t.Errorf("%s has %d objects, want %d", path, len(have), count)
		}
		testkit.Eventually(t, func() error { // upstream's controllers fill some in
			want := firstObjects(t, theirs, path)
			for key := range want {
				if want[key] != have[key] {
					return fmt.Errorf("%s%s\nupstream: %s\nours:     %s", path, key, want[key], have[key])
				}
			}
			if len(want) != len(have) {
				return fmt.Errorf("%s has %d objects upstream, and %d here", path, len(want), len(have))
			}
			return nil
		})
	}
}

func compareRoutes(t *testing.T, theirs, ours *testkit.API) {
	get := func(api *testkit.API, path string) string {
		request := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, api.Config.Host+path, nil))(t)
		response := testkit.Must(testkit.Must(rest.HTTPClientFor(api.Config))(t).Do(request))(t)
		defer response.Body.Close()
		body := testkit.Must(io.ReadAll(response.Body))(t)
		return fmt.Sprintf("%d %s %s", response.StatusCode, response.Header.Get("Content-Type"), ownValues.ReplaceAll(body, nil))
	}
	for _, path := range strings.Fields(`/healthz /healthz?verbose /livez?verbose /readyz?verbose /readyz?verbose&exclude=etcd&exclude=b,c&exclude=a
		/livez?exclude=etcd /readyz/etcd /readyz/shutdown /livez/shutdown /livez/ping /healthz/poststarthook/rbac/bootstrap-roles /readyz/none /readyz/
		/.well-known/openid-configuration /openid/v1/jwks /openid/v1/jwks/`) {
		if want, have := get(theirs, path), get(ours, path); want != have {
			t.Errorf("%s\nupstream: %s\nours:     %s", path, want, have)
		}
	}
}
