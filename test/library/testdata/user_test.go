package user

import (
	"errors"
	"testing"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/cluster/clustertest"
)

func startWithAPodThatFitsNowhere(t *testing.T) {
	c := clustertest.Start(t, cluster.Options{Nodes: 3})
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: huge}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: 99}}}]}}`
	if err := errors.Join(c.ApplyYAML(t.Context(), pod), c.Settle(t.Context())); err != nil {
		t.Fatal(err)
	}
}

func TestPasses(t *testing.T) { startWithAPodThatFitsNowhere(t) }

func TestFails(t *testing.T) {
	startWithAPodThatFitsNowhere(t)
	t.Fail()
}
