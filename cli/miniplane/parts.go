package miniplane

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/miniplane/miniplane/internal/protocol/kubeconfig"
	"github.com/miniplane/miniplane/plane"
)

func (p *program) apiserver() *cobra.Command {
	s := newSettings()
	cmd := &cobra.Command{
		Use: apiserverPart, GroupID: groupParts, Args: cobra.NoArgs,
		Short: "Run the apiserver, with its embedded etcd or on an existing one",
		Long: `Runs the apiserver alone. Once it serves, it writes DIR/kubeconfig for the administrator, and
DIR/scheduler.kubeconfig, DIR/controllers.kubeconfig and DIR/kubelet.kubeconfig for the parts.`,
		Example: `  miniplane apiserver --data-dir data
  miniplane apiserver --etcd-servers https://127.0.0.1:2379 --etcd-cafile ca.crt --etcd-certfile client.crt --etcd-keyfile client.key`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s.config.APIServerOnly = true
			return p.runControl(cmd.Context(), s.complete(p), s, func(c *plane.Control) { p.ready("The apiserver is ready at %s.", c.Server.URL()) })
		},
	}
	flags := cmd.Flags()
	dataDirFlag(flags, &s.config.DataDir)
	s.addTo(flags, []string{apiserverPart})
	flags.BoolVar(&s.config.NoSync, "no-fsync", false, "for an ephemeral parent")
	flags.StringVar(&s.config.KubeconfigName, "kubeconfig-name", "", "for a parent that announces the cluster itself")
	hide(flags, "no-fsync", "kubeconfig-name")
	return cmd
}

func (p *program) part(name string) *cobra.Command {
	s, options := newSettings(), plane.RemoteOptions{Parts: []string{name}}
	dir := ""
	cmd := &cobra.Command{
		Use: name, GroupID: groupParts, Args: cobra.NoArgs,
		Short: map[string]string{
			plane.Scheduler:   "Run the scheduler, which places pods on nodes",
			plane.Controllers: "Run the controllers, the autoscalers and DNS",
			plane.Kubelet:     "Run a kubelet, which hosts any number of simulated nodes",
		}[name],
		Example: fmt.Sprintf("  miniplane %s --kubeconfig data/%s", name, plane.PartKubeconfig(name)),
		RunE: func(cmd *cobra.Command, _ []string) error {
			config := s.complete(p)
			if err := config.Check(); err != nil {
				return err
			}
			options.PartOptions, options.Seed = config.PartOptions, config.Seed
			options.Kubeconfig = cmp.Or(options.Kubeconfig, filepath.Join(cmp.Or(dir, kubeconfig.DefaultDir()), kubeconfig.File))
			options.Kubelet.DataDir = cmp.Or(dir, filepath.Dir(options.Kubeconfig))
			return p.ended(plane.RunRemote(cmd.Context(), options, func() { p.ready("The %s part is running.", name) }))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Kubeconfig, "kubeconfig", "", "the cluster to work for, ours or upstream's (default DIR/kubeconfig)")
	flags.StringVar(&dir, "data-dir", "", "the data folder, where a kubelet keeps its volumes (default that of the kubeconfig)")
	flags.StringVar(&options.MetricsListen, "metrics-listen", "", "serve /metrics and /healthz at this address, over plain HTTP")
	s.addTo(flags, options.Parts)
	return cmd
}
