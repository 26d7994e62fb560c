package minictl

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/outfile"
	"github.com/miniplane/miniplane/store/snapshot"
)

func (p *program) snapshot() *cobra.Command {
	cmd := &cobra.Command{Use: "snapshot", Short: "Save the cluster to a file", Args: cobra.NoArgs, RunE: help}
	cmd.AddCommand(&cobra.Command{
		Use: "save FILE", Short: "Save the objects, the clock and every kubelet's volume files", Args: cobra.ExactArgs(1),
		Long:    "Saves the cluster, Secrets included. It fails if a kubelet can't be reached, and replaces FILE\nonly if that is a snapshot, and only with one that is whole.",
		Example: "  minictl snapshot save shop.snapshot\n  miniplane up --data-dir copy --from-snapshot shop.snapshot",
		RunE: p.run(func(ctx context.Context, client *kube.Client, args []string) error {
			if err := saveSnapshot(ctx, client, args[0]); err != nil {
				return fmt.Errorf("no snapshot was saved: %w", err)
			}
			fmt.Fprintln(p.Out, "Saved", args[0])
			return nil
		}),
	})
	return cmd
}

func saveSnapshot(ctx context.Context, client *kube.Client, path string) error {
	return outfile.Kind{Name: "snapshot", Mode: 0o600, Is: snapshot.Begins}.Write(path, func(file io.Writer) error {
		response, err := client.Stream(ctx, kube.Request{Path: controlapi.PathSnapshot})
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return snapshot.Read(io.TeeReader(response.Body, file), snapshot.Visitor{})
	})
}
