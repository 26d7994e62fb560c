package minictl

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/miniplane/miniplane/cli/internal/ui"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

func (p *program) ui() *cobra.Command {
	port := 0
	cmd := &cobra.Command{
		Use: "ui", Args: cobra.NoArgs,
		Short: "Serve a web page to search the cluster, follow any object, and go back in time",
		Long: `Serves the page on 127.0.0.1 until Ctrl-C, and prints its address. The address holds a secret:
whoever has it can act on the cluster with your rights.`,
		Example: "  minictl ui\n  minictl ui --port 8080",
		RunE: p.run(func(ctx context.Context, client *kube.Client, _ []string) error {
			return ui.Serve(ctx, client, port, func(url string) { fmt.Fprintln(p.Out, url) })
		}),
	}
	cmd.Flags().IntVar(&port, "port", 0, "the port to listen on (default a free one)")
	return cmd
}
