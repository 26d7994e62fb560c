package minictl

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/miniplane/miniplane/internal/kube"
	"github.com/miniplane/miniplane/internal/kubeconfig"
	"github.com/miniplane/miniplane/internal/shellword"
)

func (p *program) env() *cobra.Command {
	return &cobra.Command{
		Use: "env", Short: "Print shell exports that point kubectl, helm, curl and dig at the cluster", Args: cobra.NoArgs,
		Example: `  eval "$(minictl env)"
  kubectl get nodes
  curl --cacert "$MINIPLANE_CACERT" -H "Authorization: Bearer $MINIPLANE_TOKEN" "$MINIPLANE_SERVER/version"`,
		RunE: p.run(func(ctx context.Context, client *kube.Client, _ []string) error {
			file, err := filepath.Abs(*p.flags.KubeConfig)
			if err != nil {
				return err
			}
			config, _, err := kubeconfig.Load(file)
			if err != nil {
				return err
			}
			// curl wants the authority in a file, and a kubeconfig holds it inline.
			certificate := file + ".crt"
			if saved, _ := os.ReadFile(certificate); !bytes.Equal(saved, config.CAData) {
				if err := os.WriteFile(certificate, config.CAData, 0o600); err != nil {
					return err
				}
			}
			dnsServer, _ := dnsAddress(ctx, client) // a cluster may have none
			for _, variable := range [][2]string{
				{"KUBECONFIG", file}, {"MINIPLANE_SERVER", config.Host}, {"MINIPLANE_TOKEN", config.BearerToken},
				{"MINIPLANE_CACERT", certificate}, {"MINIPLANE_DNS", dnsServer},
			} {
				fmt.Fprintf(p.Out, "export %s=%s\n", variable[0], shellword.Quote(variable[1]))
			}
			return nil
		}),
	}
}
