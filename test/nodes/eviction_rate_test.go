package nodes

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/controllers"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// Each node gets two taints at once, from two writers, of which one may meet a conflict.
func TestNodesThatTheRateAllowsAreAllTaintedAsTheyFail(t *testing.T) {
	w := stage.With(t, cluster.Options{Nodes: 150, ControllerOptions: controllers.Options{NodeEvictionRate: 100}})
	var lost []string
	for i := range 60 {
		lost = append(lost, fmt.Sprint("node-", i+1))
	}
	w.Fail("partition", lost...)
	w.Skip(2 * time.Minute)
	delays := map[time.Duration]int{}
	for _, node := range testkit.List(w, kube.Nodes, "", "") {
		for _, taint := range node.Spec.Taints {
			if taint.Effect == corev1.TaintEffectNoExecute {
				delays[taint.TimeAdded.Sub(nodeCondition(node, corev1.NodeReady).LastTransitionTime.Time)]++
			}
		}
	}
	w.Want("nodes by how long their taint took", delays, "map[0s:60]")
}
