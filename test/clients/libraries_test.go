package clients

import (
	"testing"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestThePythonClientsEverydayCallsWork(t *testing.T) {
	t.Parallel()
	python := testkit.FromEnv(t, "MINIPLANE_PYTHON", "a Python that has the package kubernetes")
	c := testkit.Start(t, cluster.Options{Nodes: 1})
	script := c.Command(python, "testdata/everyday.py")
	script.Env = append(script.Env, "TMPDIR="+t.TempDir()) // where the dynamic client keeps discovery, by the server's address
	if output, err := script.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestTheJavaScriptClientsEverydayCallsWork(t *testing.T) {
	t.Parallel()
	modules := testkit.FromEnv(t, "MINIPLANE_NODE_MODULES", "a node_modules folder that has @kubernetes/client-node")
	node := testkit.Program(t, "node")
	c := testkit.Start(t, cluster.Options{Nodes: 1})
	script := c.Command(node, "--test", "--test-timeout=120000", "testdata/everyday.cjs")
	script.Env = append(script.Env, "NODE_PATH="+modules)
	if output, err := script.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
