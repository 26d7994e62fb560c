package workloads

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
)

func TestQuotaStatusFollowsWhatIsUsed(t *testing.T) {
	s := stage.New(t)
	used := func() string {
		list := stage.Get(s, kube.ResourceQuotas, "q").Status.Used
		return fmt.Sprint(list.Pods(), list.Cpu(), list.Name(corev1.ResourceSecrets, resource.DecimalSI))
	}
	s.Apply(stage.Object("v1", "ResourceQuota", "q", "spec: {hard: {pods: 9, cpu: 9, secrets: 9}}"))
	app := stage.App{Name: "web", PodSpec: "restartPolicy: Never", Container: "resources: {requests: {cpu: 1}}"}
	s.Apply(app.Pod("a") + app.Pod("b"))
	s.Want("with two pods", used(), "2 2 0")
	s.Apply(stage.Object("v1", "Secret", "s", ""))
	s.Want("with a Secret", used(), "2 2 1")
	stage.Change(s, kube.Pods, "a", func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse("3")
	}, "resize")
	s.Want("after a resize", used(), "2 4 1")
	s.ForceDelete("b")
	s.Want("after a deletion", used(), "1 3 1")
	s.Skip(time.Second)
	s.Want("once the pod has ended", used(), "0 0 1")
	stage.Remove(s, kube.Secrets, "s")
	s.Want("without the Secret", used(), "0 0 0")
}

func TestAPodStuckTerminatingGivesUpItsQuota(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.Object("v1", "ResourceQuota", "q", "spec: {hard: {pods: 1, count/pods: 9}}"))
	s.Apply(stage.App{Name: "web"}.As("Deployment"))
	stuck := s.Pods("web")[0]
	s.Fail(miniplanev1.FaultPartition, stuck.Spec.NodeName)
	s.Cordon(stuck.Spec.NodeName, true)
	stage.Remove(s, kube.Pods, stuck.Name)
	s.Skip(59 * time.Second)
	s.Want("pods within the grace period after its deadline", len(s.Pods("web")), "1")
	s.Skip(time.Second)
	s.Want("ready pods after it", stage.Count(s.Pods("web"), stage.Ready), "1")
	used := stage.Get(s, kube.ResourceQuotas, "q").Status.Used
	s.Want("used", fmt.Sprint(used.Pods(), used.Name("count/pods", "")), "1 2")
	s.ForceDelete(stuck.Name)
	s.WantRefusal(stage.App{Name: "more"}.Pod("more"), "used: pods=1")
}

func TestQuotaCountsTheDevicesThatClaimsCouldGet(t *testing.T) {
	s := stage.New(t)
	const gpus = "gpu.deviceclass.resource.k8s.io/devices"
	claim := func(name, request string) string {
		return stage.Object("resource.k8s.io/v1", "ResourceClaim", name, "spec: {devices: {requests: [{name: r, "+request+"}]}}")
	}
	s.Apply(stage.Object("v1", "ResourceQuota", "q", "spec: {hard: {"+gpus+": 4}}"))
	s.Apply(claim("a", "firstAvailable: [{name: one, deviceClassName: gpu}, {name: three, deviceClassName: gpu, count: 3}]"))
	used := stage.Get(s, kube.ResourceQuotas, "q").Status.Used
	s.Want("used", used.Name(gpus, ""), "3")
	s.WantRefusal(claim("b", "exactly: {deviceClassName: gpu, allocationMode: All}"), "requested: "+gpus+"=32")
	s.Apply(claim("c", "exactly: {deviceClassName: gpu}"))
}
