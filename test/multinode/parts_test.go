package multinode

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// Each part is killed early, midway and late in each flow.
func TestKillingAPartAtAnyStepLeavesNoStrayPod(t *testing.T) {
	t.Parallel()
	dir, parts := t.TempDir(), map[string]*testkit.Process{}
	start := func(part string) {
		args := []string{part, "--kubeconfig", filepath.Join(dir, part+".kubeconfig")}
		switch part {
		case "apiserver":
			args = []string{part, "--data-dir", dir, "--listen=127.0.0.1:0"}
		case "controllers":
			args = append(args, "--dns-listen=127.0.0.1:0")
		}
		parts[part] = testkit.Spawn(t, args...)
		parts[part].Await(" is r") // "ready" or "running"
	}
	names := []string{"apiserver", "scheduler", "controllers", "kubelet"}
	for _, part := range names {
		start(part)
	}
	api := testkit.Connect(t, filepath.Join(dir, "kubeconfig"))
	deployments := kube.For(api.Client, kube.Deployments)

	// killAt makes a change, and restarts a part once that has led to so many writes to pods.
	killAt := func(part string, writes int, change func()) {
		from := metav1.ListOptions{ResourceVersion: testkit.Edit(api, kube.Namespaces, "", "default", func(n *corev1.Namespace) { n.Labels["step"] = fmt.Sprint(time.Now().UnixNano()) }).ResourceVersion}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var watching sync.WaitGroup
		watching.Go(func() {
			_ = kube.For(api.Client, kube.Pods).Watch(ctx, "default", from, func(eventType watch.EventType, _ *corev1.Pod) { // it ends by being cancelled
				if eventType != watch.Bookmark {
					writes--
					if writes == 0 {
						cancel()
					}
				}
			})
		})
		change()
		watching.Wait()
		parts[part].End(syscall.SIGKILL)
		start(part)
	}
	// A pod is written three times as it starts, and at least twice as it stops.
	for step := 1; step <= 3; step++ {
		for _, part := range names {
			name := fmt.Sprint(part, "-", step)
			var d appsv1.Deployment
			testkit.Check(t, yaml.Unmarshal([]byte(stage.InNamespace("default", stage.App{Name: name, Spec: "replicas: 2", Simulate: "log=hello"}.As("Deployment"))), &d))
			killAt(part, 2*step-1, func() { testkit.Create(api, kube.Deployments, &d) })
			awaitPods(api, name, 2, "a")
			pod := testkit.List(api, kube.Pods, "default", "app="+name)[0]
			await(t, "its log", func() bool {
				log, _ := api.Client.Bytes(t.Context(), kube.Request{Path: kube.Pods.Path(kube.KeyOf(pod), "log")}) // the kubelet may be on its way back
				return bytes.Contains(log, []byte("hello"))
			}, "true")

			killAt(part, 3*step-1, func() {
				testkit.Edit(api, kube.Deployments, "default", name, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = "b" })
			})
			awaitPods(api, name, 2, "b")
			killAt(part, step, func() { testkit.Check(t, deployments.Delete(t.Context(), kube.KeyOf(&d), metav1.DeleteOptions{})) })
			await(t, "pods and sets left", func() int {
				return len(testkit.List(api, kube.Pods, "default", "")) + len(testkit.List(api, kube.ReplicaSets, "default", ""))
			}, "0")
		}
	}
}
