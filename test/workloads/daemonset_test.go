package workloads

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// daemons tells each pod of the app by node and image, such as "[node-1=a]".
func daemons(s stage.Stage) []string {
	return slices.Sorted(slices.Values(stage.Each(s.Pods("agent"), func(pod *corev1.Pod) string { return pod.Spec.NodeName + "=" + stage.Image(pod) })))
}

// daemonStatus tells the desired, current, updated, ready, available, unavailable and misscheduled numbers.
func daemonStatus(s stage.Stage) []int32 {
	n := stage.Get(s, kube.DaemonSets, "agent").Status
	return []int32{n.DesiredNumberScheduled, n.CurrentNumberScheduled, n.UpdatedNumberScheduled, n.NumberReady, n.NumberAvailable, n.NumberUnavailable, n.NumberMisscheduled}
}

func TestDaemonSetFollowsTheNodes(t *testing.T) {
	s := stage.New(t)
	s.Cordon("node-3", true)
	s.Apply(stage.App{Name: "agent", PodSpec: "nodeSelector: {kubernetes.io/os: linux}"}.As("DaemonSet"))
	s.Want("pods", daemons(s), "[node-1=a node-2=a node-3=a]")
	pod := s.Pods("agent")[0]
	s.Want("its pin", pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values, "["+pod.Spec.NodeName+"]")
	s.Want("tolerations", stage.Each(pod.Spec.Tolerations, func(t corev1.Toleration) string { return strings.TrimPrefix(t.Key, "node.kubernetes.io/") }),
		"[not-ready unreachable disk-pressure memory-pressure pid-pressure unschedulable]")

	s.Taint("node-1", "soft", corev1.TaintEffectNoSchedule)
	s.Taint("node-2", "hard", corev1.TaintEffectNoExecute)
	s.Want("under taints", daemons(s), "[node-1=a node-3=a]")
	s.Want("status", daemonStatus(s), "[1 1 1 1 1 0 1]")
	stage.Change(s, kube.Nodes, "node-3", func(node *corev1.Node) { node.Labels["kubernetes.io/os"] = "windows" })
	s.Apply(stage.Object("v1", "Node", "extra", ""))
	s.Want("after a relabelling and a new node", daemons(s), "[extra=a node-1=a]")

	s.Skip(time.Second)
	s.Apply(stage.App{Name: "agent", Image: "twin", PodSpec: "nodeName: extra"}.Pod("twin"))
	s.Want("after a duplicate", daemons(s), "[extra=a node-1=a]")
}

func TestDaemonSetReplacesFailedPodsEverMoreSlowly(t *testing.T) {
	s := stage.With(t, cluster.Options{Nodes: 1})
	pods := s.RecordPods()
	s.Apply(stage.App{Name: "agent", PodSpec: "nodeName: node-1", Container: "resources: {requests: {cpu: 100}}"}.As("DaemonSet"))
	s.Skip(time.Minute)
	// One at first, and then at 0, 1, 3, 7, 15 and 31 seconds.
	s.Want("pods made", strings.Count(stage.Lives(pods.Take()), "+"), "7")
	s.WantEvent("agent", "FailedDaemonPod")
}

func TestDaemonSetUpdateStrategies(t *testing.T) {
	for strategy, want := range map[string]struct{ stalled, fixed string }{
		"{}":                                     {"[a a b]", "[c c c]"},
		"{rollingUpdate: {maxUnavailable: 50%}}": {"[a b b]", "[c c c]"},
		"{rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}": {"[a a a b]", "[c c c]"},
		"{type: OnDelete}": {"[a a a]", "[a a a]"},
	} {
		t.Run(strategy, func(t *testing.T) {
			s := stage.New(t)
			apply := func(image, simulate string) []string {
				s.Apply(stage.App{Name: "agent", Image: image, Simulate: simulate, Spec: "revisionHistoryLimit: 1, updateStrategy: " + strategy}.As("DaemonSet"))
				return slices.Sorted(slices.Values(stage.Each(s.Pods("agent"), stage.Image)))
			}
			apply("a", "")
			s.Want("with pods that never get ready", apply("b", "ready=false"), want.stalled)
			s.Want("with good ones again", apply("c", ""), want.fixed)
			stage.Remove(s, kube.Pods, s.Pods("agent")[0].Name)
			s.Want("a replacement is new", slices.Contains(stage.Each(s.Pods("agent"), stage.Image), "c"), "true")
			for _, pod := range s.Pods("agent") {
				s.Want("its revision is kept", stage.Exists(s, kube.ControllerRevisions, "agent-"+pod.Labels["controller-revision-hash"]), "true")
			}
		})
	}
}

func TestFlannelGetsReadyOnEveryNode(t *testing.T) {
	s := stage.New(t)
	s.ApplyRealWorld("flannel.yaml")
	s.Skip(time.Minute)
	s.Want("ready", testkit.Get(s, kube.DaemonSets, "kube-flannel", "kube-flannel-ds").Status.NumberReady, "4")
}
