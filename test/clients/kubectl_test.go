// Package clients runs real clients, and upstream's own components, against miniplane unchanged.
package clients

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func contains(t *testing.T, output string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(output, phrase) {
			t.Errorf("%q is not in:\n%s", phrase, output)
		}
	}
}

func TestRealManifestsApplyAndApplyingAgainChangesNothing(t *testing.T) {
	t.Parallel()
	for _, application := range []struct {
		files      string
		serverSide bool
		pods       int
	}{
		{"cassandra", false, 3}, {"cloudnative-pg", true, 1}, {"flannel", false, 3}, {"guestbook", false, 6}, {"indexed-job", false, 5},
		{"gateway-crd-gatewayclasses gateway-crd-gateways gateway-crd-httproutes gateway-example", false, 0},
		{"ingress-nginx", false, 1}, {"online-boutique", false, 12}, {"php-apache php-apache-hpa", false, 1},
		{"vpa-crds", false, 0}, {"web-statefulset", false, 2}, {"zookeeper", false, 3},
	} {
		files := strings.Fields(application.files)
		t.Run(files[len(files)-1], func(t *testing.T) {
			t.Parallel()
			c := testkit.Start(t, cluster.Options{})
			var all []string
			apply := func(files ...string) {
				c.Kubectl(append([]string{"apply", fmt.Sprint("--server-side=", application.serverSide)}, files...)...)
			}
			for _, file := range files {
				all = append(all, "--filename="+testkit.Manifest(t, file+".yaml"))
				apply(all[len(all)-1])
			}
			if files[0] == "ingress-nginx" {
				// Its controller waits for the Secret that only really running its Job would make.
				c.Kubectl("create", "secret", "generic", "--namespace=ingress-nginx", "ingress-nginx-admission")
			}
			c.Skip(3 * time.Minute)
			running := 0
			for _, pod := range testkit.List(c, kube.Pods, "", "") {
				if pod.Spec.NodeName != "control-1" && (pod.Status.Phase == "Succeeded" || pod.Status.ContainerStatuses[0].Ready) {
					running++
				}
			}
			if running != application.pods {
				t.Errorf("%d pods are ready or done, want %d:\n%s", running, application.pods, c.Kubectl("get", "pods", "-A"))
			}

			// Jobs that remove themselves on success are made anew, here as upstream.
			versions := func() []string {
				lines := strings.Split(c.Kubectl(append([]string{"get", "--ignore-not-found", "-o=custom-columns=:kind,:metadata.name,:metadata.resourceVersion"}, all...)...), "\n")
				return slices.DeleteFunc(lines, func(line string) bool {
					return strings.HasPrefix(line, "Job ") && strings.Contains(line, "ingress-nginx")
				})
			}
			before := versions()
			apply(all...)
			if after := versions(); len(before) < 2 || !slices.Equal(before, after) {
				t.Errorf("before:\n%s\nafter:\n%s", strings.Join(before, "\n"), strings.Join(after, "\n"))
			}
		})
	}
}

const web = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {miniplane.dev/log: hello-from-web}}
    spec:
      containers: [{name: c, image: "nginx:1", env: [{name: A, value: a}, {name: B, value: b}]}]
`

func TestKubectlAppliesEditsDescribesAndWatches(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{})
	apply := func(manifest string) string { return testkit.Must(c.TryKubectl(manifest, "apply", "-f", "-"))(t) }
	apply(web)
	contains(t, apply(web), "unchanged")
	apply(strings.Replace(web, ", {name: B, value: b}", "", 1))
	if env := testkit.Get(c, kube.Deployments, "default", "web").Spec.Template.Spec.Containers[0].Env; len(env) != 1 {
		t.Errorf("an entry that left the file is still there: %v", env)
	}
	contains(t, apply("apiVersion: v1\nkind: List\nitems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]"), "created")
	output, _ := c.TryKubectl(strings.Replace(web, "replicas", "replikas", 1), "apply", "-f", "-")
	contains(t, output, `unknown field "spec.replikas"`)

	edit := c.Command(testkit.UpstreamProgram(t, "kubectl"), "edit", "deployment/web")
	edit.Env = append(edit.Env, "KUBE_EDITOR=sed -i.old /^..replicas/s/2/3/")
	contains(t, string(testkit.Must(edit.CombinedOutput())(t)), "edited")
	c.Kubectl("wait", "--for=jsonpath={.status.availableReplicas}=3", "deployment/web")
	c.Settle()
	contains(t, c.Kubectl("describe", "deployment/web", "node/node-1"), "3 desired", "ScalingReplicaSet", "Allocated resources")
	contains(t, c.Kubectl("get", "all", "-o", "wide"), "Running", "node-", "10.96.0.1", "app=web")
	contains(t, c.Kubectl("get", "componentstatuses"), "etcd-0")

	watch := c.Command(testkit.UpstreamProgram(t, "kubectl"), "get", "configmaps", "--field-selector=metadata.name=a", "-w", "--output-watch-events", "--no-headers")
	lines := bufio.NewScanner(testkit.Must(watch.StdoutPipe())(t))
	testkit.Check(t, watch.Start())
	defer func() { _, _ = watch.Process.Kill(), watch.Wait() }()
	lines.Scan()
	contains(t, lines.Text(), "ADDED")
	testkit.Delete(c, kube.ConfigMaps, "default", "a", metav1.DeleteOptions{})
	lines.Scan()
	contains(t, lines.Text(), "DELETED")
}

func TestKubectlExplainsEveryKindOfKind(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{Nodes: cluster.NoNodes, Controllers: "-*"})
	c.Kubectl("apply", "-f", "../../examples/operator/crd.yaml")
	contains(t, c.Kubectl("explain", "deployment.spec.template.spec.containers"), "imagePullPolicy", "name\t<string> -required-")
	contains(t, c.Kubectl("explain", "pod.spec", "--output=plaintext-openapiv2"), "nodeName")
	contains(t, c.Kubectl("explain", "load.spec"), "repeatEvery", "starts the points again")
	contains(t, c.Kubectl("explain", "vpa.spec"), "updatePolicy")
	contains(t, c.Kubectl("explain", "website.spec"), "must have a tag")
	contains(t, c.Kubectl("explain", "website.spec", "--output=plaintext-openapiv2"), "must have a tag")
}

// The race that this is about was lost every other time.
func TestKubectlDeleteReturnsThoughAStatefulSetReplacesItsPodsAtOnce(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "db", Spec: "replicas: 3, podManagementPolicy: Parallel"}.As("StatefulSet"))
	for range 8 {
		s.Kubectl("delete", "pods", "--selector=app=db", "--timeout=20s")
		s.Settle()
	}
}

func TestAllOutputArrivesThoughTheCommandLeavesItsInputUnread(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "a"}.Pod("a"))
	endless := testkit.Must(os.Open("/dev/zero"))(t)
	defer endless.Close()
	for range 8 {
		command := s.Command(testkit.UpstreamProgram(t, "kubectl"), "exec", "-i", "a", "--", "seq", "3000")
		command.Stdin = endless
		if printed, err := command.Output(); err != nil || !strings.HasSuffix(string(printed), "\n3000\n") {
			t.Fatalf("%v, and it ends with %q", err, printed[max(len(printed)-300, 0):])
		}
	}
}
