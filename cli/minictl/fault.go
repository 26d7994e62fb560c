package minictl

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// setFault gives a node a fault or, with "", ends the one that it has, and says what that has changed.
func (p *program) setFault(ctx context.Context, client *kube.Client, name string, fault miniplanev1.NodeFault) error {
	nodes, key := kube.For(client, kube.Nodes), kube.Key{Name: name}
	node, err := nodes.Get(ctx, key)
	if err != nil {
		return err
	}
	if behaviour.Fault(node) != fault {
		if _, err := nodes.Patch(ctx, key, types.MergePatchType, behaviour.FaultPatch(fault)); err != nil {
			return err
		}
	}
	fmt.Fprintf(p.Out, "node/%s %s\n", name, faultOutcome(node, fault))
	return nil
}

// faultOutcome is given the node as it was before.
func faultOutcome(node *corev1.Node, fault miniplanev1.NodeFault) string {
	had := behaviour.Fault(node)
	switch {
	case fault == "":
		return recovery(node)
	case had == "":
		return fmt.Sprintf("failed: %s", fault)
	case had == fault:
		return fmt.Sprintf("unchanged: it already has the fault %s", fault)
	}
	return fmt.Sprintf("failed: %s, in place of %s", fault, had)
}

func recovery(node *corev1.Node) string {
	outcome := "recovered"
	if behaviour.Fault(node) == "" {
		outcome = "unchanged: it has no fault"
		if !machine.Ready(node) {
			return fmt.Sprintf("%s, but is not ready: see `minictl why node/%s`", outcome, node.Name)
		}
	}
	if node.Spec.Unschedulable {
		return fmt.Sprintf("%s, but is cordoned: `minictl uncordon %s` ends that", outcome, node.Name)
	}
	return outcome
}
