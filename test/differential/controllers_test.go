package differential

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// TestWeActAsUpstreamDoes compares what the two do by themselves, with a scheduler and controllers but no kubelet.
func TestWeActAsUpstreamDoes(t *testing.T) {
	t.Parallel()
	authority, dir := testkit.Must(pki.New())(t), t.TempDir()
	certificate, key := filepath.Join(dir, "ca.crt"), filepath.Join(dir, "ca.key")
	testkit.Check(t, os.WriteFile(certificate, authority.CACert, 0o600))
	testkit.Check(t, os.WriteFile(key, authority.CAKey, 0o600))
	theirs := testkit.StartUpstream(t, []string{
		// It only publishes the address that it advertises: its own calls go to the one that it is bound to.
		"UPSTREAM_APISERVER_FLAGS=" + strings.Join([]string{
			"--endpoint-reconciler-type=lease", "--advertise-address=10.0.255.1", "--client-ca-file=" + certificate,
			"--requestheader-client-ca-file=" + certificate, "--requestheader-allowed-names=system:miniplane:apiserver",
			"--requestheader-username-headers=X-Remote-User", "--requestheader-group-headers=X-Remote-Group",
			"--requestheader-extra-headers-prefix=X-Remote-Extra-", "--requestheader-uid-headers=X-Remote-Uid",
		}, " "),
		"UPSTREAM_CONTROLLER_FLAGS=--cluster-signing-cert-file=" + certificate + " --cluster-signing-key-file=" + key + " --controllers=" +
			"resourceclaim-controller,garbagecollector,serviceaccount,serviceaccount-token,csrsigning,csrapproving,clusterrole-aggregation,service-cidr-controller",
	}, "controller-manager", "scheduler")
	ours := testkit.Start(t, cluster.Options{Nodes: cluster.NoNodes, Controllers: "*,-kubelet,-nodelifecycle,-root-ca-cert-publisher"})

	t.Run("a new cluster's objects", func(t *testing.T) { compareFirstObjects(t, theirs, ours.API) })
	t.Run("health and discovery routes", func(t *testing.T) { compareRoutes(t, theirs, ours.API) })
	t.Run("device claims", func(t *testing.T) { compareDevices(t, theirs, ours) })
	t.Run("signers", func(t *testing.T) { compareSigners(t, theirs, ours) })
}
