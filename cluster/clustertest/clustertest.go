// Package clustertest gives a Go test a cluster of its own.
package clustertest

import (
	"testing"

	"github.com/miniplane/miniplane/cluster"
)

// Start runs a cluster that stops when the test ends. If the cluster can't start, the test fails.
func Start(t testing.TB, options cluster.Options) *cluster.Cluster {
	t.Helper()
	c, err := cluster.Start(t.Context(), options)
	if err != nil {
		t.Fatalf("starting a cluster: %v", err)
	}
	t.Cleanup(c.Stop)
	return c
}
