// Package access tests who may do what.
package access

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const team = `
{apiVersion: v1, kind: Namespace, metadata: {name: team}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, namespace: team}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: robot, namespace: team}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}
subjects: [{kind: ServiceAccount, name: robot, namespace: team}]
`

// secured is a cluster whose authority the test can issue certificates from.
type secured struct {
	*testkit.Cluster
	authority *pki.Authority
}

func start(t *testing.T) secured {
	t.Parallel()
	dir, options := t.TempDir(), cluster.Options{Nodes: 1}
	options.DataDir, options.APIServer.Pprof = dir, true
	c := testkit.Start(t, options)
	c.Apply(team)
	read := func(name string) []byte { return testkit.Must(os.ReadFile(filepath.Join(dir, "pki", name)))(t) }
	return secured{c, testkit.Must(pki.Open(pki.Secrets{CACert: read("ca.crt"), CAKey: read("ca.key"), TokenKey: read("tokens.key")}))(t)}
}

func (s secured) client(change func(*rest.Config)) *kube.Client {
	config := rest.AnonymousClientConfig(s.Config)
	change(config)
	return testkit.Must(kube.NewClient(config))(s.T)
}

func (s secured) withCertificate(from *pki.Authority, name string, groups ...string) *kube.Client {
	pair := testkit.Must(from.Issue(pki.Subject{Name: name, Groups: groups}))(s.T)
	return s.client(func(c *rest.Config) { c.CertData, c.KeyData = pair.Cert, pair.Key })
}

func (s secured) robot(spec authenticationv1.TokenRequestSpec) *kube.Client {
	request := &authenticationv1.TokenRequest{Spec: spec}
	path := kube.ServiceAccounts.Path(kube.Key{Namespace: "team", Name: "robot"}, "token")
	testkit.Check(s.T, s.Client.Do(s.T.Context(), kube.Request{Method: http.MethodPost, Path: path, Object: request}, request))
	return s.client(func(c *rest.Config) { c.BearerToken = request.Status.Token })
}

func (s secured) whoIs(client *kube.Client) (authenticationv1.UserInfo, error) {
	review := &authenticationv1.SelfSubjectReview{}
	err := client.Do(s.T.Context(), kube.Request{Method: http.MethodPost, Path: "/apis/authentication.k8s.io/v1/selfsubjectreviews", Object: review}, review)
	return review.Status.UserInfo, err
}

// routes returns a request for every verb of every resource in discovery, aimed at the namespace
// default, and for every other path that the server lists.
func (s secured) routes() (requests []kube.Request) {
	_, lists, err := discovery.NewDiscoveryClientForConfigOrDie(s.Config).ServerGroupsAndResources()
	testkit.Check(s.T, err)
	methods := map[string]string{"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE", "deletecollection": "DELETE"}
	for _, list := range lists {
		root := strings.Replace("/apis/"+list.GroupVersion, "/apis/v1", "/api/v1", 1)
		requests = append(requests, kube.Request{Path: root})
		for _, r := range list.APIResources {
			plural, subresource, isSub := strings.Cut(r.Name, "/")
			for _, verb := range r.Verbs {
				request := kube.Request{Method: methods[verb], Path: root + "/" + plural}
				if r.Namespaced {
					request.Path = root + "/namespaces/default/" + plural
				}
				if isSub || slices.Contains([]string{"get", "update", "patch", "delete"}, verb) {
					request.Path += strings.TrimSuffix("/x/"+subresource, "/")
				} else if verb == "watch" {
					request.Query = map[string][]string{"watch": {"true"}}
				}
				requests = append(requests, request)
			}
		}
	}
	for _, path := range testkit.Must(kube.JSON[metav1.RootPaths](s.T.Context(), s.Client, kube.Request{Path: "/"}))(s.T).Paths {
		for _, method := range []string{"", "POST", "DELETE"} {
			requests = append(requests, kube.Request{Method: method, Path: path}, kube.Request{Method: method, Path: path + "/x"})
		}
	}
	return append(requests, kube.Request{Path: "/"}, kube.Request{Path: controlapi.PathTrace, Query: map[string][]string{
		"resource": {"configmaps"}, "namespace": {"default"}, "name": {"kube-root-ca.crt"},
	}})
}

