package admission

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/model/machine"
)

// nodeLimit keeps the compute nodes, and those that NodeGroups ask for, within what a cluster can have.
func nodeLimit(c Cluster) plugin {
	counter := &nodeCounter{Registry: c.Registry}
	return plugin{validate: registry.InTurn(onCreate(counter.admit), onWrite(c.groupsWithinLimit))}
}

// nodeCounter refuses one compute node too many.
type nodeCounter struct {
	*registry.Registry
	// arriving counts the creates under way, each of which may yet add a node.
	arriving atomic.Int64
	// Near the limit creates take turns, so that the count is exact.
	turn sync.RWMutex
}

func (l *nodeCounter) admit(_ context.Context, a *registry.Admission, node *corev1.Node) error {
	if machine.IsControl(node) {
		return nil
	}
	arriving := int(l.arriving.Add(1))
	a.OnFinish(func(bool) { l.arriving.Add(-1) })
	l.turn.RLock()
	if arriving+l.Table(kinds.Nodes).Len() <= miniplanev1.MaxNodes {
		a.OnFinish(func(bool) { l.turn.RUnlock() })
		return nil
	}
	l.turn.RUnlock()
	l.turn.Lock()
	a.OnFinish(func(bool) { l.turn.Unlock() })
	others := slices.DeleteFunc(registry.List[*corev1.Node](l.Registry, kinds.Nodes, ""), func(n *corev1.Node) bool {
		return machine.IsControl(n) || n.Name == node.Name
	})
	if len(others) >= miniplanev1.MaxNodes {
		return forbidden(a, "a cluster can have at most %d compute nodes", miniplanev1.MaxNodes)
	}
	return nil
}

// groupsWithinLimit refuses to grow a NodeGroup past what all of them together may have.
func (c Cluster) groupsWithinLimit(_ context.Context, a *registry.Admission, o resource.Object) error {
	if a.Resource != kinds.NodeGroups || wantedNodes(o) <= wantedNodes(a.Old) {
		return nil
	}
	total := wantedNodes(o)
	for _, group := range registry.List[*miniplanev1.NodeGroup](c.Registry, kinds.NodeGroups, "") {
		if group.Name != o.GetName() {
			total += group.Spec.Replicas
		}
	}
	if total > miniplanev1.MaxNodes {
		return forbidden(a, "the node groups would have %d nodes, and a cluster can have at most %d compute nodes", total, miniplanev1.MaxNodes)
	}
	return nil
}

func wantedNodes(o resource.Object) int32 {
	switch o := o.(type) {
	case *miniplanev1.NodeGroup:
		return o.Spec.Replicas
	case *autoscalingv1.Scale:
		return o.Spec.Replicas
	}
	return 0
}
