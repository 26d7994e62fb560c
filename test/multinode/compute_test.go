package multinode

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/clusterdns"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/fleet"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func contains(t testing.TB, text, words string) {
	t.Helper()
	if !strings.Contains(text, words) {
		t.Fatalf("want %q in:\n%s", words, text)
	}
}

func apply(api *testkit.API, manifest string) {
	api.T.Helper()
	testkit.Must(api.TryMinictl(manifest, "apply", "-f", "-"))(api.T)
}

// await waits until a value prints as expected.
func await[T any](t testing.TB, what string, get func() T, want string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if got := fmt.Sprint(get()); got != want {
			return fmt.Errorf("%s: got %s, want %s", what, got, want)
		}
		return nil
	})
}

// awaitPods waits until an app has exactly so many pods, all ready and of one image.
func awaitPods(api *testkit.API, app string, count int, image string) {
	api.T.Helper()
	await(api.T, "pods of "+app, func() any {
		pods, err := kube.For(api.Client, kube.Pods).List(api.T.Context(), "default", metav1.ListOptions{LabelSelector: "app=" + app})
		if err != nil {
			return err
		}
		return stage.Each(pods, func(pod *corev1.Pod) string { return fmt.Sprint(stage.Image(pod), " ", stage.Ready(pod)) })
	}, fmt.Sprint(slices.Repeat([]string{image + " true"}, count)))
}

func nodeNames(api *testkit.API) []string { return stage.Names(testkit.List(api, kube.Nodes, "", "")) }

// refused checks that a join fails with the given words, and leaves no node in its folder.
func refused(t *testing.T, invitation []string, name, words string, flags ...string) {
	t.Helper()
	n := fleet.Join(t, invitation, name, t.TempDir(), flags...)
	if n.Exit() == 0 {
		t.Fatalf("%s has joined", name)
	}
	contains(t, n.Printed(), words)
	for _, file := range []string{"node.json", "etcd", "kubelet.kubeconfig", "kubeconfig"} {
		if _, err := os.Stat(filepath.Join(n.Dir, file)); err == nil {
			t.Errorf("the failed join of %s has left %s", name, file)
		}
	}
}

// keeper is a StatefulSet with a volume at /data, on one node.
func keeper(name, node string) string {
	return stage.App{
		Name: name, PodSpec: "nodeSelector: {kubernetes.io/hostname: " + node + "}", Container: "volumeMounts: [{name: data, mountPath: /data}]",
		Spec: "volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]",
	}.As("StatefulSet")
}

func awaitFile(api *testkit.API, pod, want string) {
	api.T.Helper()
	await(api.T, "the file of "+pod, func() string {
		printed, _ := api.TryMinictl("", "exec", pod, "--", "cat", "/data/file") // an error is printed too
		return strings.TrimSpace(printed)
	}, want)
}

func writeFile(api *testkit.API, pod string) {
	api.T.Helper()
	awaitPods(api, strings.TrimSuffix(pod, "-0"), 1, "a")
	api.Minictl("exec", pod, "--", "sh", "-c", "hostname > /data/file")
}

func TestComputeNodeJoinsRestartsAndLeaves(t *testing.T) {
	t.Parallel()
	first := fleet.Up(t, t.TempDir(), "--nodes=1")
	worker := fleet.Join(t, first.Invitation(), "worker", t.TempDir()).Await()
	apply(first.API, keeper("near", "node-1")+keeper("far", "worker")+stage.Object("v1", "Secret", "unused", ""))
	writeFile(first.API, "far-0")
	awaitPods(first.API, "near", 1, "a")

	createsAsThePod(first.API, "worker")

	own := testkit.Connect(t, filepath.Join(worker.Dir, "kubelet.kubeconfig"))
	for _, trespass := range []string{"delete pod near-0", "delete node node-1", "label node node-1 a=b", "get secret unused", "create configmap mine", "token create"} {
		printed, _ := own.TryMinictl("", strings.Fields(trespass)...)
		contains(t, trespass+": "+strings.ToLower(printed), "forbidden")
	}

	uid := testkit.Get(first.API, kube.Pods, "default", "far-0").UID
	worker.Kill()
	worker.Start()
	worker.Await()
	awaitFile(first.API, "far-0", "far-0")
	contains(t, string(testkit.Get(first.API, kube.Pods, "default", "far-0").UID), string(uid))

	printed, _ := worker.Leave()
	contains(t, printed, "worker has left")
	worker.Exit()
	contains(t, fmt.Sprint(nodeNames(first.API)), "[control-1 node-1]")
	_, err := kube.For(own.Client, kube.Nodes).List(t.Context(), "", metav1.ListOptions{})
	contains(t, fmt.Sprint(err), "has been removed")
}

func TestBadJoinsAreRefusedAndLeaveNothing(t *testing.T) {
	t.Parallel()
	first, other := fleet.Up(t, t.TempDir(), "--nodes=1"), fleet.Up(t, t.TempDir(), "--nodes=0")
	compute, control := first.Invitation(), first.Invitation("--control-plane")
	refused(t, compute, "upstart", "may not make a control node", "--control-plane")
	refused(t, first.Invitation("--ttl=1ns"), "late", "expired")
	refused(t, compute, "lost", "another cluster", "--server", other.API.Config.Host)
	refused(t, compute, "node-1", "the name is taken")
	refused(t, compute, "No_Name", "no name for a node")
	refused(t, compute, "garbled", "token", "--token", "nonsense")
	taken := testkit.Get(other.API, kube.ConfigMaps, "kube-system", clusterdns.ConfigMap).Data[clusterdns.AddressKey]
	refused(t, control, "unlucky", "--listen", "--listen", taken)
	refused(t, control, "hasty", "--horizontal", "--horizontal-pod-autoscaler-sync-period=0")
	// This one fails only after its member has been added.
	refused(t, control, "deaf", "kubelet cannot listen", "--kubelet-listen", taken)
	contains(t, fmt.Sprint(nodeNames(first.API), len(testkit.Must(first.Members())(t))), "[control-1 node-1] 1")
	apply(first.API, stage.App{Name: "web"}.As("Deployment"))
	awaitPods(first.API, "web", 1, "a")
}
