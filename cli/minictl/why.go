package minictl

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/kubectl/pkg/util/completion"

	"github.com/miniplane/miniplane/cli/internal/why"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

func (p *program) why() *cobra.Command {
	scores := false
	cmd := &cobra.Command{
		Use: "why KIND/NAME", Args: cobra.RangeArgs(1, 2),
		Short: "Say what an object is waiting for, down to the root cause, and what would fix it",
		Example: `  minictl why deployment/shop
  minictl why node/node-1          # what blocks its drain
  minictl why pod/web-0 --scores   # how the nodes rank for it`,
		ValidArgsFunction: completion.ResourceTypeAndNameCompletionFunc(p.factory),
		RunE: p.run(func(ctx context.Context, client *kube.Client, args []string) error {
			mapping, key, err := p.object(args)
			if err != nil {
				return err
			}
			finding, err := why.Explain(ctx, client, why.Question{Resource: mapping.Resource, Kind: mapping.GroupVersionKind.Kind, Key: key, Scores: scores})
			if err == nil {
				finding.Print(p.Out)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&scores, "scores", false, "for a pod that has a node, add the scheduler's scores of the nodes")
	return cmd
}
