// Package dumps tests clusters that start as a dump, and the answers of `miniplane whatif`.
package dumps

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// miniplane runs a command to its end, and returns its standard output and its exit code.
func miniplane(t *testing.T, args ...string) (string, int) {
	t.Helper()
	var errs bytes.Buffer
	command := exec.CommandContext(t.Context(), filepath.Join(testkit.Bin(t), "miniplane"), args...)
	command.Env, command.Stderr = testkit.UserEnv(t, "HOME="+t.TempDir()), &errs
	out, _ := command.Output()
	if len(out) == 0 {
		out = errs.Bytes()
	}
	return string(out), command.ProcessState.ExitCode()
}

func dumpOf(t *testing.T, kubeconfig string) string {
	t.Helper()
	folder := filepath.Join(t.TempDir(), "dump")
	if out, code := miniplane(t, "dump", "--kubeconfig", kubeconfig, folder); code != 0 {
		t.Fatal(out)
	}
	return folder
}

func saved(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	testkit.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// state tells all about pods and nodes that must not change.
func state(on testkit.Target) (lines []string) {
	for _, pod := range testkit.List(on, kube.Pods, "", "") {
		lines = append(lines, fmt.Sprintln(pod.Namespace, pod.Name, pod.UID, pod.CreationTimestamp.UTC(), pod.Spec.NodeName,
			pod.Status.Phase, podstate.Ready(pod), podstate.Restarts(pod), podstate.Terminating(pod)))
	}
	for _, node := range testkit.List(on, kube.Nodes, "", "") {
		lines = append(lines, fmt.Sprintln(node.Name, node.UID, node.Status.Allocatable.Cpu(), machine.Ready(node)))
	}
	return lines
}

// keepsItsState starts a cluster as a dump, and returns it an hour later with what it printed.
func keepsItsState(t *testing.T, dump string, want []string) (*testkit.API, string) {
	t.Helper()
	process, api := testkit.Up(t, t.TempDir(), "--ephemeral", "--from-dump", dump)
	if want == nil {
		want = state(api)
	}
	api.Minictl("time", "skip", "1h")
	if got := state(api); !slices.Equal(got, want) {
		t.Fatalf("after an hour:\n%s\nand in the dump:\n%s", got, want)
	}
	return api, process.Printed()
}

// standsStill is keepsItsState without a complaint.
func standsStill(t *testing.T, dump string, want []string) (*testkit.API, string) {
	t.Helper()
	api, printed := keepsItsState(t, dump, want)
	if strings.Contains(printed, "level=") || strings.Contains(printed, "At the start") {
		t.Error("it has complained")
	}
	return api, printed
}

func fixture(t *testing.T) string {
	return filepath.Join(testkit.Root(t), "sim/internal/dump/testdata/cluster.yaml")
}

func TestAnUntidyDumpStandsStillAndThenComesAlive(t *testing.T) {
	t.Parallel()
	api, printed := standsStill(t, fixture(t), nil)
	for _, want := range []string{
		"10 Pods", "1 StatefulSet from the pods: shop/db", "1 ServiceAccount that pods refer to: shop/web", "2 NodeGroups from the nodes' labels",
		"1 Pod held without a node", "While the Service shop/web is down",
		"1 MutatingWebhookConfiguration that would call a server", "nothing here would replace: Postgres shop/pg",
	} {
		if !strings.Contains(printed, want) {
			t.Errorf("it does not say %q", want)
		}
	}
	wants := func(want string, args ...string) {
		t.Helper()
		if got := api.Minictl(append(args, "-n", "shop")...); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("%s gives\n%s\nwant %s", args, got, want)
		}
	}
	wants(`^ip-a node-a 3920m,ip-b node-b 3920m,ip-c node-c 3920m,$`, "get", "nodes", "-o", "jsonpath={range .items[*]}{.metadata.name} {.metadata.uid} {.status.allocatable.cpu},{end}")
	wants(`^web-1 ip-a 2021-03-01T08:00:00Z`, "get", "pod", "web-theirs-1", "-o", "jsonpath={.metadata.uid} {.spec.nodeName} {.metadata.creationTimestamp}")
	wants(`crashing +0/1 +CrashLoopBackOff +9 .*\ndb-0 +1/1 +Running.*\npg-1 +1/1`, "get", "pods")
	wants(`web-theirs-1 +300m +100Mi *\nweb-theirs-2 +300m +300Mi`, "top", "pods")

	api.Minictl("delete", "pod", "-n", "shop", "web-theirs-1", "db-0", "pg-1", "crashing")
	api.Minictl("node", "add", "--group", "general")
	api.Minictl("time", "skip", "1m")
	wants(`^db-0 +1/1 .* ip-b .*\nreport-x .*\nstranded .*\nwaiting +0/1 +Pending .*\n(web-theirs-\w+ +1/1 .*\n){2}$`, "get", "pods", "-o", "wide", "--no-headers")
	wants(`^1234 1234$`, "get", "pods", "-l", "app=web", "-o", "jsonpath={..runAsUser}")
	wants(`^3920m m5.xlarge eu-1a`, "get", "node", "general-1", "-o", `jsonpath={.status.allocatable.cpu} {.metadata.labels.node\.kubernetes\.io/instance-type} {.metadata.labels.topology\.kubernetes\.io/zone}`)
}

