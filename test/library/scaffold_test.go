package library

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/cluster/clustertest"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// scaffold is an operator's config folder.
var scaffold = map[string]string{
	"crd/kustomization.yaml":   "resources:\n- bases/toys.yaml\npatches:\n- path: patches/convert.yaml\nconfigurations:\n- kustomizeconfig.yaml\n",
	"crd/kustomizeconfig.yaml": "varReference:\n- path: metadata/annotations\n",
	"crd/bases/toys.yaml": `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: toys.example.com, creationTimestamp: null}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Toy, plural: toys}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
status: {acceptedNames: {kind: "", plural: ""}, conditions: [], storedVersions: []}
`,
	"crd/patches/convert.yaml": `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: toys.example.com}
spec:
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: system, name: hooks, path: /convert}}}
`,
	"webhook/kustomization.yaml":   "resources:\n- manifests.yaml\n- service.yaml\nconfigurations:\n- kustomizeconfig.yaml\n",
	"webhook/kustomizeconfig.yaml": "varReference:\n- path: metadata/annotations\n",
	"webhook/service.yaml":         "apiVersion: v1\nkind: Service\nmetadata: {name: hooks, namespace: system}\nspec: {ports: [{port: 443}]}\n",
	"webhook/manifests.yaml": `apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: toys}
webhooks:
- name: toys.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: system, name: hooks, path: /mutate}}
  rules: [{apiGroups: [example.com], apiVersions: [v1], resources: [toys], operations: [CREATE]}]
`,
	"remote/kustomization.yaml":  "resources:\n- https://127.0.0.1:1/toys.yaml\n",
	"fetched/kustomization.yaml": "configMapGenerator: [{name: a, files: ['b=https://127.0.0.1:1/b']}]\n",
	"typo/kustomization.yaml":    "resources:\n- toys.yaml\n",
	"typo/toys.yaml":             "apiVersion: apiextensions.k8s.io/v1\nknid: CustomResourceDefinition\n",
	"nested/inside/service.yaml": "",
}

func writeScaffold(t *testing.T, save func(string) string) string {
	dir := t.TempDir()
	for name, text := range scaffold {
		testkit.Check(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o700))
		testkit.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(save(text)), 0o600))
	}
	return dir
}

func TestKubebuildersFoldersAreTakenAsTheyAre(t *testing.T) {
	t.Parallel()
	for _, save := range []func(string) string{strings.Clone, func(text string) string {
		return testkit.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n")))(t)
	}} {
		dir := writeScaffold(t, save)
		c := clustertest.Start(t, cluster.Options{Nodes: cluster.NoNodes, CRDs: []string{dir + "/crd"}, Webhooks: []string{dir + "/webhook/"}})
		address := net.JoinHostPort(c.WebhookServer().Host, strconv.Itoa(c.WebhookServer().Port))
		crd := testkit.Must(apiextensions.NewForConfigOrDie(c.RESTConfig()).ApiextensionsV1().CustomResourceDefinitions().Get(t.Context(), "toys.example.com", metav1.GetOptions{}))(t)
		hooks := testkit.Must(kubernetes.NewForConfigOrDie(c.RESTConfig()).AdmissionregistrationV1().MutatingWebhookConfigurations().Get(t.Context(), "toys", metav1.GetOptions{}))(t)
		got := fmt.Sprint(*crd.Spec.Conversion.Webhook.ClientConfig.URL, " ", *hooks.Webhooks[0].ClientConfig.URL)
		if got != fmt.Sprintf("https://%s/convert https://%[1]s/mutate", address) {
			t.Errorf("the webhooks are at %s", got)
		}
	}
}

func TestAFolderThatCantBeTakenIsRefused(t *testing.T) {
	t.Parallel()
	dir := writeScaffold(t, strings.Clone)
	for folder, want := range map[string]string{"remote": "nothing is downloaded", "fetched": "nothing is downloaded", "typo": "toys.yaml: document 1", "nested": "name the folders inside it", "absent": "no such file"} {
		if _, err := cluster.Start(t.Context(), cluster.Options{CRDs: []string{filepath.Join(dir, folder)}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", folder, err, want)
		}
	}
}
