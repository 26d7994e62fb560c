package play

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
	"github.com/miniplane/miniplane/sim/internal/scenario"
)

// An upgrade replaces a group's nodes in batches, as the clouds do. For each batch it adds the surge, drains
// and deletes the old nodes, and adds the rest. A new node is in the zone of the one that it replaces.
type upgrade struct {
	*actor
	group              string
	surge, unavailable int
	// old has the nodes whose batch has yet to begin, batch those being replaced, and owed those of them whose
	// replacement is ordered once they are gone.
	old, batch, owed []*corev1.Node
	// known has the names of all the old nodes.
	known sets.Set[string]
	// held has the nodes that it keeps from the autoscaler.
	held []string
	// stuck says what it last waited for.
	stuck string
}

func (a *actor) beginUpgrade(step *scenario.Upgrade) (string, error) {
	old := a.cluster.Nodes.By(machine.ByGroup, step.NodeGroup)
	if len(old) == 0 {
		var groups []string
		for _, group := range a.cluster.Groups.List() {
			groups = append(groups, group.Name)
		}
		return "", fmt.Errorf("no node is in a group named %s; the groups are: %s", step.NodeGroup, strings.Join(groups, ", "))
	}
	u := &upgrade{actor: a, group: step.NodeGroup, surge: step.MaxSurge.Of(len(old)), unavailable: step.MaxUnavailable.Of(len(old)), old: old, known: sets.New[string]()}
	for _, node := range old {
		u.known.Insert(node.Name)
	}
	title := "the upgrade of " + step.NodeGroup
	a.underWay = append(a.underWay, &task{u, title, step.MayBlock})
	return title + " begins", nil
}

func (u *upgrade) advance(ctx context.Context) (finished bool, _ error) {
	gone := func(node *corev1.Node) bool {
		_, exists := u.cluster.Nodes.Named(node.Name)
		return !exists
	}
	u.old, u.batch = slices.DeleteFunc(u.old, gone), slices.DeleteFunc(u.batch, gone)
	err := u.holdNodes(ctx)
	if u.stuck = u.awaited(); err != nil || u.stuck != "" {
		return false, err
	}
	if len(u.batch)+len(u.owed) == 0 {
		if len(u.old) == 0 {
			return true, u.releaseNodes(ctx)
		}
		size := min(u.surge+u.unavailable, len(u.old))
		surge := min(u.surge, size)
		u.batch, u.owed, u.old = slices.Clone(u.old[:size]), slices.Clone(u.old[surge:size]), u.old[size:]
		if surge > 0 {
			return false, u.order(ctx, u.batch[:surge])
		}
	}
	return false, u.retire(ctx)
}

// holdNodes keeps the autoscaler from taking the surge for nodes to spare.
func (u *upgrade) holdNodes(ctx context.Context) (err error) {
	for _, node := range u.cluster.Nodes.By(machine.ByGroup, u.group) {
		if node.Annotations[machine.AnnotationKeep] != "true" {
			u.held, err = append(u.held, node.Name), cmp.Or(err, u.annotateKeep(ctx, node.Name, "true"))
		}
	}
	return err
}

func (u *upgrade) releaseNodes(ctx context.Context) (err error) {
	for _, name := range u.held {
		err = cmp.Or(err, u.annotateKeep(ctx, name, ""))
	}
	return err
}

func (u *upgrade) annotateKeep(ctx context.Context, node, value string) error {
	return kube.IgnoreNotFound(u.patchNode(ctx, node, kube.AnnotationPatch(machine.AnnotationKeep, value)))
}

// awaited says what is wrong with the new nodes, if anything is.
func (u *upgrade) awaited() string {
	group, ok := u.cluster.Groups.Named(u.group)
	switch {
	case !ok:
		return "the group is gone"
	case group.Status.Replicas < group.Spec.Replicas:
		return "a new node has not arrived"
	}
	for _, node := range u.cluster.Nodes.By(machine.ByGroup, u.group) {
		if !u.known.Has(node.Name) && !machine.Ready(node) {
			return "the new node " + node.Name + " is not Ready"
		}
	}
	return ""
}

// retire drains the batch, deletes those of its nodes that are empty and, with the last, orders what is owed.
func (u *upgrade) retire(ctx context.Context) (err error) {
	// Even a drain that nothing holds up takes a moment, in which the surge is paid for.
	begins := false
	for _, node := range u.batch {
		if current, _ := u.cluster.Nodes.Named(node.Name); current != nil && !current.Spec.Unschedulable {
			begins, err = true, cmp.Or(err, u.cordon(ctx, node.Name, true))
		}
	}
	var blocks []Block
	for _, node := range u.batch {
		left, evictErr := u.evictFrom(ctx, node.Name)
		if err = cmp.Or(err, evictErr); err != nil {
			return err
		}
		if len(left) > 0 {
			blocks = append(blocks, left...)
			u.stuck = firstOf(blocks, "pod")
		}
		if len(left) > 0 || begins {
			continue
		}
		err = kube.IgnoreNotFound(kube.For(u.cluster.Client, kube.Nodes).Delete(ctx, kube.KeyOf(node), metav1.DeleteOptions{}))
		err = cmp.Or(err, u.settle(ctx))
	}
	if err == nil && u.stuck == "" && !begins {
		err = u.order(ctx, u.owed)
		u.batch, u.owed = nil, nil
	}
	return err
}

// order asks for a node in the zone of each of some.
func (u *upgrade) order(ctx context.Context, replaced []*corev1.Node) error {
	group, ok := u.cluster.Groups.Named(u.group)
	if !ok || len(replaced) == 0 {
		return nil
	}
	var zones []string
	for _, node := range replaced {
		zones = append(zones, node.Labels[corev1.LabelTopologyZone])
	}
	group = group.DeepCopy()
	machine.Order(group, u.cluster.Nodes.By(machine.ByGroup, u.group), zones)
	_, err := kube.For(u.cluster.Client, kube.NodeGroups).Update(ctx, group)
	return cmp.Or(err, u.settle(ctx))
}

func (u *upgrade) left() string {
	if old := len(u.old) + len(u.batch); u.stuck == "" && old > 0 {
		return "the scenario ends with " + phrase.Count(old, "old node") + " left"
	}
	return u.stuck
}
