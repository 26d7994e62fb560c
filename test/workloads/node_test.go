package workloads

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func taintsOf(s stage.Stage, node string) []string {
	return slices.Sorted(slices.Values(stage.Each(stage.Get(s, kube.Nodes, node).Spec.Taints, func(t corev1.Taint) string {
		return strings.TrimPrefix(t.Key, "node.kubernetes.io/") + ":" + string(t.Effect)
	})))
}

func beingEmptied(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectNoExecute })
}

func TestConditionsBecomeTaints(t *testing.T) {
	s := stage.New(t)
	for fault, want := range map[miniplanev1.NodeFault]string{
		miniplanev1.FaultNotReady:           "[not-ready:NoExecute not-ready:NoSchedule]",
		miniplanev1.FaultDown:               "[unreachable:NoExecute unreachable:NoSchedule]",
		miniplanev1.FaultMemoryPressure:     "[memory-pressure:NoSchedule]",
		miniplanev1.FaultDiskPressure:       "[disk-pressure:NoSchedule]",
		miniplanev1.FaultPIDPressure:        "[pid-pressure:NoSchedule]",
		miniplanev1.FaultNetworkUnavailable: "[network-unavailable:NoSchedule]",
	} {
		s.Fail(fault, "node-1")
		s.Skip(time.Minute)
		s.Want(string(fault), taintsOf(s, "node-1"), want)
		s.Fail("", "node-1")
		s.Want("after "+string(fault), taintsOf(s, "node-1"), "[]")
	}
	s.Cordon("node-1", true)
	s.Want("cordoned", taintsOf(s, "node-1"), "[unschedulable:NoSchedule]")
}

func TestSilentNodeLosesItsPodsOnSchedule(t *testing.T) {
	s := stage.New(t)
	web := stage.App{Name: "web"}
	s.Apply(web.As("Deployment") + web.Service("ports: [{port: 80}]") + stage.App{Name: "agent"}.As("DaemonSet") + web.Budget("minAvailable: 1"))
	pod := s.Pods("web")[0]
	node := pod.Spec.NodeName
	s.Fail(miniplanev1.FaultPartition, node)
	s.Skip(50 * time.Second)
	s.Want("taints within the grace period", taintsOf(s, node), "[]")

	s.Skip(5 * time.Second)
	s.Want("taints", taintsOf(s, node), "[unreachable:NoExecute unreachable:NoSchedule]")
	s.Want("unknown conditions", stage.Count(stage.Get(s, kube.Nodes, node).Status.Conditions, func(c corev1.NodeCondition) bool { return c.Reason == "NodeStatusUnknown" }), "4")
	s.Want("the pod", []any{s.Pod(pod.Name).Status.Phase, s.Pod(pod.Name).Status.ContainerStatuses[0].Ready, addresses(s)}, "[Running true [[] ["+pod.Name+"]]]")
	s.WantEvent(node, "NodeNotReady")
	s.WantEvent(pod.Name, "NodeNotReady: Node is not ready")

	s.Skip(299 * time.Second)
	s.Want("pods while it tolerates", len(s.Pods("web")), "1")
	s.Skip(time.Second)
	s.Want("replaced, whatever the budget", stage.Count(s.Pods("web"), stage.Ready), "1")
	s.Skip(10 * time.Minute)
	s.Want("why it goes", disruption(s.Pod(pod.Name)), "DeletionByTaintManager")
	s.WantEvent(pod.Name, "TaintManagerEviction: Marking for deletion")
	s.Want("daemons that are terminating", stage.Count(s.Pods("agent"), stage.Terminating), "0")

	s.Fail("", node)
	s.Want("after its return", []any{taintsOf(s, node), stage.Exists(s, kube.Pods, pod.Name), stage.Count(s.Pods("agent"), stage.Ready)}, "[[] false 3]")
}

