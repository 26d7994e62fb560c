package api

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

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

// effects has, for each plugin that a flag can switch, a request and what its answer says only while
// the plugin is on. Without the plugin the request succeeds.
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
	"RuntimeClass": {func(s server) reply { return s.post(pods+dry, podWith("runtimeClassName: none")) }, `RuntimeClass "none" not found`},
	"DefaultIngressClass": {func(s server) reply {
		s.post("/apis/networking.k8s.io/v1/ingressclasses", "{metadata: {name: a, annotations: {ingressclass.kubernetes.io/"+isFirst+"}}, spec: {controller: a.io/a}}")
		return s.post("/apis/networking.k8s.io/v1/namespaces/default/ingresses"+dry, "{metadata: {name: a}, spec: {defaultBackend: {service: {name: a, port: {number: 1}}}}}")
	}, `"ingressClassName"`},
	"DenyServiceExternalIPs": {func(s server) reply {
		return s.post(services+dry, "{metadata: {name: a}, spec: {ports: [{port: 1}], externalIPs: [192.0.2.1]}}")
	}, "Use of external IPs is denied by admission control"},
	"ResourceQuota": {func(s server) reply {
		const quotas = "/api/v1/namespaces/default/resourcequotas"
		s.post(quotas, "{metadata: {name: a}, spec: {hard: {secrets: 0}}}")
		s.patch(quotas+"/a/status", `{"status":{"hard":{"secrets":"0"},"used":{"secrets":"0"}}}`)
		return s.post("/api/v1/namespaces/default/secrets"+dry, "metadata: {name: a}")
	}, "exceeded quota"},
}

// checkEffects tries every plugin on a server where just some are off. Upstream's plugins read from
// caches, so each may take a while to act.
func checkEffects(t *testing.T, s server, off []string) {
	s.post("/api/v1/namespaces/default/serviceaccounts", "metadata: {name: default}")
	for name, effect := range effects {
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

const denyExternalIPs = "DenyServiceExternalIPs"

func TestEachPluginIsSwitchedByItsOwnName(t *testing.T) {
	t.Parallel()
	checkEffects(t, withPlugins(t, []string{denyExternalIPs}, nil), nil)
	for name := range effects {
		t.Run(name, func(t *testing.T) {
			checkEffects(t, withPlugins(t, nil, []string{name}), []string{name, denyExternalIPs})
		})
	}
}

func TestUpstreamsPluginsOfThoseNamesDoTheSame(t *testing.T) {
	t.Parallel()
	all := slices.Collect(maps.Keys(effects))
	for flag, off := range map[string][]string{"--enable-admission-plugins=" + denyExternalIPs: nil, "--disable-admission-plugins=" + strings.Join(all, ","): all} {
		t.Run(flag[2:8], func(t *testing.T) {
			upstream := testkit.StartUpstream(t, []string{"UPSTREAM_APISERVER_FLAGS=" + flag})
			s := server{&testkit.Cluster{API: upstream}, testkit.Must(rest.HTTPClientFor(upstream.Config))(t)}
			checkEffects(t, s, off)
			if off != nil {
				checkTokenNeedsAnAccount(t, s)
			}
		})
	}
}

func checkTokenNeedsAnAccount(t *testing.T, s server) {
	s.post(pods+dry, podWith("volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t}}]}}]")).
		is(t, 422, "spec.volumes[0].projected.sources[0].serviceAccountToken: Forbidden: must not be specified when serviceAccountName is not set")
}

func TestPodsRunWithEveryPluginDisabled(t *testing.T) {
	t.Parallel()
	off := append(slices.Collect(maps.Keys(effects)), "NodeRestriction", "MutatingAdmissionWebhook", "ValidatingAdmissionWebhook", "PodSecurity")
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
