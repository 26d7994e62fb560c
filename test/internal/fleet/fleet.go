// Package fleet runs the nodes of a cluster as real processes, for tests that kill them.
package fleet

import (
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// Node is a control node or a compute node, with its data folder.
type Node struct {
	*testkit.Process
	// API reaches this very node's apiserver. It is nil for a compute node.
	API  *testkit.API
	Name string
	Dir  string

	t testing.TB
	// restart is the command line that starts it again.
	restart []string
}

// Up starts the first control node of a cluster.
func Up(t testing.TB, dir string, flags ...string) *Node {
	t.Helper()
	n := &Node{t: t, Name: "control-1", Dir: dir, restart: append([]string{"up", "--data-dir", dir, "--listen=127.0.0.1:0", "--dns-listen=127.0.0.1:0"}, flags...)}
	n.Start()
	n.Await()
	return n
}

// Invitation returns the arguments of the line that `minictl token create` prints.
func (n *Node) Invitation(flags ...string) []string {
	n.t.Helper()
	return strings.Fields(n.API.Minictl(append([]string{"token", "create"}, flags...)...))[1:]
}

// Join starts a node with an invitation, and does not wait for it.
func Join(t testing.TB, invitation []string, name, dir string, flags ...string) *Node {
	t.Helper()
	flags = append([]string{"--data-dir", dir, "--dns-listen=127.0.0.1:0"}, flags...)
	return &Node{
		t: t, Name: name, Dir: dir, restart: append([]string{"join"}, flags...),
		Process: testkit.Spawn(t, slices.Concat(invitation, []string{"--name", name}, flags)...),
	}
}

// Start starts the node from its folder, and does not wait for it.
func (n *Node) Start() { n.Process = testkit.Spawn(n.t, n.restart...) }

// Await waits until the node is ready.
func (n *Node) Await() *Node {
	n.t.Helper()
	n.Process.Await("is ready")
	if path := filepath.Join(n.Dir, "kubeconfig"); !strings.Contains(n.Printed(), "Compute node") {
		n.API = testkit.Connect(n.t, path)
	}
	return n
}

// Kill ends the node without warning.
func (n *Node) Kill() { n.End(syscall.SIGKILL) }

// Leave runs `miniplane leave` on the node's folder, and returns what that prints and whether it succeeds.
func (n *Node) Leave() (string, bool) {
	leave := testkit.Spawn(n.t, "leave", "--data-dir", n.Dir)
	code := leave.Exit()
	return leave.Printed(), code == 0
}

// Members returns the control nodes, as this one knows them.
func (n *Node) Members() ([]controlapi.Member, error) {
	return kube.JSON[[]controlapi.Member](n.t.Context(), n.API.Client, kube.Request{Path: controlapi.PathMembers})
}
