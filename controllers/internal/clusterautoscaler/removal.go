package clusterautoscaler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const (
	taintCandidate   = "DeletionCandidateOfClusterAutoscaler"
	taintToBeDeleted = "ToBeDeletedByClusterAutoscaler"

	maxRemovals, maxDrains = 10, 1
	// drainDelay lets the scheduler see the taint before a drain starts.
	drainDelay = 5 * time.Second
	evictTime  = 2 * time.Minute
	maxGrace   = 600
	drainTime  = evictTime + (maxGrace+30)*time.Second
)

// A removal is a node on its way out. Each scan takes it one step further.
type removal struct {
	began          time.Time
	drain, deleted bool
	// cordoned says that the cordon is someone else's, and stays if the removal fails.
	cordoned bool
}

// shrink keeps the list of unneeded nodes, and starts to remove those whose time has come.
func (a *autoscaler) shrink(s *snapshot) {
	candidates := s.simulateScaleDown(func(node string) bool { return a.removals[node] != nil }, a.unneeded)
	unneeded := map[string]time.Time{}
	var due []candidate
	for _, v := range candidates {
		if v.obstacle != "" {
			a.refuse(s, runner.Reference(kube.Nodes, v.node), "NoScaleDown", "node is little used, but stays: "+v.obstacle)
			continue
		}
		since := cmp.Or(a.unneeded[v.node.Name], s.now)
		wait := a.ScaleDownUnneededTime
		if !machine.Ready(v.node) {
			wait = a.ScaleDownUnreadyTime
		}
		unneeded[v.node.Name] = since
		if s.now.Sub(since) >= wait && !s.now.Before(a.pausedUntil) {
			due = append(due, v)
		}
	}
	a.unneeded = unneeded

	drains := 0
	for _, r := range a.removals {
		if r.drain {
			drains++
		}
	}
	for _, drain := range []bool{false, true} {
		for _, v := range due {
			if v.empty == drain || len(a.removals) >= maxRemovals || drain && drains >= maxDrains {
				continue
			}
			a.removals[v.node.Name] = &removal{began: s.now, drain: drain, cordoned: v.node.Spec.Unschedulable}
			delete(a.unneeded, v.node.Name)
			a.r.Normal(runner.Reference(kube.Nodes, v.node), "ScaleDown", "marked the node as toBeDeleted/unschedulable")
			if drain {
				drains++
				a.r.Normal(statusReference, "ScaleDown", "Scale-down: removing node "+v.node.Name+", whose pods fit on other nodes")
			} else {
				a.r.Normal(statusReference, "ScaleDownEmpty", fmt.Sprintf("Scale-down: removing empty node %q", v.node.Name))
			}
		}
	}
}

// syncAllTaints ends every scan, whatever it has decided. A removal lives only in memory, so a
// restart would otherwise leave its node cordoned.
func (a *autoscaler) syncAllTaints(ctx context.Context, nodes []*corev1.Node) error {
	return runner.Parallel(nodes, func(node *corev1.Node) error { return a.syncTaints(ctx, node.Name, false) })
}

// syncTaints gives a node the taints and the cordon that its state calls for, and takes away those that it
// no longer does, such as an earlier autoscaler's.
func (a *autoscaler) syncTaints(ctx context.Context, name string, keepCordon bool) error {
	cached, ok := a.nodes.Named(name)
	if !ok {
		return nil
	}
	node := *cached
	taint := func(key string, effect corev1.TaintEffect, wanted bool) (changed bool) {
		ours := func(t corev1.Taint) bool { return t.Key == key }
		changed = slices.ContainsFunc(node.Spec.Taints, ours) != wanted
		if changed && wanted {
			node.Spec.Taints = append(slices.Clip(node.Spec.Taints), corev1.Taint{Key: key, Effect: effect, Value: strconv.FormatInt(a.r.Clock.Now().Unix(), 10)})
		} else if changed {
			node.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), ours)
		}
		return changed
	}
	_, unneeded := a.unneeded[name]
	toBeDeleted := a.removals[name] != nil
	changed := taint(taintCandidate, corev1.TaintEffectPreferNoSchedule, unneeded || toBeDeleted)
	if flipped := taint(taintToBeDeleted, corev1.TaintEffectNoSchedule, toBeDeleted); flipped {
		node.Spec.Unschedulable = toBeDeleted || keepCordon
		changed = true
	}
	if !changed {
		return nil
	}
	_, err := a.nodes.Update(ctx, &node)
	return kube.IgnoreNotFound(err)
}

func (a *autoscaler) advanceRemovals(ctx context.Context, s *snapshot) (err error) {
	for _, name := range slices.Sorted(maps.Keys(a.removals)) {
		r := a.removals[name]
		node, ok := a.nodes.Named(name)
		if !ok {
			delete(a.removals, name)
			continue
		}
		if s.now.Sub(r.began) < drainDelay {
			continue
		}
		if failure := a.remove(ctx, s, node, r); failure != nil {
			delete(a.removals, name)
			a.pause(s.now.Add(a.ScaleDownDelayAfterFailure))
			a.r.Warning(runner.Reference(kube.Nodes, node), "ScaleDownFailed", "failed to drain and delete node: "+failure.Error())
			err = errors.Join(err, a.syncTaints(ctx, name, r.cordoned))
		}
	}
	return err
}

// remove evicts a node's pods, and has it deleted once they are gone.
func (a *autoscaler) remove(ctx context.Context, s *snapshot, node *corev1.Node, r *removal) error {
	g := s.groupOf[node.Name]
	waited := s.now.Sub(r.began)
	if r.deleted {
		return nil // the provider has yet to remove the Node
	}
	if g == nil {
		return errors.New("it is no longer in a group that autoscales")
	}
	pods := slices.DeleteFunc(a.pods.By(kube.PodsByNode, node.Name), func(pod *corev1.Pod) bool {
		// On a node that is not ready no kubelet will ever confirm a deletion.
		return podstate.Terminal(pod) || belongsToNode(pod) || pod.DeletionTimestamp != nil && !machine.Ready(node)
	})
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		var options metav1.DeleteOptions
		if grace := pod.Spec.TerminationGracePeriodSeconds; grace != nil && *grace > maxGrace {
			options.GracePeriodSeconds = new(int64(maxGrace))
		}
		if err := kube.Evict(ctx, a.pods, pod, options); err == nil {
			a.r.Normal(runner.Reference(kube.Pods, pod), "ScaleDown", "deleting pod for node scale down")
		} else if waited >= evictTime {
			return fmt.Errorf("evicting pod %s: %w", kube.KeyOf(pod), err)
		}
	}
	switch {
	case len(pods) > 0 && waited >= drainTime:
		return fmt.Errorf("pod %s has not stopped", kube.KeyOf(pods[0]))
	case len(pods) > 0:
		return nil
	}
	if err := g.DeleteNodes(ctx, []*corev1.Node{node}); err != nil {
		return err
	}
	r.deleted = true
	a.pause(s.now.Add(a.ScaleDownDelayAfterDelete))
	a.r.Normal(statusReference, "ScaleDown", "Scale-down: node "+node.Name+" removed")
	return nil
}
