package minictl

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kubectl/pkg/util/completion"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

func (p *program) trace() *cobra.Command {
	follow, output := false, ""
	cmd := &cobra.Command{
		Use: "trace KIND/NAME", Args: cobra.RangeArgs(1, 2),
		Short: "Show the writes to an object and all that it owns: when, who, and what changed",
		Long: `Shows one line for each write to an object and to all that it owns, in the order in which they
were made. The apiserver keeps the latest writes since it started, but no node's heartbeat,
and none of Events or Leases.
With -o json each line is a JSON object, which lists every changed field.`,
		Example: `  minictl trace deployment/web
  minictl trace -f pod/web-0`,
		ValidArgsFunction: completion.ResourceTypeAndNameCompletionFunc(p.factory),
		RunE: p.run(func(ctx context.Context, client *kube.Client, args []string) error {
			mapping, key, err := p.object(args)
			if err != nil {
				return err
			}
			query := controlapi.TraceQuery{Resource: mapping.Resource.GroupResource(), Key: key, Follow: follow}
			table := &controlapi.TraceTable{Out: p.Out}
			switch {
			case output == "json":
				encoder := json.NewEncoder(p.Out)
				return controlapi.ReadTrace(ctx, client, query, func(w controlapi.Write) error { return encoder.Encode(w) })
			case output != "":
				return fmt.Errorf("unknown output format %q: use json, or none for a table", output)
			case follow:
				return controlapi.ReadTrace(ctx, client, query, func(w controlapi.Write) error { return table.Print(w) })
			}
			writes, err := controlapi.Trace(ctx, client, query)
			if err != nil {
				return err
			} else if len(writes) == 0 {
				fmt.Fprintln(p.ErrOut, "No recent writes: the trace holds only the latest ones since the apiserver started.")
			} else if first := writes[0]; first.Name != key.Name || !strings.HasPrefix(first.Summary, "created") {
				fmt.Fprintln(p.ErrOut, "Earlier writes are not shown: the trace holds only the latest ones since the apiserver started.")
			}
			return table.Print(writes...)
		}),
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing writes as they are made")
	cmd.Flags().StringVarP(&output, "output", "o", "", "json, for one object a line")
	return cmd
}

// object finds what KIND/NAME, or KIND NAME, refers to. It need not exist.
func (p *program) object(args []string) (*meta.RESTMapping, kube.Key, error) {
	kind, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	if kind == "" || name == "" || strings.Contains(name, "/") {
		return nil, kube.Key{}, fmt.Errorf("name an object as KIND/NAME, such as deployment/web, not %q", strings.Join(args, " "))
	}
	mapper, err := p.factory.ToRESTMapper()
	if err != nil {
		return nil, kube.Key{}, err
	}
	gvk, err := mapper.KindFor(schema.ParseGroupResource(strings.ToLower(kind)).WithVersion(""))
	if meta.IsNoMatchError(err) {
		return nil, kube.Key{}, fmt.Errorf("the cluster has no kind %q: see `minictl api-resources`", kind)
	} else if err != nil {
		return nil, kube.Key{}, err
	}
	mapping, err := mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	key := kube.Key{Name: name}
	if err == nil && mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		key.Namespace, _, err = p.factory.ToRawKubeConfigLoader().Namespace()
	}
	return mapping, key, err
}
