package api

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spf13/pflag"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/apiserver"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const (
	dry     = "?dryRun=All"
	claims  = "/api/v1/namespaces/default/persistentvolumeclaims"
	aClaim  = "{metadata: {name: a}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
	isFirst = `is-default-class: "true"`
)

func podWith(spec string) string {
	return "{metadata: {name: a}, spec: {containers: [{name: a, image: a}], " + spec + "}}"
}

const signingRequests = "/apis/certificates.k8s.io/v1/certificatesigningrequests"

// signingRequest asks for a client certificate with one group.
func signingRequest(name, group string) string {
	_, key, _ := ed25519.GenerateKey(nil)
	der, _ := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: "a", Organization: []string{group}}}, key)
	return fmt.Sprintf("{metadata: {name: %s}, spec: {signerName: kubernetes.io/kube-apiserver-client, usages: [client auth], request: %s}}",
		name, bundle(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})))
}

// answerAs has a user, who may write signing requests and has some more rules, give one a condition.
func (s server) answerAs(user, rules, subresource, condition string) reply {
	s.grant(user, "{apiGroups: [certificates.k8s.io], resources: ['*'], verbs: [patch]}, "+rules)
	s.post(signingRequests, signingRequest("a", "team"))
	body := fmt.Sprintf(`{"status":{"conditions":[{"type":%q,"status":"True"}]}}`, condition)
	return s.as(user, http.MethodPatch, signingRequests+"/a/"+subresource+dry, "application/merge-patch+json", body)
}

func (s server) grant(user, rules string) {
	const rbac = "/apis/rbac.authorization.k8s.io/v1/"
	s.post(rbac+"clusterroles", "{metadata: {name: "+user+"}, rules: ["+rules+"]}")
	s.post(rbac+"clusterrolebindings", fmt.Sprintf("{metadata: {name: %s}, roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %[1]s}]}", user))
}

func (s server) as(user, method, path, media, body string) reply {
	request := testkit.Must(http.NewRequest(method, s.Config.Host+path, strings.NewReader(body)))(s.T)
	request.Header = http.Header{"Content-Type": {media}, "Impersonate-User": {user}}
	return s.do(request)
}

// testedElsewhere are the plugins that a flag can switch, and that need more than a request to show.
var testedElsewhere = []string{"NodeRestriction", "MutatingAdmissionWebhook", "ValidatingAdmissionWebhook", "NamespaceExists", "NamespaceAutoProvision"}

