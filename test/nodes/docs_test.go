package nodes

import (
	"testing"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/stage"
)

func TestManualIsTrue(t *testing.T) {
	for _, page := range []string{"simulation", "containers", "metrics", "cluster-autoscaler", "scenarios", "devices"} {
		t.Run(page, func(t *testing.T) {
			stage.Stage{Cluster: start(t, cluster.Options{}).Cluster}.Follow("docs/" + page + ".md")
		})
	}
}
