package multinode

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/fleet"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestAComputeNodeDoesItsJobWithoutSeeingOthersPods(t *testing.T) {
	t.Parallel()
	first := fleet.Up(t, t.TempDir(), "--nodes=1")
	worker, api := fleet.Join(t, first.Invitation(), "worker", t.TempDir()).Await(), first.API
	printed := func(args ...string) func() string {
		return func() string {
			text, _ := api.TryMinictl("", args...) // an error is printed too
			return strings.Join(strings.Fields(text), " ")
		}
	}
	near := stage.App{Name: "web", Simulate: "cpu=0", PodSpec: "nodeName: node-1"}
	far := stage.App{
		Name: "web", Simulate: "cpu=0 fixed-ip=true stop-after=0s", Spec: "serviceName: web", PodSpec: "nodeName: worker",
		Container: "envFrom: [{secretRef: {name: key}}]",
	}
	// The Load and the Secret are there before the node has a reason to see them.
	apply(api, near.Pod("near")+near.Service("clusterIP: None")+near.Load("{at: 0s, cpu: 600m}")+stage.Object("v1", "Secret", "key", "stringData: {KEY: one}"))
	apply(api, far.As("StatefulSet"))
	awaitPods(api, "web", 2, "a")
	await(t, "its share of the Load", printed("top", "pod", "web-0", "--no-headers"), "web-0 300m 8Mi")
	await(t, "its Secret", printed("exec", "web-0", "--", "sh", "-c", "echo $KEY"), "one")
	address := testkit.Get(api, kube.Pods, "default", "near").Status.PodIP
	await(t, "the other's address", func() bool { return strings.Contains(printed("exec", "web-0", "--", "nslookup", "web")(), address) }, "true")
	contains(t, printed("exec", "web-0", "--", "cat", "/var/run/secrets/kubernetes.io/serviceaccount/token")(), "eyJ")

	// The Secret changes while the node has no pod that uses it.
	fixed := testkit.Get(api, kube.Pods, "default", "web-0").Status.PodIP
	testkit.Edit(api, kube.StatefulSets, "default", "web", func(set *appsv1.StatefulSet) { set.Spec.Template.Spec.NodeName = "node-1" })
	awaitNode := func(name string) {
		await(t, "the pod", func() string {
			pod, err := kube.For(api.Client, kube.Pods).Get(t.Context(), kube.Key{Namespace: metav1.NamespaceDefault, Name: "web-0"})
			if err != nil {
				return err.Error()
			}
			return fmt.Sprintln(pod.Spec.NodeName, pod.Status.PodIP, stage.Ready(pod))
		}, fmt.Sprintln(name, fixed, true))
	}
	awaitNode("node-1")
	testkit.Edit(api, kube.Secrets, "default", "key", func(secret *corev1.Secret) { secret.Data["KEY"] = []byte("two") })
	testkit.Edit(api, kube.StatefulSets, "default", "web", func(set *appsv1.StatefulSet) { set.Spec.Template.Spec.NodeName = "worker" })
	awaitNode("worker")
	contains(t, printed("exec", "web-0", "--", "sh", "-c", "echo $KEY")(), "two")

	// A pod that names the node waits there until another has had their claim allocated.
	const resources, claim = "resource.k8s.io/v1", "resourceClaims: [{name: gpu, resourceClaimName: gpu}]"
	apply(api, stage.Object(resources, "DeviceClass", "gpu", "spec: {}")+
		stage.Object(resources, "ResourceSlice", "gpu", "spec: {driver: a.io, nodeName: worker, pool: {name: a, resourceSliceCount: 1}, devices: [{name: a}]}")+
		stage.Object(resources, "ResourceClaim", "gpu", "spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu}}]}}")+
		stage.App{Name: "gpu", PodSpec: "nodeName: worker, " + claim}.Pod("named"))
	await(t, "its refusal", func() bool {
		return strings.Contains(printed("events", "--for=pod/named")(), "is not allowed to use ResourceClaim")
	}, "true")
	apply(api, stage.App{Name: "gpu", PodSpec: claim}.Pod("scheduled"))
	awaitPods(api, "gpu", 2, "a")

	apply(api, keeper("far", "worker"))
	writeFile(api, "far-0")
	files := func() int {
		return len(testkit.Must(filepath.Glob(filepath.Join(worker.Dir, "volumes/volumes/*/file")))(t))
	}
	await(t, "the volume's files", files, "1")
	api.Minictl("delete", "persistentvolumes", "--all", "--wait=false")
	api.Minictl("delete", "statefulset/far", "pvc/data-far-0", "--wait=false")
	await(t, "volumes", func() int { return len(testkit.List(api, kube.PersistentVolumes, "", "")) }, "0")
	await(t, "the volume's files", files, "0")
	if log := worker.Printed(); strings.Contains(log, "forbidden") {
		t.Errorf("the node was refused something:\n%s", log)
	}
}

func TestAPartWithAnAdministratorsKubeconfigIsKnownForOne(t *testing.T) {
	t.Parallel()
	first := fleet.Up(t, t.TempDir(), "--nodes=0", "--controllers=-*")
	testkit.Spawn(t, "scheduler", "--kubeconfig", first.API.Kubeconfig()).Await(" is r")
	printed, _ := first.API.TryMinictl("", "time", "skip", "1s")
	contains(t, printed, "single process")
}
