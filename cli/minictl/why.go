package minictl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/kubectl/pkg/util/completion"

	"github.com/miniplane/miniplane/cli/internal/why"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

func (p *program) why() *cobra.Command {
	var scores bool
	var from, port string
	cmd := &cobra.Command{
		Use: "why KIND/NAME", Args: cobra.RangeArgs(1, 2),
		Short: "Say what an object is waiting for, down to the root cause, and what would fix it",
		Example: `  minictl why deployment/shop
  minictl why node/node-1          # its fault, or what blocks its drain
  minictl why pod/web-0 --scores   # how the nodes rank for it
  minictl why service/shop --from pod/a --port 80   # what stops a connection`,
		ValidArgsFunction: completion.ResourceTypeAndNameCompletionFunc(p.factory),
		RunE: p.run(func(ctx context.Context, client *kube.Client, args []string) error {
			mapping, key, err := p.object(args)
			if err != nil {
				return err
			}
			question := why.Question{Resource: mapping.Resource, Kind: mapping.GroupVersionKind.Kind, Key: key, Scores: scores, Port: port}
			if question.From, err = clientPod(from, port, key.Namespace); err != nil {
				return err
			}
			finding, err := why.Explain(ctx, client, question)
			if err == nil {
				finding.Print(p.Out)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&scores, "scores", false, "for a pod that has a node, add the scheduler's scores of the nodes")
	cmd.Flags().StringVar(&from, "from", "", "for a Service or a pod, walk a connection to it from pod/NAME, or from NAMESPACE/pod/NAME")
	cmd.Flags().StringVar(&port, "port", "", "with --from, the port's number or name, and perhaps /UDP or /SCTP; by default each that is declared")
	return cmd
}

// clientPod reads --from. It returns an empty key if that is not given.
func clientPod(from, port, namespace string) (kube.Key, error) {
	isPod := func(kind string) bool { return kind == "pod" || kind == "pods" || kind == "po" }
	switch parts := strings.Split(from, "/"); {
	case from == "" && port != "":
		return kube.Key{}, errors.New("--port needs --from, such as --from pod/a")
	case from == "":
		return kube.Key{}, nil
	case slices.Contains(parts, ""):
	case len(parts) == 1, len(parts) == 2 && isPod(parts[0]):
		return kube.Key{Namespace: namespace, Name: parts[len(parts)-1]}, nil
	case len(parts) == 3 && isPod(parts[1]):
		return kube.Key{Namespace: parts[0], Name: parts[2]}, nil
	case len(parts) == 3 && isPod(parts[0]):
		return kube.Key{Namespace: parts[1], Name: parts[2]}, nil
	}
	return kube.Key{}, fmt.Errorf("--from %s names no pod: give pod/NAME, or NAMESPACE/pod/NAME", from)
}