// effects has, for each of the others, a request and what its answer says only while the plugin is on.
// Without the plugin the request succeeds.
var effects = map[string]struct {
	try  func(server) reply
	says string
}{
	"NamespaceLifecycle": {func(s server) reply { return s.post("/api/v1/namespaces/none/configmaps"+dry, "metadata: {name: a}") }, `"none" not found`},
	"LimitRanger": {func(s server) reply {
		s.post("/api/v1/namespaces/default/limitranges", "{metadata: {name: a}, spec: {limits: [{type: Container, default: {cpu: 123m}}]}}")
		return s.post(pods+dry, podWith(""))
	}, "123m"},
	"ServiceAccount":           {func(s server) reply { return s.post(pods+dry, podWith("serviceAccountName: none")) }, "error looking up service account"},
	"TaintNodesByCondition":    {func(s server) reply { return s.post("/api/v1/nodes"+dry, "metadata: {name: a}") }, "node.kubernetes.io/not-ready"},
	"Priority":                 {func(s server) reply { return s.post(pods+dry, podWith("priorityClassName: none")) }, "no PriorityClass with name none"},
	"DefaultTolerationSeconds": {func(s server) reply { return s.post(pods+dry, podWith("")) }, `"tolerationSeconds":300`},
	"DefaultStorageClass": {func(s server) reply {
		s.post("/apis/storage.k8s.io/v1/storageclasses", "{metadata: {name: a, annotations: {storageclass.kubernetes.io/"+isFirst+"}}, provisioner: a}")
		return s.post(claims+dry, aClaim)
	}, `"storageClassName"`},
	"StorageObjectInUseProtection": {func(s server) reply { return s.post(claims+dry, aClaim) }, "kubernetes.io/pvc-protection"},
	"PersistentVolumeClaimResize": {func(s server) reply {
		s.post(claims, strings.Replace(aClaim, "name: a", "name: bound", 1))
		s.patch(claims+"/bound/status", `{"status":{"phase":"Bound"}}`)
		return s.patch(claims+"/bound"+dry, `{"spec":{"resources":{"requests":{"storage":"2Gi"}}}}`)
	}, "can be resized"},
	"RuntimeClass":        {func(s server) reply { return s.post(pods+dry, podWith("runtimeClassName: none")) }, `RuntimeClass "none" not found`},
	"CertificateApproval": {func(s server) reply { return s.answerAs("ann", "", "approval", "Approved") }, "not permitted to approve"},
	"CertificateSigning":  {func(s server) reply { return s.answerAs("ann", "", "status", "Failed") }, "not permitted to sign"},
	"CertificateSubjectRestriction": {func(s server) reply {
		return s.post(signingRequests+dry, signingRequest("b", "system:masters"))
	}, "with system:masters group is not allowed"},
	"DefaultIngressClass": {func(s server) reply {
		s.post("/apis/networking.k8s.io/v1/ingressclasses", "{metadata: {name: a, annotations: {ingressclass.kubernetes.io/"+isFirst+"}}, spec: {controller: a.io/a}}")
		return s.post("/apis/networking.k8s.io/v1/namespaces/default/ingresses"+dry, "{metadata: {name: a}, spec: {defaultBackend: {service: {name: a, port: {number: 1}}}}}")
	}, `"ingressClassName"`},
	"DenyServiceExternalIPs": {func(s server) reply {
		return s.post(services+dry, "{metadata: {name: a}, spec: {ports: [{port: 1}], externalIPs: [192.0.2.1]}}")
	}, "Use of external IPs is denied by admission control"},
	"AlwaysPullImages": {func(s server) reply {
		return s.post(pods+dry, podWith("initContainers: [{name: b, image: 'b:1'}]"))
	}, `"imagePullPolicy":"Always"}],"containers"`},
	"OwnerReferencesPermissionEnforcement": {func(s server) reply { return s.ownAs("amy", "", http.MethodPatch, `"kind":"Secret"`) }, "can't delete"},
	"PodSecurity": {func(s server) reply {
		return s.post("/api/v1/namespaces"+dry, "metadata: {name: a, labels: {pod-security.kubernetes.io/enforce: strict}}")
	}, "must be one of privileged, baseline, restricted"},
	"ValidatingAdmissionPolicy": {func(s server) reply {
		s.post(policies, policy("a", "podtemplates", "validations: [{expression: 'false'}]"))
		s.post(policyBindings, binding("a", "Deny", ""))
		return s.post("/api/v1/namespaces/default/podtemplates"+dry, "{metadata: {name: a}, template: "+podWith("")+"}")
	}, "denied request"},
	"ResourceQuota": {func(s server) reply {
		const quotas = "/api/v1/namespaces/default/resourcequotas"
		s.post(quotas, "{metadata: {name: a}, spec: {hard: {secrets: 0}}}")
		s.patch(quotas+"/a/status", `{"status":{"hard":{"secrets":"0"},"used":{"secrets":"0"}}}`)
		return s.post("/api/v1/namespaces/default/secrets"+dry, "metadata: {name: a}")
	}, "exceeded quota"},
}

// checkEffects tries some plugins on a server where just some are off. Upstream's plugins read from
// caches, so each may take a while to act.
func checkEffects(t *testing.T, s server, names, off []string) {
	s.post("/api/v1/namespaces/default/serviceaccounts", "metadata: {name: default}")
	for _, name := range names {
		effect := effects[name]
		testkit.Eventually(t, func() error {
			answer, on := effect.try(s), !slices.Contains(off, name)
			if strings.Contains(answer.text, effect.says) != on || !on && answer.code >= http.StatusMultipleChoices {
				return fmt.Errorf("%s is on: %t, and the answer is %d %.1000s", name, on, answer.code, answer.text)
			}
			return nil
		})
	}
}

func withPlugins(t *testing.T, enable, disable []string) server {
	return connect(t, testkit.Start(t, cluster.Options{
		Nodes: cluster.NoNodes, Controllers: "-*", APIServer: apiserver.Options{EnableAdmissionPlugins: enable, DisableAdmissionPlugins: disable},
	}))
}

// switchable returns the plugins that a flag's help names.
func switchable(flag string) []string {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(apiserver.Options).AddFlags(flags)
	return regexp.MustCompile(`\b[A-Z]\w+`).FindAllString(flags.Lookup(flag).Usage, -1)
}

var onByDefault, offByDefault = switchable("disable-admission-plugins"), switchable("enable-admission-plugins")

