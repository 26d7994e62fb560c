package miniplane

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/kubeconfig"
	"github.com/miniplane/miniplane/plane"
)

func (p *program) join() *cobra.Command {
	s, invitation, control := newSettings(), plane.Invitation{Role: controlapi.Compute}, false
	metrics := ""
	cmd := &cobra.Command{
		Use: "join --server URL --token TOKEN", GroupID: groupCluster, Args: cobra.NoArgs,
		Short: "Run one more compute node, or control node, in the foreground",
		Long: `Joins a cluster with the line that 'minictl token create' prints, and runs the node until Ctrl-C.
A node that has joined starts again from its folder, without a token.`,
		Example: `  $(minictl token create) --data-dir worker
  $(minictl token create --control-plane) --data-dir control-2
  miniplane join --data-dir control-2`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config := s.complete(p)
			role, err := plane.JoinedAs(config.DataDir)
			if err != nil {
				return err
			}
			if control || role == controlapi.Control && invitation.Token == "" {
				invitation.Role, config.Join = controlapi.Control, &invitation
				return p.runControl(cmd.Context(), config, s, func(c *plane.Control) {
					p.ready("Control node %s is ready at %s. Its kubeconfig is %s.", c.Name(), c.Server.URL(), filepath.Join(config.DataDir, kubeconfig.File))
				})
			}
			if config.APIServer.Listen != "" {
				config.Kubelet.Listen = config.APIServer.Listen
			}
			options := plane.RemoteOptions{PartOptions: config.PartOptions, Seed: config.Seed, MetricsListen: metrics}
			return p.ended(plane.RunCompute(cmd.Context(), config.DataDir, invitation, options, func(name string) {
				p.ready("Compute node %s is ready.", name)
			}))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&invitation.Server, "server", "", "URL of one of the cluster's apiservers")
	flags.StringVar(&invitation.Token, "token", "", "token from 'minictl token create'")
	flags.StringVar(&invitation.Name, "name", "", "name of the node (default compute-N or control-N)")
	flags.BoolVar(&control, "control-plane", false, "join as a control node, with an etcd member and an apiserver")
	flags.StringVar(&metrics, "metrics-listen", "", "on a compute node, serve /metrics and /healthz at this address, over plain HTTP")
	dataDirFlag(flags, &s.config.DataDir)
	s.addTo(flags, allParts, "nodes", "from-snapshot", "from-dump", "etcd-servers", "etcd-cafile", "etcd-certfile", "etcd-keyfile", "hostname-override", "register-nodes")
	flags.Lookup("listen").Usage = "address of a control node's API, or of a compute node's kubelet (default a free port on loopback)"
	return cmd
}

func (p *program) leave() *cobra.Command {
	dir := ""
	cmd := &cobra.Command{
		Use: "leave --data-dir DIR", GroupID: groupCluster, Args: cobra.NoArgs,
		Short: "Take the node in a folder out of its cluster",
		Long: `Takes a node out of its cluster, whether it is running or not; a running one then stops.
A control node is refused if the others would lose quorum, or if it is the last.
The folder keeps its volumes, and loses its keys and its copy of the cluster.`,
		Example: "  miniplane leave --data-dir control-2",
		RunE: func(cmd *cobra.Command, _ []string) error {
			name, err := plane.Leave(cmd.Context(), dir, func(text string) { fmt.Fprintln(p.err, "Warning:", text) })
			if err == nil {
				fmt.Fprintln(p.out, name, "has left the cluster.")
			}
			return err
		},
	}
	dataDirFlag(cmd.Flags(), &dir)
	return cmd
}
