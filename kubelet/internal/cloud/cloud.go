// Package cloud is the simulated cloud: it makes and removes the nodes of each NodeGroup, and gives
// load balancers their addresses. It runs in the cluster's first kubelet, so that there are nodes
// whichever controllers are off.
//
// Like a real cloud it drains nothing: a group that shrinks loses its highest-numbered nodes at once.
package cloud

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/kubelet/internal/host"
)

type cloud struct {
	r      *runner.Runner
	host   *host.Host
	groups kube.CachedClient[*miniplanev1.NodeGroup]
	nodes  kube.CachedClient[*corev1.Node]
	// states needs no lock: the queue has one worker.
	states map[string]*groupState
}

// groupState is what the cloud remembers of a group.
type groupState struct {
	uid types.UID
	// expected holds the nodes that should exist.
	expected sets.Set[string]
	// requestedAt holds the time at which each missing node was asked for, oldest first.
	requestedAt []time.Time
}

// Register adds the cloud's loops.
func Register(r *runner.Runner, h *host.Host) {
	if h.Joined {
		return // it is never the first
	}
	registerBalancers(r, h)
	c := &cloud{r: r, host: h, groups: runner.CachedClient(r, kube.NodeGroups), nodes: runner.CachedClient(r, kube.Nodes), states: map[string]*groupState{}}
	queue := r.Queue(1, c.reconcile)
	runner.Follow(queue, c.groups)
	c.nodes.OnChange(func(old, current *corev1.Node) {
		if old != nil && current != nil && machine.Ready(old) == machine.Ready(current) {
			return
		}
		if group, ok := kube.NodeGroups.ControllerOf(cmp.Or(current, old)); ok {
			queue.Add(group)
		}
	})
}

func (c *cloud) reconcile(ctx context.Context, key kube.Key) (time.Duration, error) {
	if !c.host.First() {
		return 0, nil
	}
	group, _ := c.groups.Get(key)
	nodes, leftovers := c.members(key.Name, group)
	if group == nil && len(leftovers) > 0 {
		if gone, err := c.groups.Gone(ctx, key); !gone {
			return 0, err
		}
	}
	err := c.remove(ctx, leftovers)
	if err != nil || group == nil {
		delete(c.states, key.Name)
		return 0, err
	}
	if group.DeletionTimestamp != nil {
		return 0, nil // the garbage collector decides about its nodes
	}
	group, state, err := c.shrinkByDeleted(ctx, group, nodes)
	if err != nil {
		return 0, err
	}

	wanted := int(max(group.Spec.Replicas, 0))
	if surplus := nodes[min(wanted, len(nodes)):]; len(surplus) > 0 {
		state.expected.Delete(names(surplus)...)
		err = c.remove(ctx, surplus)
	}
	arrived, again := state.requestNodes(wanted-len(nodes), &group.Spec, c.r.Clock.Now())
	err = errors.Join(err, c.add(ctx, group, state, nodes, arrived))
	return again, errors.Join(err, c.updateStatus(ctx, group))
}

// members returns a group's nodes by number, and apart from them those of a deleted group of that name.
func (c *cloud) members(name string, group *miniplanev1.NodeGroup) (nodes, leftovers []*corev1.Node) {
	for _, node := range c.nodes.By(machine.ByGroup, name) {
		switch {
		case node.DeletionTimestamp != nil:
		case group != nil && metav1.IsControlledBy(node, group):
			nodes = append(nodes, node)
		default:
			leftovers = append(leftovers, node)
		}
	}
	slices.SortStableFunc(nodes, func(a, b *corev1.Node) int { return machine.Number(a.Name) - machine.Number(b.Name) })
	return nodes, leftovers
}

