package clusterautoscaler

import (
	"context"
	"fmt"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/api/cloud"
	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// What an hour costs where no pricePerHour says.
const (
	pricePerCore = 0.03
	pricePerGiB  = 0.005
)

// nodeGroups is the CloudProvider whose groups are the NodeGroups that have autoscaling.
type nodeGroups struct {
	groups kube.CachedClient[*miniplanev1.NodeGroup]
	nodes  kube.CachedClient[*corev1.Node]
	leases kube.CachedClient[*coordinationv1.Lease]
}

func (*nodeGroups) Name() string                  { return miniplanev1.GroupName }
func (*nodeGroups) Refresh(context.Context) error { return nil }
func (*nodeGroups) HasInstance(*corev1.Node) bool { return true }
func (*nodeGroups) Limits() cloud.Limits          { return cloud.Limits{} }
func (*nodeGroups) Cleanup() error                { return nil }

func (p *nodeGroups) NodeGroups() (all []cloud.NodeGroup) {
	for _, object := range p.groups.List() {
		if group := p.wrap(object); group != nil {
			all = append(all, group)
		}
	}
	return all
}

func (p *nodeGroups) NodeGroupFor(node *corev1.Node) cloud.NodeGroup {
	key, _ := kube.NodeGroups.ControllerOf(node)
	object, _ := p.groups.Get(key)
	return p.wrap(object)
}

func (p *nodeGroups) wrap(object *miniplanev1.NodeGroup) cloud.NodeGroup {
	if object == nil || object.Spec.Autoscaling == nil || object.DeletionTimestamp != nil {
		return nil
	}
	return &nodeGroup{nodeGroups: p, object: object}
}

func (p *nodeGroups) NodePrice(node *corev1.Node, span time.Duration) float64 {
	if object, ok := p.groups.Named(node.Labels[miniplanev1.LabelNodeGroup]); ok {
		if price, err := strconv.ParseFloat(object.Spec.PricePerHour, 64); err == nil {
			return price * span.Hours()
		}
	}
	return listPrice(placement.ResourcesOf(node.Status.Capacity), span)
}

func (*nodeGroups) PodPrice(pod *corev1.Pod, span time.Duration) float64 {
	return listPrice(placement.NewPod(pod).Requests, span)
}

func listPrice(r placement.Resources, span time.Duration) float64 {
	return (float64(r.MilliCPU)/1000*pricePerCore + float64(r.Memory)/(1<<30)*pricePerGiB) * span.Hours()
}

type nodeGroup struct {
	*nodeGroups
	object *miniplanev1.NodeGroup
	// next is the number of the next node to arrive, once Template has needed it.
	next int
}

func (g *nodeGroup) ID() string      { return g.object.Name }
func (g *nodeGroup) MinSize() int    { return int(g.object.Spec.Autoscaling.Min) }
func (g *nodeGroup) MaxSize() int    { return int(g.object.Spec.Autoscaling.Max) }
func (g *nodeGroup) TargetSize() int { return int(g.object.Spec.Replicas) }

func (g *nodeGroup) IncreaseSize(ctx context.Context, by int) error {
	if by < 1 || g.TargetSize()+by > g.MaxSize() {
		return fmt.Errorf("group %s cannot grow by %d from %d: its maximum is %d", g.ID(), by, g.TargetSize(), g.MaxSize())
	}
	return g.resize(ctx, by)
}

func (g *nodeGroup) DecreaseTargetSize(ctx context.Context, by int) error {
	if have := g.nodes.Count(machine.ByGroup, g.ID()); by < 1 || g.TargetSize()-by < have {
		return fmt.Errorf("the target of group %s cannot fall by %d from %d: it has %d nodes", g.ID(), by, g.TargetSize(), have)
	}
	return g.resize(ctx, -by)
}

// resize changes the size that was decided on, and fails if someone else has changed the spec since.
func (g *nodeGroup) resize(ctx context.Context, by int) error {
	object := g.object
	if current, ok := g.groups.Named(g.ID()); ok && current.Generation == object.Generation {
		object = current
	}
	object = object.DeepCopy()
	object.Spec.Replicas += int32(by)
	updated, err := g.groups.Update(ctx, object)
	if err == nil {
		g.object = updated
	}
	return err
}

// DeleteNodes deletes the Nodes, upon which the simulated cloud shrinks the group.
func (g *nodeGroup) DeleteNodes(ctx context.Context, nodes []*corev1.Node) error {
	if g.TargetSize()-len(nodes) < g.MinSize() {
		return fmt.Errorf("group %s cannot shrink below its minimum of %d", g.ID(), g.MinSize())
	}
	for _, node := range nodes {
		if !metav1.IsControlledBy(node, g.object) {
			return fmt.Errorf("node %s is not in group %s", node.Name, g.ID())
		}
		if err := g.nodes.Delete(ctx, node, metav1.DeleteOptions{}); err != nil {
			return err
		}
		g.object = g.object.DeepCopy()
		g.object.Spec.Replicas--
	}
	return nil
}

func (g *nodeGroup) Instances() (all []cloud.Instance) {
	for _, node := range g.nodes.By(machine.ByGroup, g.ID()) {
		all = append(all, cloud.Instance{ProviderID: node.Spec.ProviderID, State: cloud.InstanceRunning})
	}
	coming := cloud.Instance{State: cloud.InstanceCreating}
	if g.object.Spec.OutOfStock {
		coming.Failure = &cloud.Failure{OutOfResources: true, Message: "the group is out of stock"}
	}
	for len(all) < g.TargetSize() {
		all = append(all, coming)
	}
	return all
}

func (g *nodeGroup) Template(after int) *corev1.Node {
	if g.next == 0 {
		g.next = machine.NextNumber(g.object, g.nodes.By(machine.ByGroup, g.ID()))
	}
	node := machine.OfGroup(g.object, g.next+after)
	// The kubelet that creates the nodes labels them with its name, and volumes have affinity to that.
	if lease, ok := g.leases.Get(kube.Key{Namespace: metav1.NamespaceSystem, Name: machine.FirstKubeletLease}); ok && lease.Spec.HolderIdentity != nil {
		node.Labels[miniplanev1.LabelHost] = *lease.Spec.HolderIdentity
	}
	return node
}
