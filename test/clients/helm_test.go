package clients

import (
	"path/filepath"
	"testing"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestHelmTakesAChartThroughItsLife(t *testing.T) {
	t.Parallel()
	c := testkit.StartLive(t, cluster.Options{}) // helm waits by the wall, and its test pod runs for a second
	helm := func(args ...string) string {
		t.Helper()
		output, err := c.Command(testkit.UpstreamProgram(t, "helm"), append(args, "--namespace=shop")...).CombinedOutput()
		if err != nil {
			t.Fatalf("helm %v: %v\n%s", args, err, output)
		}
		return string(output)
	}
	runs := func(replicas int32, image string) {
		t.Helper()
		d := testkit.Get(c, kube.Deployments, "shop", "web")
		if got := d.Spec.Template.Spec.Containers[0].Image; got != image || d.Status.AvailableReplicas != replicas {
			t.Errorf("%d of %s are available, want %d of %s", d.Status.AvailableReplicas, got, replicas, image)
		}
	}
	chart := filepath.Join(t.TempDir(), "web")
	helm("create", chart)
	helm("install", "web", chart, "--create-namespace", "--wait", "--set=image.tag=one")
	runs(1, "nginx:one")
	helm("upgrade", "web", chart, "--wait", "--set=image.tag=two,replicaCount=3")
	runs(3, "nginx:two")
	contains(t, helm("test", "web"), "Succeeded")
	helm("rollback", "web", "1", "--wait")
	runs(1, "nginx:one")
	helm("uninstall", "web", "--wait")
	c.Settle()
	if left := len(testkit.List(c, kube.Pods, "shop", "pod-template-hash")) + len(testkit.List(c, kube.Services, "shop", "")); left > 0 {
		t.Errorf("%d pods and Services are left", left)
	}
}