// shrinkByDeleted lowers a group's size by the nodes that someone else has deleted.
func (c *cloud) shrinkByDeleted(ctx context.Context, group *miniplanev1.NodeGroup, nodes []*corev1.Node) (*miniplanev1.NodeGroup, *groupState, error) {
	present := sets.New(names(nodes)...)
	restarted := c.states[group.Name] == nil
	// Until the group has been seen once, its status tells what was deleted while no kubelet ran.
	lost := int(group.Status.Replicas) - len(nodes)
	retired := machine.NextNumber(group, nil) - 1
	state := c.states[group.Name]
	if state == nil || state.uid != group.UID {
		state = &groupState{uid: group.UID}
	} else {
		gone := state.expected.Difference(present)
		lost = len(gone)
		for name := range gone {
			retired = max(retired, machine.Number(name))
		}
	}
	if restarted && lost > 0 {
		lost -= c.countDamaged(ctx, group, present, machine.NextNumber(group, nodes)+lost)
	}
	if lost > 0 && int(group.Spec.Replicas) > len(nodes) {
		group = group.DeepCopy()
		group.Spec.Replicas = max(group.Spec.Replicas-int32(lost), int32(len(nodes)))
		metav1.SetMetaDataAnnotation(&group.ObjectMeta, machine.AnnotationRetired, strconv.Itoa(retired))
		var err error
		group, err = c.groups.Update(ctx, group)
		if err != nil {
			return nil, nil, err
		}
	}
	state.expected = present
	c.states[group.Name] = state
	return group, state, nil
}

// countDamaged counts the nodes that lists leave out although nobody has deleted them, up to a number.
func (c *cloud) countDamaged(ctx context.Context, group *miniplanev1.NodeGroup, present sets.Set[string], below int) (damaged int) {
	for number := max(1, below-miniplanev1.MaxNodes); number < below; number++ {
		if name := machine.OfGroup(group, number).Name; !present.Has(name) {
			if _, err := c.nodes.Gone(ctx, kube.Key{Name: name}); apierrors.IsStoreReadError(err) {
				damaged++
			}
		}
	}
	return damaged
}

// requestNodes keeps one request for each missing node. It returns how many are due, and the time to the next.
func (state *groupState) requestNodes(missing int, spec *miniplanev1.NodeGroupSpec, now time.Time) (arrived int, next time.Duration) {
	missing = min(max(missing, 0), miniplanev1.MaxNodes)
	if spec.OutOfStock {
		missing = 0
	}
	state.requestedAt = state.requestedAt[:min(missing, len(state.requestedAt))]
	for len(state.requestedAt) < missing {
		state.requestedAt = append(state.requestedAt, now)
	}
	for _, requested := range state.requestedAt {
		if left := requested.Add(spec.ProvisioningTime.Duration).Sub(now); left > 0 {
			return arrived, left
		}
		arrived++
	}
	return arrived, 0
}

func (c *cloud) add(ctx context.Context, group *miniplanev1.NodeGroup, state *groupState, nodes []*corev1.Node, count int) error {
	var fresh []*corev1.Node
	for number := machine.NextNumber(group, nodes); len(fresh) < count; number++ {
		node := machine.OfGroup(group, number)
		if _, taken := c.nodes.Named(node.Name); taken || machine.Skipped(group, number) {
			continue
		}
		// Addresses are taken here, so that they follow the numbers.
		if _, _, err := c.host.Addresses.Node(ctx, node.Name); err != nil {
			return err
		}
		fresh = append(fresh, node)
	}
	made := make([]bool, len(fresh))
	err := runner.Parallel(fresh, func(node *corev1.Node) error {
		err := c.host.Create(ctx, node)
		made[slices.Index(fresh, node)] = err == nil
		return err
	})
	for i, node := range fresh {
		if made[i] {
			state.expected.Insert(node.Name)
			state.requestedAt = state.requestedAt[1:]
		}
	}
	if err != nil {
		c.r.Warning(runner.Reference(kube.NodeGroups, group), "FailedCreate", "Error creating nodes: "+firstOf(err).Error())
	}
	return err
}

func firstOf(err error) error {
	var joined interface{ Unwrap() []error }
	if errors.As(err, &joined) {
		return joined.Unwrap()[0]
	}
	return err
}

func (c *cloud) remove(ctx context.Context, nodes []*corev1.Node) error {
	return runner.Parallel(nodes, func(node *corev1.Node) error { return c.nodes.Delete(ctx, node, metav1.DeleteOptions{}) })
}

func (c *cloud) updateStatus(ctx context.Context, group *miniplanev1.NodeGroup) error {
	nodes, _ := c.members(group.Name, group)
	status := miniplanev1.NodeGroupStatus{ObservedGeneration: group.Generation, Replicas: int32(len(nodes))}
	for _, node := range nodes {
		if machine.Ready(node) {
			status.ReadyReplicas++
		}
	}
	if status == group.Status {
		return nil
	}
	group = group.DeepCopy()
	group.Status = status
	_, err := c.groups.UpdateStatus(ctx, group)
	return err
}

func names(nodes []*corev1.Node) []string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return names
}