// hostRoutes are those that a compute node may take beside everyone's. Its lists are narrowed.
var hostRoutes = map[string][]string{
	"GET": strings.Fields(`nodes pods secrets configmaps persistentvolumeclaims persistentvolumes leases loads resourceclaims
		persistentvolumes/x services services/x storageclasses storageclasses/x podprofiles podprofiles/x /miniplane/v1/servers`),
	"POST":   strings.Fields("nodes persistentvolumes leases events /miniplane/v1/dns"),
	"PUT":    strings.Fields("nodes/x nodes/x/status pods/x/status persistentvolumes/x persistentvolumes/x/status leases/x"),
	"PATCH":  strings.Fields("nodes/x nodes/x/status pods/x/status persistentvolumes/x persistentvolumes/x/status leases/x events/x"),
	"DELETE": strings.Fields("pods/x persistentvolumes/x leases/x"),
}

func TestOnlyWhatUpstreamLeavesOpenGetsThroughWithoutARole(t *testing.T) {
	s := start(t)
	public := func(r kube.Request) bool {
		return r.Method == "" && slices.Contains([]string{"/healthz", "/livez", "/readyz", "/version"}, r.Path)
	}
	signedIn := func(r kube.Request) bool {
		depth := strings.Count(r.Path, "/")
		discovers := strings.HasPrefix(r.Path, "/openapi") || strings.HasPrefix(r.Path, "/apis") && depth <= 3 || strings.HasPrefix(r.Path, "/api") && depth <= 2
		return public(r) || r.Method == "" && (discovers || r.Path == controlapi.PathClock) || r.Method == http.MethodPost && strings.Contains(r.Path, "/selfsubject")
	}
	ofAccount := func(r kube.Request) bool {
		// The journal shows it its own namespace, and is refused to one who may list nothing.
		return signedIn(r) || r.Method == "" && slices.Contains([]string{"/.well-known/openid-configuration", "/openid/v1/jwks", controlapi.PathJournal}, r.Path)
	}
	// A compute node has no object named x, and is told so of some writes. Admission judges what it creates.
	ofHost := func(r kube.Request) bool {
		path := regexp.MustCompile(`^/apis?(/[a-z0-9.]+\.[a-z]+)?/v1(/namespaces/default)?/`).ReplaceAllString(r.Path, "")
		return signedIn(r) || slices.Contains(hostRoutes[cmp.Or(r.Method, "GET")], path) &&
			!strings.Contains(r.Path, "metrics.k8s.io") && !strings.Contains(r.Path, "events.k8s.io")
	}
	routes := s.routes()
	if len(routes) < 600 {
		t.Fatalf("only %d routes were found", len(routes))
	}
	for name, caller := range map[string]struct {
		*kube.Client
		open    func(kube.Request) bool
		refused func(error) bool
	}{
		"nobody":                                 {s.client(func(*rest.Config) {}), public, apierrors.IsUnauthorized},
		"a user without roles":                   {s.withCertificate(s.authority, "ann"), signedIn, apierrors.IsForbidden},
		"the administrator of another namespace": {s.robot(authenticationv1.TokenRequestSpec{}), ofAccount, apierrors.IsForbidden},
		"a compute node":                         {s.join("worker"), ofHost, apierrors.IsForbidden},
	} {
		for _, route := range routes {
			response, err := caller.Stream(t.Context(), route)
			if err == nil {
				response.Body.Close()
			}
			if caller.refused(err) == caller.open(route) {
				t.Errorf("%s: %s %s: %v", name, route.Method, route.Path, err)
			}
		}
	}
}

