package liveness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestASkipGoesOnWhileAConversionWebhookIsDown(t *testing.T) {
	var log stage.ErrorLog
	options := cluster.Options{Logger: log.Logger(), DataDir: t.TempDir()}
	s := stage.With(t, options)
	var up atomic.Bool
	config := serve(t, func(w http.ResponseWriter, r *http.Request) {
		var review apiextensionsv1.ConversionReview
		if !up.Load() || json.NewDecoder(r.Body).Decode(&review) != nil {
			http.Error(w, "down", http.StatusBadGateway)
			return
		}
		objects := review.Request.Objects
		for i := range objects {
			objects[i].Raw = bytes.Replace(objects[i].Raw, []byte("example.com/v1"), []byte("example.com/v2"), 1)
		}
		review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, ConvertedObjects: objects, Result: metav1.Status{Status: "Success"}}
		_ = json.NewEncoder(w).Encode(review)
	})
	const schema = "served: true, schema: {openAPIV3Schema: {type: object}}"
	s.Apply(stage.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", fmt.Sprintf(`spec: {group: example.com,
  scope: Namespaced, names: {plural: widgets, kind: Widget}, versions: [{name: v1, storage: true, %s}, {name: v2, storage: false, %[1]s}],
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: %s}}}`, schema, config)))
	const widget = "/apis/example.com/v1/namespaces/default/widgets"
	testkit.Check(t, s.Client.Do(t.Context(), kube.Request{Method: http.MethodPost, Path: widget, ContentType: "application/yaml", Body: []byte(
		"{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: gone, uid: gone}]}}",
	)}, nil))

	s.Apply(stage.App{Name: "a", Simulate: "ready-after=30m"}.As("Deployment"))
	s.Skip(time.Hour)
	s.Want("ready pods", stage.Count(s.Pods("a"), stage.Ready), "1")
	log.Want(t, "widgets.example.com", "conversion webhook")

	s.Cluster.Cluster.Stop()
	s = stage.Start(t, options)
	s.Skip(time.Hour)

	up.Store(true)
	s.Settle()
	s.WantError(s.Client.Do(t.Context(), kube.Request{Path: widget + "/w"}, nil), "not found") // it was collected at last
}

func TestASkipThatStandsStillNamesWhatItWaitsFor(t *testing.T) {
	s := stage.New(t)
	release := make(chan struct{})
	s.Apply(mutating(t, `operations: [CREATE], apiGroups: [""], resources: [pods]`, func(r *http.Request) string {
		select {
		case <-release:
		case <-r.Context().Done():
		}
		return "[]"
	}))
	testkit.Check(t, s.Cluster.Cluster.ApplyYAML(t.Context(), stage.App{Name: "a"}.As("ReplicaSet")))
	err := s.Cluster.Cluster.Skip(t.Context(), time.Hour)
	close(release)
	s.WantError(err, "no progress for 8s: queue replicaset-controller is still at work on default/a")
	s.Skip(time.Hour)
	s.Want("ready pods", stage.Count(s.Pods("a"), stage.Ready), "1")
}

func TestAReconcileThatKeepsFailingIsLoggedAsAnError(t *testing.T) {
	var log stage.ErrorLog
	s := stage.With(t, cluster.Options{Logger: log.Logger()})
	s.Apply(stage.App{Name: "a", PodSpec: "serviceAccountName: missing"}.As("ReplicaSet"))
	s.Want("errors after one failure", log.String(), "")
	s.Skip(time.Minute)
	log.Want(t, "keeps failing", "replicaset-controller", "default/a", "missing")
}

func TestANegativeRestartCountIsHarmless(t *testing.T) {
	var log stage.ErrorLog
	options := cluster.Options{Logger: log.Logger(), DataDir: t.TempDir(), Controllers: "*,-kubelet"}
	s := stage.With(t, options)
	s.Apply(stage.App{Name: "a", PodSpec: "nodeName: node-1", Simulate: "run-for=10s exit-code=1"}.Pod("a"))
	stage.Change(s, kube.Pods, "a", func(pod *corev1.Pod) {
		now := metav1.NewTime(s.Now())
		pod.Status.StartTime, pod.Status.Phase = &now, corev1.PodRunning
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: "main", Image: "a", RestartCount: -1, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
		}}
	}, "status")
	s.Cluster.Cluster.Stop()
	options.Controllers = ""
	s = stage.Start(t, options)
	s.Skip(15 * time.Second)
	s.Want("restarts", s.Pod("a").Status.ContainerStatuses[0].RestartCount, "1")
	s.Want("errors", log.String(), "")
}
