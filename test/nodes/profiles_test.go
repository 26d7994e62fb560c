package nodes

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestAProfileActsOnLivePodsAndAnnotationsWin(t *testing.T) {
	s := stage.New(t)
	plain, annotated := stage.App{Name: "plain", Image: "shop:1"}, stage.App{Name: "annotated", Image: "shop:1", Simulate: "ready=true"}
	s.Apply(plain.Pod("plain") + annotated.Pod("annotated") + stage.App{Name: "other"}.Pod("other"))
	ready := func() []bool {
		return stage.Each([]string{"plain", "annotated", "other"}, func(name string) bool { return stage.Ready(s.Pod(name)) })
	}
	s.Apply(stage.Profile("shop", `match: {images: ["*/shop:*"]}, behavior: {ready: "false"}`))
	s.Want("under the profile", ready(), "[false true true]")
	testkit.Delete(s, kube.PodProfiles, "", "shop", metav1.DeleteOptions{})
	s.Settle()
	s.Want("without it", ready(), "[true true true]")
	s.WantRefusal(stage.Profile("bad", "serve: [{port: 1, body: a, cpuPerRequest: soon}]"), "spec.serve[0].cpuPerRequest")
}

func TestNoWellKnownServerFailsTheProbeThatItsRealImagePasses(t *testing.T) {
	s := stage.New(t)
	images := map[string]string{
		"nginx": "80", "nginx:1.29-alpine": "80", "registry.k8s.io/nginx-slim:0.21": "80", "nginxinc/nginx-unprivileged": "8080",
		"httpd": "80", "registry.k8s.io/hpa-example": "80", "hashicorp/http-echo": "5678", "gcr.io/google-samples/hello-app:1.0": "8080",
	}
	manifest := ""
	for image, port := range images {
		app := stage.App{Name: "a", Image: image, PodSpec: "restartPolicy: Never", Container: "readinessProbe: {httpGet: {path: /, port: " + port + "}}"}
		manifest += app.Pod(fmt.Sprint("a", len(manifest)))
	}
	s.Apply(manifest)
	s.Skip(time.Minute)
	unready := slices.DeleteFunc(s.Pods("a"), stage.Ready)
	s.Want("not ready", stage.Each(unready, stage.Image), "[]")
}

func TestAProfileCreatesOnlyWhatThePodsAccountMay(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.Profile("maker", `match: {images: [maker]}, creates: [
  {apiVersion: v1, kind: Secret, metadata: {name: "${arg:name}"}, stringData: {a: made}},
  {apiVersion: v1, kind: Secret, metadata: {name: far, namespace: kube-system}},
  {apiVersion: v1, kind: Node, metadata: {name: extra}}]`))
	operator := stage.App{Name: "operator", Image: "maker", Container: "args: [--name=late]", PodSpec: "serviceAccountName: maker"}
	s.Apply(stage.Object("v1", "ServiceAccount", "maker", "") + operator.Pod("operator"))
	s.WantEvent("operator", `FailedProfileCreate: PodProfile maker: secrets is forbidden: User "system:serviceaccount:default:maker"`)
	s.Want("made without the right", stage.Exists(s, kube.Secrets, "late"), "false")

	s.Apply(stage.MayCreate("maker", "secrets"))
	s.Skip(30 * time.Second)
	s.Want("made once it has the right", string(stage.Get(s, kube.Secrets, "late").Data["a"]), "made")

	// An init container ends at once, and yet not before it has made what the next container reads.
	const maker = "serviceAccountName: maker, initContainers: [{name: i, image: maker, args: [--name=early]}]"
	s.Apply(stage.App{Name: "app", PodSpec: maker, Container: "envFrom: [{secretRef: {name: early}}]"}.Pod("app"))
	s.Want("the reader is ready", stage.Ready(s.Pod("app")), "true")
	s.Want("failures to start it", stage.Count(s.Events("app"), func(e *corev1.Event) bool { return e.Reason == "Failed" }), "0")

	s.Apply(stage.Object("v1", "Secret", "there", "stringData: {a: mine}"))
	s.Apply(stage.App{Name: "hook", Image: "maker", Container: "args: [--name=there]", PodSpec: "serviceAccountName: maker"}.Job())
	s.Skip(5 * time.Second)
	s.Want("the Job, and the Secret that was there", []string{string(s.Pods("hook")[0].Status.Phase), string(stage.Get(s, kube.Secrets, "there").Data["a"])}, "[Succeeded mine]")
	s.Want("made beyond its rights", testkit.Exists(s, kube.Secrets, "kube-system", "far") || stage.Exists(s, kube.Nodes, "extra"), "false")
}

func TestAProfileCreatesNothingWithoutATokenOrAWayToTheAPI(t *testing.T) {
	s := stage.New(t)
	egress := func(rules string) string {
		return stage.Object("networking.k8s.io/v1", "NetworkPolicy", "out", "spec: {podSelector: {matchLabels: {app: walled}}, policyTypes: [Egress], egress: ["+rules+"]}")
	}
	s.Apply(stage.Profile("maker", `match: {images: [maker]}, creates: [{apiVersion: v1, kind: Secret, metadata: {name: "${label:app}"}}]`) +
		stage.Object("v1", "ServiceAccount", "maker", "") + stage.MayCreate("maker", "secrets") + egress(""))
	s.Apply(stage.App{Name: "bare", Image: "maker", PodSpec: "serviceAccountName: maker, automountServiceAccountToken: false, restartPolicy: Never"}.Pod("bare") +
		stage.App{Name: "walled", Image: "maker", PodSpec: "serviceAccountName: maker"}.Pod("walled"))
	made := func() []bool {
		return []bool{stage.Exists(s, kube.Secrets, "bare"), stage.Exists(s, kube.Secrets, "walled")}
	}
	s.WantEvent("bare", "mounts no token")
	s.WantEvent("walled", "a NetworkPolicy")
	s.Want("made", made(), "[false false]")
	s.Apply(egress("{ports: [{port: 6443}]}"))
	s.Skip(30 * time.Second)
	s.Want("made with a way out", made(), "[false true]")
	answer, _ := s.TryMinictl("", "why", "pod/bare")
	s.Want(answer, strings.Contains(answer, "Succeeded") && strings.Contains(answer, "mounts no token"), "true")
}

func TestTheExampleProfilesBringUpIngressNginxUnedited(t *testing.T) {
	s := stage.New(t)
	testkit.Check(t, s.Cluster.Cluster.Apply(t.Context(), filepath.Join(testkit.Root(t), "examples/profiles")))
	s.Want("profiles", stage.Names(testkit.List(s, kube.PodProfiles, "", "")), "[argo-cd ingress-nginx keda kube-prometheus-stack]")
	s.ApplyRealWorld("ingress-nginx.yaml")
	s.Skip(30 * time.Second)
	s.Want("available", testkit.Get(s, kube.Deployments, "ingress-nginx", "ingress-nginx-controller").Status.AvailableReplicas, "1")
}

func TestTheProfilesPageWorksAsWritten(t *testing.T) { stage.New(t).Follow("docs/profiles.md") }