func TestEachPluginIsSwitchedByItsOwnName(t *testing.T) {
	t.Parallel()
	all := slices.Sorted(maps.Keys(effects))
	for _, name := range slices.Concat(onByDefault, offByDefault) {
		if slices.Contains(all, name) == slices.Contains(testedElsewhere, name) {
			t.Errorf("%s needs an entry in effects", name)
		}
	}
	checkEffects(t, withPlugins(t, all, nil), all, nil)
	for _, name := range all {
		t.Run(name, func(t *testing.T) {
			checkEffects(t, withPlugins(t, nil, []string{name}), all, slices.Concat(offByDefault, []string{name}))
		})
	}
}

func TestUpstreamsPluginsOfThoseNamesDoTheSame(t *testing.T) {
	t.Parallel()
	help := string(testkit.Must(exec.CommandContext(t.Context(), testkit.UpstreamProgram(t, "kube-apiserver"), "--help").Output())(t))
	shared := slices.DeleteFunc(slices.Sorted(maps.Keys(effects)), func(name string) bool { return !strings.Contains(help, " "+name+",") })
	if !slices.Contains(shared, "LimitRanger") {
		t.Fatalf("upstream has only %v", shared)
	}
	upstreamWith := func(t *testing.T, flag string) server {
		upstream := testkit.StartUpstream(t, []string{"UPSTREAM_APISERVER_FLAGS=" + flag + "=" + strings.Join(shared, ",")})
		return server{&testkit.Cluster{API: upstream}, testkit.Must(rest.HTTPClientFor(upstream.Config))(t)}
	}
	t.Run("on", func(t *testing.T) {
		s := upstreamWith(t, "--enable-admission-plugins")
		checkEffects(t, s, shared, nil)
		checkDetails(t, s)
		checkOwnerRights(t, s)
	})
	t.Run("off", func(t *testing.T) {
		s := upstreamWith(t, "--disable-admission-plugins")
		checkEffects(t, s, shared, shared)
		checkTokenNeedsAnAccount(t, s)
	})
}

func TestANamespaceIsRequiredOrMade(t *testing.T) {
	t.Parallel()
	const namespace = "/api/v1/namespaces/shop"
	s := withPlugins(t, []string{"NamespaceExists"}, []string{"NamespaceLifecycle"})
	s.post(namespace+"/configmaps", "metadata: {name: a}").is(t, 404, `namespaces "shop" not found`)
	s.post("/api/v1/namespaces", "metadata: {name: shop}").is(t, 201)
	s.delete(namespace).is(t, 200)
	s.post(namespace+"/configmaps", "metadata: {name: a}").is(t, 201)

	s = withPlugins(t, []string{"NamespaceAutoProvision"}, nil)
	s.post(namespace+"/configmaps"+dry, "metadata: {name: a}").is(t, 404)
	s.post(namespace+"/configmaps", "metadata: {name: a}").is(t, 201)
	s.get(namespace).is(t, 200, `"phase":"Active"`, "kubernetes.io/metadata.name")
}

func TestWhatANamespaceLeftBehindCanOnlyBeDeleted(t *testing.T) {
	t.Parallel()
	const namespace = "/api/v1/namespaces/shop"
	s := start(t)
	s.post("/api/v1/namespaces", "metadata: {name: shop}").is(t, 201)
	s.post(namespace+"/configmaps", "metadata: {name: a}").is(t, 201)
	s.delete(namespace).is(t, 200)
	s.try(http.MethodPut, namespace+"/finalize", "application/yaml", "metadata: {name: shop}").is(t, 200)
	s.patch(namespace+"/configmaps/a", `{"data":{"a":"b"}}`).is(t, 404, `namespaces "shop" not found`)
	s.delete(namespace+"/configmaps/a").is(t, 200)
}

func TestPluginsHaveUpstreamsLesserRulesToo(t *testing.T) {
	t.Parallel()
	checkDetails(t, start(t))
}

