package minictl

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

func (p *program) members() *cobra.Command {
	cmd := &cobra.Command{
		Use: "members", Short: "List the control nodes and their etcd members", Args: cobra.NoArgs,
		Example: "  minictl members\n  minictl members remove control-3",
		RunE: p.run(func(ctx context.Context, client *kube.Client, _ []string) error {
			members, err := kube.JSON[[]controlapi.Member](ctx, client, kube.Request{Path: controlapi.PathMembers})
			if err != nil {
				return err
			}
			table := printers.GetNewTabWriter(p.Out)
			fmt.Fprintln(table, "NAME\tSTATUS\tETCD\tID\tSERVER\tPEER")
			for _, m := range members {
				status, role := "NotReady", "follower"
				if m.Ready {
					status = "Ready"
				}
				if m.Leader {
					role = "leader"
				} else if m.Learner {
					role = "learner"
				}
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", m.Name, status, role, m.ID, cmp.Or(m.Server, "<none>"), cmp.Or(m.PeerURL, "<none>"))
			}
			return table.Flush()
		}),
	}
	cmd.AddCommand(&cobra.Command{
		Use: "remove NAME", Short: "Take a dead control node, or a compute node that joined, out of the cluster", Args: cobra.ExactArgs(1),
		Example: "  minictl members remove control-3",
		RunE: p.run(func(ctx context.Context, client *kube.Client, args []string) error {
			request := kube.Request{Method: http.MethodDelete, Path: controlapi.PathMembers + "/" + args[0]}
			request.Warn = func(text string) { fmt.Fprintln(p.ErrOut, "Warning:", text) }
			if err := client.Do(ctx, request, nil); err != nil {
				return err
			}
			fmt.Fprintln(p.Out, args[0], "removed")
			return nil
		}),
	})
	return cmd
}
