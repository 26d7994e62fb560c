package clustertest

import (
	"runtime"
	"testing"
	"weak"

	"github.com/miniplane/miniplane/cluster"
)

func TestAParallelTestThatHasEndedKeepsNoCluster(t *testing.T) {
	var stopped weak.Pointer[cluster.Cluster]
	t.Cleanup(func() {
		runtime.GC()
		if stopped.Value() != nil {
			t.Error("the cluster is still in memory")
		}
	})
	t.Run("one row of a table", func(t *testing.T) {
		t.Parallel()
		stopped = weak.Make(Start(t, cluster.Options{Nodes: cluster.NoNodes}))
	})
}
