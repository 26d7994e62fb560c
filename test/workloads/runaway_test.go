package workloads

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
)

// fence ends a controller that runs away, so that its test fails and does not hang.
var fence = stage.Object("v1", "ResourceQuota", "fence", `spec: {hard: {pods: "20", count/replicasets.apps: "20"}}`)

func podsMade(record *stage.Record[*corev1.Pod]) int {
	return stage.Count(record.Take(), func(w stage.Write[*corev1.Pod]) bool { return w.Type == watch.Added })
}

func TestASelectorThatMissesItsTemplateIsRefused(t *testing.T) {
	s, web := stage.New(t), stage.App{Name: "web"}
	s.Apply(fence)
	controller := func(app string) string {
		return stage.Object("v1", "ReplicationController", "web", fmt.Sprintf("spec: {selector: {app: %q}, %s}", app, web.Template()))
	}
	const mismatch = "`selector` does not match template `labels`"
	s.WantRefusal(controller("web "), mismatch)
	s.Apply(controller("web"))
	s.WantRefusal(controller("web "), mismatch)
	for _, kind := range []string{"ReplicaSet", "Deployment", "StatefulSet", "DaemonSet"} {
		app := stage.App{Name: strings.ToLower(kind)}
		s.WantRefusal(strings.Replace(app.As(kind), "{app: "+app.Name+"}", `{app: "`+app.Name+` "}`, 1), "spec.selector.matchLabels: Invalid value")
		s.Apply(app.As(kind))
		s.WantRefusal(strings.Replace(app.As(kind), "labels: {app: "+app.Name+"}", "labels: {app: other}", 1), mismatch)
	}
	s.WantRefusal(stage.App{Name: "job", Spec: "manualSelector: true, selector: {matchLabels: {app: other}}"}.Job(), mismatch)
	s.WantRefusal(stage.App{Name: "job", Spec: "selector: {matchExpressions: [{key: app, operator: Exists}]}"}.Job(), "`selector` not auto-generated")
}

// These are valid, but select by a label that their controller overwrites.
func TestAWorkloadMakesNothingThatItsSelectorMisses(t *testing.T) {
	for kind, label := range map[string]string{"Deployment": "pod-template-hash", "DaemonSet": "pod-template-generation", "StatefulSet": "apps.kubernetes.io/pod-index"} {
		t.Run(kind, func(t *testing.T) {
			s := stage.New(t)
			record := s.RecordPods()
			s.Apply(fence)
			s.Apply(strings.ReplaceAll(stage.App{Name: "web"}.As(kind), "{app: web}", "{app: web, "+label+": mine}"))
			s.Skip(10 * time.Minute)
			s.Want("pods made", podsMade(record), "0")
			s.WantEvent("web", "does not match the labels")
		})
	}
}

// mutate has a webhook apply a JSON patch to each new object of a resource. It stops patching after
// 30 that are stored, or when stop is called.
func mutate(s stage.Stage, resource, patch string) (stop func()) {
	var stored atomic.Int32
	backend := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if review.Request.DryRun == nil || !*review.Request.DryRun {
			stored.Add(1)
		}
		if review.Request.Namespace == "default" && stored.Load() <= 30 {
			review.Response.PatchType, review.Response.Patch = new(admissionv1.PatchTypeJSONPatch), []byte(patch)
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	s.T.Cleanup(backend.Close)
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: backend.Certificate().Raw}))
	s.Apply(stage.Object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "meddler", fmt.Sprintf(
		`webhooks: [{name: meddler.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s},
  rules: [{operations: [CREATE], apiGroups: ["*"], apiVersions: [v1], resources: [%s]}]}]`, backend.URL, authority, resource)))
	return func() { stored.Add(1000) }
}

func TestAWebhookThatEstrangesPodsMakesNoFlood(t *testing.T) {
	const (
		relabel = `[{"op": "replace", "path": "/metadata/labels", "value": {"app": "other"}}]`
		onlyApp = `[{"op": "replace", "path": "/metadata/labels", "value": {"app": "web"}}]`
	)
	web := stage.App{Name: "web", PodSpec: "nodeSelector: {kubernetes.io/hostname: node-1}"}
	for name, c := range map[string]struct{ manifest, resource, patch string }{
		"ReplicaSet":             {web.As("ReplicaSet"), "pods", relabel},
		"ReplicationController":  {stage.Object("v1", "ReplicationController", "web", "spec: {"+web.Template()+"}"), "pods", relabel},
		"Job":                    {stage.App{Name: "web", Simulate: "run-for=1000h"}.Job(), "pods", relabel},
		"StatefulSet":            {web.As("StatefulSet"), "pods", relabel},
		"DaemonSet":              {web.As("DaemonSet"), "pods", relabel},
		"StatefulSet's revision": {web.As("StatefulSet"), "pods", onlyApp},
		"DaemonSet's revision":   {web.As("DaemonSet"), "pods", onlyApp},
		"Deployment's labels":    {web.As("Deployment"), "replicasets", relabel},
		"Deployment's template":  {web.As("Deployment"), "replicasets", `[{"op": "add", "path": "/spec/template/metadata/labels/more", "value": "x"}]`},
	} {
		t.Run(name, func(t *testing.T) {
			s := stage.New(t)
			record := s.RecordPods()
			stop := mutate(s, c.resource, c.patch)
			s.Apply(c.manifest)
			s.Skip(10 * time.Minute)
			s.Want("at most one pod was made, and pods left", []any{podsMade(record) <= 1, len(stage.All(s, kube.Pods))}, "[true 0]")
			s.WantEvent("web", "fix the mutating webhook")
			stop()
			s.Skip(20 * time.Minute)
			s.Want("ready once the webhook is mended", stage.Each(stage.All(s, kube.Pods), stage.Ready), "[true]")
		})
	}
}
