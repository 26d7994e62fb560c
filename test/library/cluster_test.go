package library

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/cluster/clustertest"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func openFiles(t *testing.T) (names []string) {
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	for _, descriptor := range descriptors {
		if name, err := os.Readlink(descriptor); err == nil && !strings.HasPrefix(name, "anon_inode") {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		t.Skip("skipped: this system has no /proc")
	}
	return names
}

// It does not run beside other tests, as it counts what the whole process holds.
func TestTwentyClustersRunSideBySideAndLeaveNothingBehind(t *testing.T) {
	web, temporary := filepath.Join(testkit.Root(t), "examples/demo/web.yaml"), t.TempDir()
	t.Setenv("TMPDIR", temporary)
	goroutines, files := goleak.IgnoreCurrent(), openFiles(t)
	t.Cleanup(func() {
		if left, _ := filepath.Glob(temporary + "/*"); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
		// The clients' ends of the connections close when they notice that the servers' have.
		testkit.Eventually(t, func() error {
			if open := openFiles(t); len(open) > len(files) {
				return fmt.Errorf("open before: %v; open now: %v", files, open)
			}
			return goleak.Find(goroutines)
		})
	})
	const count = 20
	var up, tests sync.WaitGroup
	up.Add(count)
	for i := range count {
		tests.Go(func() {
			t.Run(strconv.Itoa(i), func(t *testing.T) {
				arrive := sync.OnceFunc(up.Done)
				defer arrive()
				c := testkit.StartLive(t, cluster.Options{Nodes: 1 + i%3})
				arrive()
				up.Wait()
				testkit.Check(t, c.Cluster.Apply(t.Context(), web))
				c.Skip(time.Minute)
				if nodes, web := testkit.List(c, kube.Nodes, "", ""), testkit.Get(c, kube.Deployments, "default", "web"); len(nodes) != 2+i%3 || web.Status.ReadyReplicas != 2 {
					t.Errorf("%d nodes and %d Ready pods", len(nodes), web.Status.ReadyReplicas)
				}
			})
		})
	}
	tests.Wait()
}

func TestWebhooksInTheOptionsReachTheTestsOwnServer(t *testing.T) {
	t.Parallel()
	hooks := filepath.Join(t.TempDir(), "hooks.yaml")
	testkit.Check(t, os.WriteFile(hooks, []byte(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: guard}
webhooks:
- name: guard.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: system, name: hooks, path: /secrets}}
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]
`), 0o600))
	c := clustertest.Start(t, cluster.Options{Webhooks: []string{hooks}})
	at := c.WebhookServer()
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: "asked at " + r.URL.Path}}
			_ = json.NewEncoder(w).Encode(review)
		}
	})}
	defer server.Close()
	pair := testkit.Must(tls.LoadX509KeyPair(at.CertDir+"/tls.crt", at.CertDir+"/tls.key"))(t)
	listener := testkit.Must(tls.Listen("tcp", net.JoinHostPort(at.Host, strconv.Itoa(at.Port)), &tls.Config{Certificates: []tls.Certificate{pair}}))(t)
	go func() { _ = server.Serve(listener) }()
	if err := c.ApplyYAML(t.Context(), "{apiVersion: v1, kind: Secret, metadata: {name: a}}"); err == nil || !strings.Contains(err.Error(), "asked at /secrets") {
		t.Errorf("got %v", err)
	}
}

func TestTheSharedClocksTimersFireDuringASkip(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{Nodes: cluster.NoNodes})
	began, alarm := c.Now(), c.Cluster.Clock().After(7*time.Minute)
	c.Skip(10 * time.Minute)
	if at := <-alarm; at.Sub(began) != 7*time.Minute || c.Now().Sub(began) != 10*time.Minute {
		t.Errorf("it rang at %v, and it is %v", at, c.Now())
	}
}

func TestEventsExpireAnHourAfterTheirLastChange(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{Nodes: 1})
	c.Skip(30 * time.Minute)
	c.Apply("{apiVersion: v1, kind: Pod, metadata: {name: late}, spec: {containers: [{name: a, image: a}]}}")
	counts := func() string { return fmt.Sprint(len(c.Events("node-1")) > 0, len(c.Events("late")) > 0) }
	for _, want := range []string{"true true", "false true", "false false"} {
		c.Skip(25 * time.Minute)
		if counts() != want {
			t.Errorf("at %v the node and the pod have Events: %s", c.Now(), counts())
		}
	}
}

func TestCallsOnAStoppedClusterFail(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, cluster.Options{})
	c.Stop()
	for _, err := range []error{c.Settle(t.Context()), c.Skip(t.Context(), time.Hour), c.ApplyYAML(t.Context(), "{apiVersion: v1, kind: Secret, metadata: {name: a}}")} {
		if err == nil || !strings.Contains(err.Error(), "stopped") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAnotherModuleGetsAClusterAndIsToldWhyItFailed(t *testing.T) {
	t.Parallel()
	root, dir := testkit.Root(t), t.TempDir()
	read := func(name string) string { return string(testkit.Must(os.ReadFile(filepath.Join(root, name)))(t)) }
	const module = "github.com/miniplane/miniplane"
	for name, text := range map[string]string{
		"go.mod":       strings.Replace(read("go.mod"), module, "example.com/user", 1) + fmt.Sprintf("\nrequire %s v0.0.0\nreplace %[1]s => %q\n", module, root),
		"go.sum":       read("go.sum"),
		"user_test.go": read("test/library/testdata/user_test.go"),
	} {
		testkit.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	run := func(args ...string) (string, error) {
		command := exec.CommandContext(t.Context(), "go", args...)
		command.Dir, command.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOPROXY=off")
		output, err := command.CombinedOutput()
		return string(output), err
	}
	linked, err := run("list", "-deps", "-test", ".")
	if err != nil || !strings.Contains(linked, module+"/scheduler\n") {
		t.Fatalf("%v\n%s", err, linked)
	}
	for _, unwanted := range []string{"k8s.io/kubectl", module + "/cli", module + "/internal/chart"} {
		if strings.Contains(linked, unwanted) {
			t.Errorf("it links %s", unwanted)
		}
	}

	output, err := run("test", "-v", "-vet=off")
	passing, failing, _ := strings.Cut(output, "=== RUN   TestFails")
	var exit *exec.ExitError
	if !errors.As(err, &exit) || strings.Count(passing, "\n") != 2 || !strings.Contains(passing, "--- PASS: TestPasses") {
		t.Fatalf("%v\n%s", err, output)
	}
	for _, want := range []string{"last writes", "created", "pod/huge", "FailedScheduling", "Insufficient cpu"} {
		if !strings.Contains(failing, want) {
			t.Errorf("%q is missing from:\n%s", want, failing)
		}
	}
}