// checkDetails has the rules that the one request for each plugin does not show.
func checkDetails(t *testing.T, s server) {
	mirror := func(spec string) string {
		return strings.Replace(podWith(spec), "name: a}", "name: mirror, annotations: {kubernetes.io/config.mirror: x}}", 1)
	}
	strict := func(container string) string {
		return strings.Replace(podWith("serviceAccountName: strict"), "image: a", "image: a, "+container, 1)
	}
	s.post("/api/v1/namespaces/default/serviceaccounts", `{metadata: {name: strict, annotations: {kubernetes.io/enforce-mountable-secrets: "true"}}, secrets: [{name: own}]}`).is(t, 201)
	s.post("/apis/node.k8s.io/v1/runtimeclasses", "{metadata: {name: light}, handler: a}").is(t, 201)
	s.post("/apis/node.k8s.io/v1/runtimeclasses", "{metadata: {name: heavy}, handler: a, overhead: {podFixed: {cpu: 7m}}}").is(t, 201)
	s.post(pods, strings.Replace(podWith("serviceAccountName: strict"), "name: a}", "name: plain}", 1)).is(t, 201)
	s.post(pods, mirror("nodeName: n1")).is(t, 201)
	const signer = "{apiGroups: [certificates.k8s.io], resources: [signers], verbs: [approve, sign], resourceNames: [%q]}"
	create := func(pod string) func() reply {
		return func() reply { return s.post(pods+dry, strings.Replace(pod, "name: mirror", "name: other", 1)) }
	}
	patch := func(path, body string) func() reply { return func() reply { return s.patch(pods+path+dry, body) } }
	for i, c := range []struct {
		try  func() reply
		code int
		says string
	}{
		{create(podWith("overhead: {cpu: 1}")), 403, "Pod Overhead set without corresponding RuntimeClass defined Overhead"},
		{create(podWith("overhead: {cpu: 1}, runtimeClassName: light")), 403, "Pod Overhead set without corresponding RuntimeClass defined Overhead"},
		{create(podWith("overhead: {cpu: 1}, runtimeClassName: heavy")), 403, "Pod's Overhead doesn't match RuntimeClass's defined Overhead"},
		{create(podWith("runtimeClassName: heavy")), 201, `"overhead":{"cpu":"7m"}`},
		{create(strict("envFrom: [{secretRef: {name: own}}]")), 201, ""},
		{create(strict("envFrom: [{secretRef: {name: b}}]")), 403, `container a with envFrom referencing secret.secretName="b" is not allowed because service account strict does not reference that secret`},
		{create(strict("env: [{name: E, valueFrom: {secretKeyRef: {name: b, key: k}}}]")), 403, `container a with envVar E referencing secret.secretName="b" is not allowed`},
		{create(podWith("serviceAccountName: strict, volumes: [{name: v, secret: {secretName: b}}]")), 403, `volume with secret.secretName="b" is not allowed`},
		{create(podWith("serviceAccountName: strict, imagePullSecrets: [{name: b}]")), 403, `imagePullSecrets[0].name="b" is not allowed because service account strict does not reference that imagePullSecret`},
		{patch("/plain/ephemeralcontainers", `{"spec":{"ephemeralContainers":[{"name":"e","image":"a","envFrom":[{"secretRef":{"name":"b"}}]}]}}`), 500, "ephemeral container e with envFrom"},
		{create(mirror("nodeName: n1, serviceAccountName: default")), 403, "a mirror pod may not reference service accounts"},
		{create(mirror("nodeName: n1, volumes: [{name: v, secret: {secretName: b}}]")), 403, "a mirror pod may not reference secrets"},
		{create(mirror("nodeName: n1, volumes: [{name: v, csi: {driver: a, nodePublishSecretRef: {name: b}}}]")), 403, "a mirror pod may not reference secrets"},
		{create(mirror("nodeName: n1, volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t}}]}}]")), 403, "may not use ServiceAccountToken volume projections"},
		{create(mirror("")), 422, "must set spec.nodeName if mirror pod annotation is set"},
		{patch("/plain", `{"metadata":{"annotations":{"kubernetes.io/config.mirror":"x"}}}`), 422, "may not add mirror pod annotation"},
		{patch("/mirror", `{"metadata":{"annotations":null}}`), 422, "may not remove or update mirror pod annotation"},
		{patch("/mirror/status", `{"metadata":{"annotations":null}}`), 422, "may not remove or update mirror pod annotation"},
		{func() reply { return s.answerAs("bob", fmt.Sprintf(signer, "kubernetes.io/*"), "approval", "Approved") }, 200, "Approved"},
		{func() reply {
			return s.answerAs("eve", fmt.Sprintf(signer, "kubernetes.io/kube-apiserver-client"), "status", "Failed")
		}, 200, "Failed"},
		{func() reply { return s.answerAs("joe", fmt.Sprintf(signer, "example.com/*"), "approval", "Denied") }, 403, "not permitted to approve"},
	} {
		testkit.Eventually(t, func() error {
			if answer := c.try(); answer.code != c.code || !strings.Contains(answer.text, c.says) {
				return fmt.Errorf("case %d: got %d %.1000s, want %d %s", i, answer.code, answer.text, c.code, c.says)
			}
			return nil
		})
	}
}

