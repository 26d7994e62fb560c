package miniplane

import (
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/miniplane/miniplane/sim"
)

func (p *program) dump() *cobra.Command {
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	cmd := &cobra.Command{
		Use: "dump DIR", GroupID: groupCluster, Args: cobra.ExactArgs(1),
		Short: "Read a real cluster into a folder, to simulate it",
		Long: `Lists what a simulation needs, and writes it to a new folder. It changes nothing in the cluster, and never
asks for a Secret. Pods keep their variables, so treat the folder as you would their manifests.`,
		Example: `  miniplane dump --kubeconfig ~/.kube/config prod
  miniplane whatif prod`,
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
			if err != nil {
				return fmt.Errorf("reading the kubeconfig: %w", err)
			}
			config.QPS, config.Burst = 50, 50
			status := p.statusLine()
			defer status.clear()
			return interrupted(cmd, "nothing is written", sim.TakeDump(cmd.Context(), config, args[0], status.show, status.say))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&rules.ExplicitPath, "kubeconfig", "", "the cluster to read")
	flags.StringVar(&overrides.CurrentContext, "context", "", "the context to use (default the file's current one)")
	_ = cmd.MarkFlagRequired("kubeconfig") // it is there
	return cmd
}
