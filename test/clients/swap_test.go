package clients

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// rollOut takes a Deployment with a Service through a change of image, and deletes it.
func rollOut(t *testing.T, api *testkit.API) {
	reaches := func(pods int, image string) {
		t.Helper()
		testkit.Eventually(t, func() error {
			all, addresses := testkit.List(api, kube.Pods, "default", ""), 0
			for _, slice := range testkit.List(api, kube.EndpointSlices, "default", "kubernetes.io/service-name=web") {
				addresses += len(slice.Endpoints)
			}
			for _, pod := range all {
				if pod.Spec.Containers[0].Image != image || pod.Status.Phase != corev1.PodRunning {
					return fmt.Errorf("%s is %s with %s", pod.Name, pod.Status.Phase, pod.Spec.Containers[0].Image)
				}
			}
			if len(all) != pods || addresses != pods {
				return fmt.Errorf("%d pods and %d endpoints, want %d", len(all), addresses, pods)
			}
			return nil
		})
	}
	testkit.Must(api.TryKubectl(web, "apply", "-f", "-"))(t)
	api.Kubectl("expose", "deployment/web", "--port=80")
	reaches(2, "nginx:1")
	api.Kubectl("set", "image", "deployment/web", "c=nginx:2")
	contains(t, api.Kubectl("rollout", "status", "deployment/web", "--timeout=2m"), "successfully rolled out")
	reaches(2, "nginx:2")
	testkit.Delete(api, kube.Deployments, "default", "web", metav1.DeleteOptions{})
	reaches(0, "")
}

func TestUpstreamsSchedulerAndControllersWorkThroughOurAPIServerAndKubelet(t *testing.T) {
	t.Parallel()
	c := testkit.StartLive(t, cluster.Options{Controllers: "-*,kubelet"})
	for _, name := range []string{"kube-scheduler", "kube-controller-manager"} {
		part := c.Command(testkit.UpstreamProgram(t, name), "--kubeconfig="+c.Kubeconfig(), "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=1000")
		testkit.Check(t, part.Start())
		t.Cleanup(func() { _ = part.Wait() }) // the test's context has killed it by then
	}
	rollOut(t, c.API)
}

func TestOurSchedulerControllersAndKubeletWorkThroughUpstreamsAPIServer(t *testing.T) {
	t.Parallel()
	upstream := testkit.StartUpstream(t, nil)
	testkit.Create(upstream, kube.Nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker"}})
	upstream.RunPart("kubelet", "--data-dir", t.TempDir())
	upstream.RunPart("controllers")
	upstream.RunPart("scheduler")
	rollOut(t, upstream)
}