func TestADumpFillsOnlyANewFolderWhichThenRestarts(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	process, api := testkit.Up(t, dir, "--processes", "--from-dump", fixture(t))
	before := state(api)
	process.End(syscall.SIGTERM)
	for want, args := range map[string][]string{
		"already holds a cluster": {"--from-dump", fixture(t)},
		"can't go with --nodes":   {"--from-dump", fixture(t), "--nodes=3"},
		"is no dump of a cluster": {"--from-dump", filepath.Join(testkit.Root(t), "examples/dump/shop.yaml")},
	} {
		if out, code := miniplane(t, append([]string{"up", "--data-dir", dir}, args...)...); code != 1 || !strings.Contains(out, want) {
			t.Errorf("%s gives %d:\n%s", args, code, out)
		}
	}
	_, api = testkit.Up(t, dir)
	api.Minictl("time", "skip", "10m")
	if after := state(api); !slices.Equal(before, after) {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
}

func TestOnlineBoutiqueOnUpstreamStandsStill(t *testing.T) {
	t.Parallel()
	manifest := testkit.Manifest(t, "online-boutique.yaml")
	upstream := testkit.StartUpstream(t, nil, "controller-manager", "scheduler")
	upstream.RunPart("kubelet", "--register-nodes", "one,two,three")
	upstream.Kubectl("apply", "-f", manifest)
	upstream.Kubectl("wait", "--for=condition=Available", "deployments", "--all", "--timeout=5m")
	want := state(upstream)
	if len(want) < 12+3 {
		t.Fatal(want)
	}
	standsStill(t, saved(t, "all.yaml", upstream.Kubectl("get", "nodes,all", "-A", "-o", "yaml")), want)
	standsStill(t, saved(t, "pods.json", upstream.Kubectl("get", "nodes,pods", "-A", "-o", "json")), want)
	standsStill(t, dumpOf(t, upstream.Kubeconfig()), want)
}

func TestKubectlsClusterInfoDumpStandsStill(t *testing.T) {
	s := stage.New(t)
	s.ApplyRealWorld("web-statefulset.yaml")
	s.Apply(stage.App{Name: "a", Simulate: "log={"}.As("Deployment"))
	s.Skip(time.Minute)
	folder := t.TempDir()
	s.Kubectl("cluster-info", "dump", "-A", "-o", "yaml", "--output-directory", folder)
	standsStill(t, folder, state(s))
	standsStill(t, saved(t, "out.txt", s.Kubectl("cluster-info", "dump", "-A")), state(s))
}

func TestTakingADumpOnlyListsAndIsSentNoSecret(t *testing.T) {
	s := stage.New(t)
	s.Minictl("create", "secret", "generic", "key", "--from-literal=password=hunter2", "--save-config")
	s.Apply(stage.App{Name: "a"}.As("Deployment"))
	config := testkit.Must(clientcmd.BuildConfigFromFlags("", s.Kubeconfig()))(t)
	proxy := httputil.NewSingleHostReverseProxy(testkit.Must(url.Parse(config.Host))(t))
	proxy.Transport = testkit.Must(rest.TransportFor(config))(t)
	proxy.ModifyResponse = func(r *http.Response) error {
		body, err := io.ReadAll(r.Body)
		if r.Request.Method != http.MethodGet || bytes.Contains(body, []byte("hunter2")) || bytes.Contains(body, []byte("aHVudGVyMg")) {
			t.Errorf("%s %s was answered with %.200q", r.Request.Method, r.Request.URL, body)
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		return err
	}
	server := httptest.NewServer(proxy)
	defer server.Close()
	kubeconfig := saved(t, "config", "{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: '"+server.URL+"'}}]}")
	folder := dumpOf(t, kubeconfig)
	if pods := string(testkit.Must(os.ReadFile(filepath.Join(folder, "pods.json")))(t)); !strings.Contains(pods, s.Pods("a")[0].Name) {
		t.Error(pods)
	}
	if out, code := miniplane(t, "dump", "--kubeconfig", kubeconfig, folder); code != 1 || !strings.Contains(out, "is not empty") {
		t.Error(out)
	}
}

func TestThePageFromDumpToAnswerWorksAsWritten(t *testing.T) {
	s := stage.New(t)
	testkit.Check(t, os.Symlink(".", filepath.Join(filepath.Dir(s.Kubeconfig()), ".miniplane")))
	s.Follow("docs/your-cluster.md")
}
