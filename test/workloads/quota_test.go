package workloads

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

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
