package insight

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// offered returns the profile in an answer.
func offered(answer string) string {
	start := strings.LastIndex(answer[:strings.Index(answer, "apiVersion: miniplane.dev")], "\n")
	profile, _, _ := strings.Cut(answer[start:], "fix:")
	return profile
}

// release returns the Secret in which Helm keeps a release that has one hook.
func release(t *testing.T, job string) *corev1.Secret {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	testkit.Check(t, json.NewEncoder(w).Encode(map[string][]map[string]string{"hooks": {{"kind": "Job", "manifest": job}}}))
	testkit.Check(t, w.Close())
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "release", Labels: map[string]string{"owner": "helm", "status": "failed"}},
		Data:       map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, packed.Bytes())},
	}
}

func TestTheProfileThatIsOfferedMakesTheMissingSecret(t *testing.T) {
	c := given(t, stage.App{Name: "a", Container: "env: [{name: A, valueFrom: {secretKeyRef: {name: keys, key: password}}}]"}.Pod("reader"),
		stage.Object("v1", "ServiceAccount", "maker", ""))
	says(c, kube.Pods, "default/reader", "nothing here will make it", "kind: PodProfile", "ITS-IMAGE")

	// Helm has run this hook, and deleted it.
	hook := stage.App{Name: "hook", Image: "r.example/maker:1", Container: "args: [--secret=keys]", PodSpec: "serviceAccountName: maker, restartPolicy: Never"}
	testkit.Create(c, kube.Secrets, release(t, hook.Job()))
	c.Apply(offered(says(c, kube.Pods, "default/reader", "container main of job/hook may be meant to make it", "helm upgrade")))
	says(c, kube.Pods, "default/reader", "podprofile/default-keys has container main of job/hook make it", "run it again")

	hook.PodSpec = "serviceAccountName: maker"
	c.Apply(hook.Pod("operator"))
	says(c, kube.Pods, "default/reader", "pod/operator", "secrets is forbidden", "let serviceaccount/maker create secrets")
	c.Apply(stage.MayCreate("maker", "secrets"))
	c.Skip(30 * time.Second)
	says(c, kube.Pods, "default/reader", "is Ready")
}

func TestAScriptThatHoldsItsPodIsNamedAndNotTakenForAMaker(t *testing.T) {
	const wait = `initContainers: [{name: wait, image: busybox, args: [sh, -c, "until nc -z db 5432; do sleep 2; done"]}]`
	c := given(t, stage.App{Name: "a", PodSpec: wait, Container: "envFrom: [{secretRef: {name: db}}]"}.Pod("app"))
	c.Skip(5 * time.Second)
	says(c, kube.Pods, "default/app", "waits for init container wait", "bad address 'db'", "secret/db, which does not exist", "nothing here will make it")
}
