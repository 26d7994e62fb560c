package stateful

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

var scratcher = stage.App{
	Name: "user", Container: "volumeMounts: [{name: scratch, mountPath: /scratch}]",
	PodSpec: "volumes: [{name: scratch, ephemeral: {volumeClaimTemplate: {spec: {" + claimSpec + "}}}}]",
}

func TestEphemeralVolumeTakesNoClaimButItsPods(t *testing.T) {
	const refusal = "PVC default/a-scratch was not created for pod default/a (pod is not owner)"
	for name, c := range map[string]struct{ placement, event string }{
		"scheduler": {"", "FailedScheduling: 0/4 nodes are available: " + refusal},
		"kubelet":   {"nodeName: node-1, ", "FailedMount: Unable to attach or mount volumes: " + refusal},
	} {
		t.Run(name, func(t *testing.T) {
			s := stage.New(t)
			s.Apply(claim("a-scratch", "") + user("owner", "a-scratch"))
			s.Run("owner", "echo private > /data/file")
			stage.Remove(s, kube.Pods, "owner")
			s.Apply(class("prompt", "") + strings.NewReplacer("volumes:", c.placement+"volumes:", claimSpec, claimSpec+", storageClassName: prompt").Replace(scratcher.Pod("a")))
			s.Skip(time.Minute)
			s.Want("phase", s.Pod("a").Status.Phase, "Pending")
			s.WantEvent("a", c.event)
			s.WantEvent("a", "FailedBinding: ephemeral volume scratch: "+refusal)

			stage.Remove(s, kube.PersistentVolumeClaims, "a-scratch")
			s.Want("ready, and its files", []any{stage.Ready(s.Pod("a")), s.Run("a", "ls /scratch")}, "[true ]")
		})
	}
}

func TestReplacedPodsEachGetAnEphemeralVolumeOfTheirOwn(t *testing.T) {
	s, app := stage.New(t), scratcher
	app.Spec = "replicas: 40, podManagementPolicy: Parallel"
	s.Apply(app.As("StatefulSet"))
	for range 4 {
		for _, pod := range s.Pods("user") {
			testkit.Delete(s, kube.Pods, pod.Namespace, pod.Name, metav1.DeleteOptions{})
		}
		s.Skip(time.Minute)
		s.Want("pods that run on their own claim", stage.Count(s.Pods("user"), func(pod *corev1.Pod) bool {
			name := pod.Name + "-scratch"
			return stage.Ready(pod) && stage.Exists(s, kube.PersistentVolumeClaims, name) && metav1.IsControlledBy(stage.Get(s, kube.PersistentVolumeClaims, name), pod)
		}), "40")
	}
}