func TestNodeThatReturnsInTimeKeepsItsPods(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "web", PodSpec: "nodeName: node-1"}.Pod("a"))
	s.Fail(miniplanev1.FaultPartition, "node-1")
	s.Skip(5 * time.Minute)
	s.Fail("", "node-1")
	s.Skip(5 * time.Minute)
	s.Want("ready, and restarts", []any{stage.Ready(s.Pod("a")), s.Pod("a").Status.ContainerStatuses[0].RestartCount}, "[true 0]")
	s.WantEvent("a", "Cancelling deletion")
}

func TestNoExecuteTaintEvictsByToleration(t *testing.T) {
	s := stage.New(t)
	for name, tolerations := range map[string]string{
		"none":    "{key: other, operator: Exists}",
		"minute":  "{key: a, operator: Exists, effect: NoExecute, tolerationSeconds: 600}, {key: b, operator: Exists, effect: NoExecute, tolerationSeconds: 60}",
		"forever": "{operator: Exists}",
	} {
		s.Apply(stage.App{Name: "web", PodSpec: "nodeName: node-1, tolerations: [" + tolerations + "]"}.Pod(name))
	}
	s.Taint("node-1", "a", corev1.TaintEffectNoExecute)
	s.Taint("node-1", "b", corev1.TaintEffectNoExecute)
	s.Skip(59 * time.Second)
	s.Want("pods", stage.Names(s.Pods("web")), "[forever minute]")
	s.Skip(time.Second)
	s.Want("pods", stage.Names(s.Pods("web")), "[forever]")
}

func TestNodeThatNeverReportsIsGivenUpAfterAMinute(t *testing.T) {
	s := stage.New(t)
	testkit.Create(s, kube.Nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "ghost", Labels: map[string]string{miniplanev1.LabelHost: "nobody"}}})
	s.Skip(time.Minute)
	s.Want("conditions", len(stage.Get(s, kube.Nodes, "ghost").Status.Conditions), "0")
	s.Skip(5 * time.Second)
	s.Want("reason", stage.Get(s, kube.Nodes, "ghost").Status.Conditions[0].Reason, "NodeStatusNeverUpdated")
}

func TestEvictionSlowsWhenManyNodesFail(t *testing.T) {
	for name, tc := range map[string]struct {
		size, failing int
		want          string // nodes being emptied after 5, 15 and 105 seconds
	}{
		"a few in a zone":       {8, 4, "[1 2 4]"},
		"most of a small zone":  {8, 5, "[0 0 0]"},
		"most of a large zone":  {51, 30, "[1 1 2]"},
		"all of a zone of many": {4, 4, "[1 2 4]"},
	} {
		t.Run(name, func(t *testing.T) {
			s := stage.With(t, cluster.Options{Nodes: 1})
			var names []string
			for i := range tc.size {
				names = append(names, fmt.Sprint("zoned-", i))
				testkit.Create(s, kube.Nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: names[i], Labels: map[string]string{corev1.LabelTopologyZone: "shaky"}}})
			}
			s.Settle()
			s.Fail(miniplanev1.FaultNotReady, names[:tc.failing]...)
			s.Want("nodes being emptied", stage.Each([]time.Duration{5, 10, 90}, func(seconds time.Duration) int {
				s.Skip(seconds * time.Second)
				return stage.Count(stage.All(s, kube.Nodes), beingEmptied)
			}), tc.want)
		})
	}
}

func TestNothingIsEvictedWhenEveryNodeIsDown(t *testing.T) {
	s := stage.With(t, cluster.Options{Nodes: 2})
	stage.Change(s, kube.Nodes, "control-1", func(node *corev1.Node) { node.Labels["node.kubernetes.io/exclude-disruption"] = "" })
	s.Apply(stage.App{Name: "web", PodSpec: "nodeName: node-1"}.Pod("a"))
	s.Fail(miniplanev1.FaultPartition, "node-1")
	s.Skip(time.Minute)
	s.Want("being emptied", stage.Count(stage.All(s, kube.Nodes), beingEmptied), "1")
	s.Fail(miniplanev1.FaultPartition, "node-2")
	s.Skip(10 * time.Minute)
	s.Want("being emptied, and the pod is going", []any{stage.Count(stage.All(s, kube.Nodes), beingEmptied), stage.Terminating(s.Pod("a"))}, "[0 false]")
}