func TestACertificateNamesItsUserOnlyIfOurAuthorityIssuedIt(t *testing.T) {
	s := start(t)
	user, err := s.whoIs(s.withCertificate(s.authority, "ann", "ops"))
	if got := fmt.Sprint(user.Username, user.Groups, err); got != "ann[ops system:authenticated] <nil>" {
		t.Errorf("got %s", got)
	}
	if _, err := s.whoIs(s.withCertificate(testkit.Must(pki.New())(t), "ann", "system:masters")); !apierrors.IsUnauthorized(err) {
		t.Errorf("a stranger's certificate gives %v", err)
	}
}

func TestATokenIsGoodForItsAudienceAndEndsWithItsAccount(t *testing.T) {
	s := start(t)
	robot := s.robot(authenticationv1.TokenRequestSpec{})
	if _, err := kube.For(robot, kube.Secrets).List(t.Context(), "team", metav1.ListOptions{}); err != nil {
		t.Errorf("in its own namespace: %v", err)
	}
	if _, err := s.whoIs(s.robot(authenticationv1.TokenRequestSpec{Audiences: []string{"vault"}})); !apierrors.IsUnauthorized(err) {
		t.Errorf("for another audience: %v", err)
	}
	testkit.Delete(s, kube.ServiceAccounts, "team", "robot", metav1.DeleteOptions{})
	s.Apply(team)
	if _, err := s.whoIs(robot); !apierrors.IsUnauthorized(err) {
		t.Errorf("of an earlier account of the name: %v", err)
	}
}

func TestNobodyGrantsWhatTheyDoNotHold(t *testing.T) {
	s := start(t)
	robot, named := s.robot(authenticationv1.TokenRequestSpec{}), metav1.ObjectMeta{Namespace: "team", GenerateName: "x-"}
	for granted, allowed := range map[string]bool{"pods": true, "nodes": false, "*": false} {
		role := &rbacv1.Role{ObjectMeta: named, Rules: []rbacv1.PolicyRule{{Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{granted}}}}
		if _, err := kube.For(robot, kube.Roles).Create(t.Context(), role); (err == nil) != allowed || err != nil && !apierrors.IsForbidden(err) {
			t.Errorf("a role for %s: %v", granted, err)
		}
	}
	for role, allowed := range map[string]bool{"view": true, "cluster-admin": false} {
		binding := &rbacv1.RoleBinding{ObjectMeta: named, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role}}
		if _, err := kube.For(robot, kube.RoleBindings).Create(t.Context(), binding); (err == nil) != allowed || err != nil && !apierrors.IsForbidden(err) {
			t.Errorf("a binding to %s: %v", role, err)
		}
	}
}

