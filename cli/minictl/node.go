package minictl

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"k8s.io/kubectl/pkg/drain"
	"k8s.io/kubectl/pkg/util/completion"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

func (p *program) node() *cobra.Command {
	cmd := &cobra.Command{Use: "node", Short: "Add, remove, fail and recover compute nodes", Args: cobra.NoArgs, RunE: help}
	cmd.AddCommand(p.nodeAdd(), p.nodeRemove(), p.nodeFail(), &cobra.Command{
		Use: "recover NAME", Short: "End a node's fault", Example: "  minictl node recover node-1",
		RunE: p.run(func(ctx context.Context, client *kube.Client, args []string) error {
			return p.setFault(ctx, client, args[0], "")
		}),
	})
	for _, sub := range cmd.Commands() {
		if sub.Args == nil {
			sub.Args, sub.ValidArgsFunction = cobra.ExactArgs(1), completion.ResourceNameCompletionFunc(p.factory, "node")
		}
	}
	return cmd
}

func help(cmd *cobra.Command, _ []string) error { return cmd.Help() }

func (p *program) nodeAdd() *cobra.Command {
	name := ""
	cmd := &cobra.Command{
		Use: "add [COUNT]", Short: "Add compute nodes", Args: cobra.MaximumNArgs(1),
		Example: "  minictl node add\n  minictl node add 100 --group large",
		RunE: p.run(func(ctx context.Context, client *kube.Client, args []string) error {
			count, err := strconv.Atoi(append(args, "1")[0])
			if err != nil || count < 1 || count > miniplanev1.MaxNodes {
				return fmt.Errorf("COUNT must be a whole number from 1 to the limit of %d nodes, not %q", miniplanev1.MaxNodes, args[0])
			}
			groups := kube.For(client, kube.NodeGroups)
			var group *miniplanev1.NodeGroup
			err = retry.RetryOnConflict(retry.DefaultBackoff, func() (err error) {
				if group, err = groups.Get(ctx, kube.Key{Name: name}); apierrors.IsNotFound(err) && name == miniplanev1.DefaultNodeGroup {
					group, err = groups.Create(ctx, &miniplanev1.NodeGroup{ObjectMeta: metav1.ObjectMeta{Name: name}})
				}
				if err == nil {
					group.Spec.Replicas += int32(count)
					group, err = groups.Update(ctx, group)
				}
				return err
			})
			if err != nil {
				return err
			}
			return p.awaitNodes(ctx, groups, group)
		}),
	}
	cmd.Flags().StringVar(&name, "group", miniplanev1.DefaultNodeGroup, "the NodeGroup to grow")
	return cmd
}

// awaitNodes waits for nodes that come at once, and says how things stand.
func (p *program) awaitNodes(ctx context.Context, groups kube.Resource[*miniplanev1.NodeGroup], group *miniplanev1.NodeGroup) error {
	wanted := group.Spec.Replicas
	if group.Spec.ProvisioningTime.Duration == 0 && !group.Spec.OutOfStock {
		err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, 15*time.Second, true, func(ctx context.Context) (bool, error) {
			current, err := groups.Get(ctx, kube.KeyOf(group))
			if err == nil {
				group = current
			}
			return group.Status.Replicas >= wanted, err
		})
		if err != nil && !wait.Interrupted(err) {
			return err
		}
	}
	fmt.Fprintf(p.Out, "nodegroup/%s has %d nodes", group.Name, group.Status.Replicas)
	if group.Status.Replicas < wanted {
		fmt.Fprintf(p.Out, ", and waits for %d more", wanted-group.Status.Replicas)
	}
	fmt.Fprintln(p.Out)
	return nil
}

func (p *program) nodeRemove() *cobra.Command {
	helper := drain.Helper{Force: true, IgnoreAllDaemonSets: true, DeleteEmptyDirData: true, GracePeriodSeconds: -1, Out: p.Out, ErrOut: p.ErrOut}
	cmd := &cobra.Command{
		Use: "remove NAME", Short: "Drain a compute node, and delete it",
		Long:    "Cordons a node, evicts its pods within their disruption budgets, and deletes it. Its group shrinks by one.",
		Example: "  minictl node remove node-3",
		RunE: p.run(func(ctx context.Context, client *kube.Client, args []string) error {
			nodes := kube.For(client, kube.Nodes)
			node, err := nodes.Get(ctx, kube.Key{Name: args[0]})
			if err != nil {
				return err
			}
			if machine.IsControl(node) {
				return fmt.Errorf("%s is a control node: take it out with `miniplane leave` or `minictl members remove`", node.Name)
			}
			if err := p.drain(ctx, helper, node); err != nil {
				return fmt.Errorf("%s stays, cordoned, as it could not be drained: %w", node.Name, err)
			}
			if err := nodes.Delete(ctx, kube.KeyOf(node), metav1.DeleteOptions{}); err != nil {
				return err
			}
			fmt.Fprintf(p.Out, "node/%s removed\n", node.Name)
			return nil
		}),
	}
	cmd.Flags().DurationVar(&helper.Timeout, "timeout", time.Minute, "how long the drain may take")
	return cmd
}

func (p *program) drain(ctx context.Context, helper drain.Helper, node *corev1.Node) (err error) {
	if helper.Client, err = p.factory.KubernetesClientSet(); err != nil {
		return err
	}
	helper.Ctx, helper.EvictErrorRetryDelay = ctx, time.Second
	if !machine.Ready(node) {
		// Nobody is there to confirm that its pods have stopped.
		helper.SkipWaitForDeleteTimeoutSeconds, helper.GracePeriodSeconds = 1, 0
	}
	if err := drain.RunCordonOrUncordon(&helper, node, true); err != nil {
		return err
	}
	return drain.RunNodeDrain(&helper, node.Name)
}

func (p *program) nodeFail() *cobra.Command {
	var faults []string
	for _, fault := range behaviour.Faults() {
		faults = append(faults, string(fault))
	}
	fault := ""
	cmd := &cobra.Command{
		Use: "fail NAME", Short: "Make a node fail, until it is recovered",
		Long:    "Sets the annotation " + miniplanev1.AnnotationFault + ". A partitioned node is silent while its pods run on; one that is down has lost them too.",
		Example: "  minictl node fail node-1 && minictl time skip 6m\n  minictl node fail node-2 --as memory-pressure",
		RunE: p.run(func(ctx context.Context, client *kube.Client, args []string) error {
			if !slices.Contains(faults, fault) {
				return fmt.Errorf("there is no fault %q: choose among %s", fault, strings.Join(faults, ", "))
			}
			return p.setFault(ctx, client, args[0], miniplanev1.NodeFault(fault))
		}),
	}
	// Here --as names the fault, in place of the global flag that impersonates.
	cmd.Flags().StringVar(&fault, "as", string(miniplanev1.FaultPartition), "how: "+strings.Join(faults, ", "))
	_ = cmd.RegisterFlagCompletionFunc("as", cobra.FixedCompletions(faults, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return cmd
}
