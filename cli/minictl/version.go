package minictl

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	apiversion "k8s.io/apimachinery/pkg/version"

	"github.com/miniplane/miniplane/internal/protocol/version"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

func (p *program) version() *cobra.Command {
	clientOnly := false
	cmd := &cobra.Command{
		Use: "version", Short: "Print the version, and the cluster's if one is running", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, args []string) {
			fmt.Fprintf(p.Out, "minictl %s (Kubernetes %s)\n", version.Miniplane(), version.Kubernetes)
			if clientOnly {
				return
			}
			// Having no cluster is no fault here.
			_ = p.run(func(ctx context.Context, client *kube.Client, _ []string) error {
				server, err := kube.JSON[apiversion.Info](ctx, client, kube.Request{Path: "/version"})
				if err == nil {
					fmt.Fprintln(p.Out, "Server Version:", server.GitVersion)
				}
				return err
			})(cmd, args)
		},
	}
	cmd.Flags().BoolVar(&clientOnly, "client", false, "do not ask the cluster")
	return cmd
}
