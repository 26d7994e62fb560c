package nodes

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
)

func TestANodeThatLacksMemoryEvictsInTheKubeletsOrder(t *testing.T) {
	s := stage.With(t, cluster.Options{Nodes: 1})
	s.Apply(stage.Object("scheduling.k8s.io/v1", "PriorityClass", "high", "value: 10"))
	for _, p := range []struct{ name, request, class string }{
		{"within", "8Gi", ""}, {"important", "1Gi", "high"}, {"over", "6Gi", ""}, {"far-over", "1Gi", ""}, {"critical", "1Gi", "system-node-critical"},
	} {
		s.Apply(stage.App{Name: "a", Simulate: "memory=6500Mi", Container: "resources: {requests: {memory: " + p.request + "}}", PodSpec: "priorityClassName: '" + p.class + "'"}.Pod(p.name))
	}
	evicted := func() []string {
		return stage.Names(slices.DeleteFunc(s.Pods("a"), func(pod *corev1.Pod) bool { return pod.Status.Reason != "Evicted" }))
	}
	s.Skip(time.Minute)
	s.Want("evicted while all fits", evicted(), "[]")
	for _, step := range [][2]string{{"10Gi", "[far-over]"}, {"16Gi", "[far-over over]"}, {"22Gi", "[far-over important over]"}, {"40Gi", "[far-over important over within]"}} {
		s.Simulate("critical", "memory", step[0])
		s.Skip(time.Minute)
		s.Want("evicted at "+step[0], evicted(), step[1])
	}
	s.WantEvent("over", "Evicted: The node was low on resource: memory")
	taints := func() int { return len(stage.Get(s, kube.Nodes, "node-1").Spec.Taints) }
	s.Want("taints under pressure", taints(), "1")
	s.Simulate("critical", "memory", "1Gi")
	s.Skip(4 * time.Minute)
	s.Want("taints soon after", taints(), "1")
	s.Skip(2 * time.Minute)
	s.Want("taints in the end", taints(), "0")
}

func TestANodesPodsShareItsCPUByTheirRequests(t *testing.T) {
	s := stage.With(t, cluster.Options{Nodes: 1})
	for name, p := range map[string][2]string{"big": {"3", "50"}, "small": {"1", "50"}, "modest": {"2", "1"}} {
		s.Apply(stage.App{Name: "a", Simulate: "cpu=" + p[1], Container: `resources: {requests: {cpu: "` + p[0] + `"}}`}.Pod(name))
	}
	s.Skip(time.Minute)
	s.Want("usage", strings.Fields(s.Minictl("top", "pods", "--no-headers")), "[big 5250m 8Mi modest 1000m 8Mi small 1750m 8Mi]")
}