func TestImpersonatingNeedsTheRightToEachPartOfTheIdentity(t *testing.T) {
	s := start(t)
	s.Apply(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: as-bob}
rules: [{apiGroups: [""], resources: [users], resourceNames: [bob], verbs: [impersonate]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: as-bob}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: as-bob}
subjects: [{kind: User, name: ann}]`)
	as := func(name string, groups ...string) (authenticationv1.UserInfo, error) {
		return s.whoIs(s.client(func(c *rest.Config) {
			c.BearerToken, c.Impersonate = testkit.Must(s.authority.Token("ann"))(t), rest.ImpersonationConfig{UserName: name, Groups: groups}
		}))
	}
	if user, err := as("bob"); user.Username != "bob" {
		t.Errorf("as bob: %v, %v", user, err)
	}
	for _, identity := range [][]string{{"eve"}, {"bob", "system:masters"}} {
		if _, err := as(identity[0], identity[1:]...); !apierrors.IsForbidden(err) {
			t.Errorf("as %v: %v", identity, err)
		}
	}
}

func TestKubectlAsksWhoAndWhat(t *testing.T) {
	s := start(t)
	token := "--token=" + strings.TrimSpace(s.Kubectl("create", "token", "robot", "-n", "team"))
	if got := s.Kubectl("auth", "whoami", token); !strings.Contains(got, "system:serviceaccount:team:robot") {
		t.Error(got)
	}
	if got := s.Kubectl("auth", "can-i", "--list", "-n", "team", token); !strings.Contains(got, "deployments.apps") {
		t.Error(got)
	}
	for namespace, want := range map[string]string{"team": "yes\n", "default": "no\n"} {
		if got, _ := s.TryKubectl("", "auth", "can-i", "create", "pods", "-n", namespace, "--as=system:serviceaccount:team:robot"); got != want {
			t.Errorf("in %s: %q", namespace, got)
		}
	}
}

func TestTheKubeletsPortAnswersOnlyTheAPIServer(t *testing.T) {
	s := start(t)
	endpoint, _ := kubeletapi.EndpointOf(testkit.Get(s, kube.Nodes, "", "node-1"))
	answers := func(certificate tls.Certificate) bool {
		transport := &http.Transport{TLSClientConfig: endpoint.TLS(certificate), DisableKeepAlives: true}
		response, err := (&http.Client{Transport: transport}).Get("https://" + endpoint.Address + kubeletapi.PathNodeUsage)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
	issue := func(from *pki.Authority, name string) tls.Certificate {
		return testkit.Must(from.IssueTLS(pki.Subject{Name: name, Groups: []string{"system:masters"}}))(t)
	}
	const apiserver = "system:miniplane:apiserver"
	got := []bool{answers(issue(s.authority, apiserver)), answers(issue(s.authority, "admin")), answers(issue(testkit.Must(pki.New())(t), apiserver)), answers(tls.Certificate{})}
	if !slices.Equal(got, []bool{true, false, false, false}) {
		t.Errorf("the apiserver, an administrator, a stranger and nobody are answered: %v", got)
	}
}

func TestEachPartHasOnlyTheRightsThatItNeeds(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.Up(t, dir, "--processes")
	for part, rights := range map[string]map[string]bool{
		"scheduler": {"create pods --subresource=binding": true, "list nodes": true, "get secrets": false, "create pods": false, "update nodes": false},
		"controllers": {"create pods": true, "create pods --subresource=binding": false, "create clusterrolebindings": false, "impersonate users": false, "create secrets": false,
			"create serviceaccounts --subresource=token": false, "create certificatesigningrequests": false},
		"kubelet": {"update pods --subresource=status": true, "create pods": false, "update deployments": false, "update secrets": false, "list roles": false},
	} {
		api := testkit.Connect(t, filepath.Join(dir, part+".kubeconfig"))
		if got := api.Minictl("auth", "whoami"); !strings.Contains(got, "system:miniplane:"+part) {
			t.Errorf("the %s is %s", part, got)
		}
		for question, want := range rights {
			if got, err := api.TryMinictl("", append([]string{"auth", "can-i", "-A"}, strings.Fields(question)...)...); (err == nil) != want || !want && !strings.HasSuffix(got, "no\n") {
				t.Errorf("may the %s %s? %s", part, question, got)
			}
		}
	}
}

func TestATraceShowsOnlyWhatItsReaderMayGetAndNoSecretsValues(t *testing.T) {
	s := start(t)
	s.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: owner, namespace: team}}`)
	owner := testkit.Get(s, kube.ConfigMaps, "team", "owner")
	for _, value := range []string{"first-hunter2", "second-hunter2"} {
		s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, stringData: {password: %s}, metadata: {name: key, namespace: team, annotations: {copy: %[1]s},
			ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: %s}]}}`, value, owner.UID))
	}
	s.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: ann, namespace: team},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{kind: User, name: ann}]}`)
	trace := func(client *kube.Client) string {
		query := map[string][]string{"resource": {"configmaps"}, "namespace": {"team"}, "name": {"owner"}}
		return string(testkit.Must(client.Bytes(t.Context(), kube.Request{Path: controlapi.PathTrace, Query: query}))(t))
	}
	if got := trace(s.Client); strings.Count(got, `"kind":"Secret"`) != 2 || !strings.Contains(got, `"path":"data.password","from":"(hidden)","to":"(hidden)"`) || strings.Contains(got, "hunter2") {
		t.Errorf("the administrator sees %s", got)
	}
	if got := trace(s.withCertificate(s.authority, "ann")); strings.Contains(got, "Secret") || !strings.Contains(got, "ConfigMap") {
		t.Errorf("a viewer sees %s", got)
	}
}
