package minictl

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/miniplane/miniplane/cli/internal/shellword"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

func (p *program) token() *cobra.Command {
	control, ttl := false, time.Duration(0)
	create := &cobra.Command{
		Use: "create", Short: "Print the 'miniplane join' line for one more node", Args: cobra.NoArgs,
		Long:    "Prints the line that joins a node. Its token is for one role, serves any number of nodes until it\nexpires, and pins the cluster's certificate authority. A control node's token is worth as much as\nthe administrator's.",
		Example: "  minictl token create\n  minictl token create --control-plane --ttl 10m",
		RunE: p.run(func(ctx context.Context, client *kube.Client, _ []string) error {
			role, flag := controlapi.Compute, ""
			if control {
				role, flag = controlapi.Control, " --control-plane"
			}
			token, err := kube.JSON[controlapi.Token](ctx, client, kube.Request{
				Method: http.MethodPost, Path: controlapi.PathTokens, Query: url.Values{"role": {string(role)}, "ttl": {ttl.String()}},
			})
			if err == nil {
				fmt.Fprintf(p.Out, "miniplane join --server %s --token %s%s\n", shellword.Quote(token.Server), token.Token, flag)
			}
			return err
		}),
	}
	create.Flags().BoolVar(&control, "control-plane", false, "for a control node")
	create.Flags().DurationVar(&ttl, "ttl", time.Hour, "how long the token is valid, in wall time")
	cmd := &cobra.Command{Use: "token", Short: "Invite another node", Args: cobra.NoArgs, RunE: help}
	cmd.AddCommand(create)
	return cmd
}
