package clusterautoscaler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// A removal is a node on its way out. Each scan takes it one step further.
type removal struct {
	began, drained          time.Time
	drain, planned, deleted bool
	// waves is what is left of the drain.
	waves []*wave
}

// shrink starts to remove the nodes whose time has come.
func (a *autoscaler) shrink(s *snapshot) {
	staying, going := s.planScaleDown(&a.shrinking)
	for _, c := range staying {
		a.refuse(s, runner.Reference(kube.Nodes, c.node), "NoScaleDown", "node is little used, but stays: "+c.obstacle)
	}
	for _, c := range going {
		name := c.node.Name
		a.removals[name] = &removal{began: s.now, drain: !c.empty}
		a.cordoned[name] = c.node.Spec.Unschedulable
		delete(a.unneeded, name)
		a.pause(s.groupOf[name], s.now.Add(a.ScaleDownDelayAfterDelete))
		a.r.Normal(runner.Reference(kube.Nodes, c.node), "ScaleDown", "marked the node as toBeDeleted/unschedulable")
		if c.empty {
			a.r.Normal(statusReference, "ScaleDownEmpty", fmt.Sprintf("Scale-down: removing empty node %q", name))
		} else {
			a.r.Normal(statusReference, "ScaleDown", "Scale-down: removing node "+name+", whose pods fit on other nodes")
		}
	}
}

// pause holds up removals after something has happened in a group: in that one, or in all.
func (a *autoscaler) pause(g *group, until time.Time) {
	paused := &a.pausedUntil
	if a.ScaleDownDelayTypeLocal {
		if g == nil {
			return
		}
		paused = &g.pausedUntil
	}
	if until.After(*paused) {
		*paused = until
	}
}

func (a *autoscaler) advanceRemovals(ctx context.Context, s *snapshot) {
	for _, name := range slices.Sorted(maps.Keys(a.removals)) {
		r := a.removals[name]
		node, ok := a.nodes.Named(name)
		if !ok {
			delete(a.removals, name)
			delete(a.cordoned, name)
			continue
		}
		if g := s.groupOf[name]; g != nil && r.deleted {
			g.deleted++
		}
		// A node whose machine is gone is in no snapshot, and the provider has yet to remove it.
		if r.deleted || s.cluster.Node(name) == nil || s.now.Sub(r.began) < a.NodeDeleteDelayAfterTaint {
			continue
		}
		if failure := a.remove(ctx, s, node, r); failure != nil {
			delete(a.removals, name)
			a.pause(s.groupOf[name], s.now.Add(a.ScaleDownDelayAfterFailure))
			a.r.Warning(runner.Reference(kube.Nodes, node), "ScaleDownFailed", "failed to drain and delete node: "+failure.Error())
		}
	}
}

// remove evicts a node's pods, and has it deleted once they are gone.
func (a *autoscaler) remove(ctx context.Context, s *snapshot, node *corev1.Node, r *removal) error {
	g := s.groupOf[node.Name]
	if g == nil {
		return errors.New("it is no longer in a group that autoscales")
	}
	if !r.planned {
		// Pods may have come, or changed, before the taint took hold.
		n := s.cluster.Node(node.Name)
		if why := s.blocker(n, nil); why != "" {
			return errors.New(why)
		}
		if pods := s.movable(n); !r.drain && len(pods) > 0 {
			return fmt.Errorf("it is no longer empty: it has pod %s", kube.KeyOf(pods[0]))
		}
		r.planned, r.waves = true, s.waves(n, r.drain)
	}
	for ; len(r.waves) > 0; r.waves = r.waves[1:] {
		if done, err := a.advanceWave(ctx, s.now, node, r.waves[0]); !done {
			return err
		}
	}
	if r.drained.IsZero() {
		r.drained = s.now
	}
	if delaysDeletion(node) && s.now.Sub(r.drained) < a.NodeDeletionDelayTimeout {
		return nil
	}
	if err := g.DeleteNodes(ctx, []*corev1.Node{node}); err != nil {
		return err
	}
	r.deleted = true
	g.deleted++
	a.r.Normal(statusReference, "ScaleDown", "Scale-down: node "+node.Name+" removed")
	return nil
}

// delaysDeletion reports whether someone has asked for time with a node before it goes.
func delaysDeletion(node *corev1.Node) bool {
	for key := range node.Annotations {
		if strings.HasPrefix(key, "delay-deletion."+annotationPrefix) {
			return true
		}
	}
	return false
}