func TestTheSystemsNamespacesAndServiceComeBack(t *testing.T) {
	t.Parallel()
	s := connect(t, testkit.Start(t, cluster.Options{APIServer: apiserver.Options{DisableAdmissionPlugins: []string{"NamespaceLifecycle"}}}))
	for _, path := range []string{services + "/kubernetes", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-public"} {
		s.delete(path).is(t, 200)
		s.Settle()
		s.get(path).is(t, 404)
		s.Skip(time.Minute)
		s.get(path).is(t, 200)
		s.get(services+"/kubernetes").is(t, 200, "10.96.0.1")
	}
}

func checkTokenNeedsAnAccount(t *testing.T, s server) {
	s.post(pods+dry, podWith("volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t}}]}}]")).
		is(t, 422, "spec.volumes[0].projected.sources[0].serviceAccountToken: Forbidden: must not be specified when serviceAccountName is not set")
}

func TestPodsRunWithEveryPluginDisabled(t *testing.T) {
	t.Parallel()
	off := slices.Concat(onByDefault, []string{"EventRateLimit"})
	s := connect(t, testkit.Start(t, cluster.Options{APIServer: apiserver.Options{DisableAdmissionPlugins: off}}))
	s.post(mutating, hook("a", serve(t, denying), onConfig)).is(t, 201)
	s.post(validating, hook("a", serve(t, denying), onConfig)).is(t, 201)
	s.post(configMaps, "metadata: {name: a}").is(t, 201)
	s.post(pods, podWith("")).is(t, 201)
	s.Settle()
	s.get(pods+"/a").is(t, 200, `"phase":"Running"`)
	checkTokenNeedsAnAccount(t, s)
}

func TestAPluginThatCannotBeHonouredEndsTheStart(t *testing.T) {
	t.Parallel()
	for want, options := range map[string]apiserver.Options{
		`does not have Kubernetes' plugin "EventRateLimit"`:        {EnableAdmissionPlugins: []string{"EventRateLimit"}},
		`--enable-admission-plugins: there is no plugin named "x"`: {EnableAdmissionPlugins: []string{"x"}},
		`no plugin named "limitranger": choose among Namespace`:    {DisableAdmissionPlugins: []string{"limitranger"}},
		`"RBACEscalation" is always on`:                            {DisableAdmissionPlugins: []string{"RBACEscalation"}},
		`"Priority" is in both`:                                    {EnableAdmissionPlugins: []string{"Priority"}, DisableAdmissionPlugins: []string{"Priority"}},
	} {
		c, err := cluster.Start(t.Context(), cluster.Options{APIServer: options})
		if err == nil {
			c.Stop()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAWebhookIsReinvokedOnlyIfItWasCalledAndTheObjectHasChangedSince(t *testing.T) {
	t.Parallel()
	s := start(t)
	var mu sync.Mutex
	var calls []string
	add := func(name, more, patch string) {
		const onPods = `rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}], reinvocationPolicy: IfNeeded`
		s.post(mutating, hook(name, serve(t, patching(func(pod string) string {
			mu.Lock()
			defer mu.Unlock()
			calls = append(calls, name)
			if strings.Contains(pod, "sidecar") {
				return "[]"
			}
			return patch
		})), onPods+more)).is(t, 201)
	}
	called := func(want string) {
		t.Helper()
		s.post(pods+dry, podWith("")).is(t, 201)
		mu.Lock()
		defer mu.Unlock()
		if got := strings.Join(calls, " "); got != want {
			t.Errorf("called %s, want %s", got, want)
		}
		calls = nil
	}
	add("a", ", objectSelector: {matchLabels: {seen: b}}", "[]")
	add("b", "", `[{"op":"add","path":"/metadata/labels","value":{"seen":"b"}}]`)
	called("b") // a matches only once its turn has passed
	add("c", "", `[{"op":"add","path":"/spec/containers/-","value":{"name":"sidecar","image":"b:1"}}]`)
	called("b c b c") // c sees the token that ServiceAccount has mounted in its sidecar
}

func TestValidatingWebhooksSeeAServicesAddress(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.post(validating, hook("a", serve(t, answering(func(r *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{Allowed: strings.Contains(string(r.Object.Raw), `"clusterIP":"10.96.`)}
	})), `rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [services]}]`)).is(t, 201)
	s.post(services, "{metadata: {name: a}, spec: {ports: [{port: 1}]}}").is(t, 201)
	s.post(services, "{metadata: {name: b}, spec: {clusterIP: None}}").is(t, 400, "denied the request")
}
