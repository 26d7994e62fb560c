// Package daemonset runs one pod of a DaemonSet on each node that suits it, and rolls them to a new template.
package daemonset

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/controllers/internal/ownership"
	"github.com/miniplane/miniplane/controllers/internal/podcontrol"
	"github.com/miniplane/miniplane/controllers/internal/revision"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const (
	workers   = 4
	hashLabel = appsv1.DefaultDaemonSetUniqueLabelKey
)

type controller struct {
	*runner.Runner
	family    ownership.Family[*appsv1.DaemonSet, *corev1.Pod]
	nodes     kube.CachedClient[*corev1.Node]
	control   *podcontrol.Control[*appsv1.DaemonSet]
	revisions revision.Keeper[*appsv1.DaemonSet]
	// backoffs holds a backoff for each set's key.
	backoffs sync.Map
}

// Register adds the controller.
func Register(r *runner.Runner) {
	c := &controller{Runner: r, nodes: runner.CachedClient(r, kube.Nodes), family: ownership.Family[*appsv1.DaemonSet, *corev1.Pod]{
		Kind: kube.DaemonSets, Owners: runner.CachedClient(r, kube.DaemonSets), Dependents: runner.CachedClient(r, kube.Pods),
		Selector: func(set *appsv1.DaemonSet) *metav1.LabelSelector { return set.Spec.Selector },
		Matters:  podstate.Changed,
	}}
	queue := r.Queue(workers, c.reconcile)
	c.control, c.revisions = podcontrol.New(r, c.family, queue), revision.NewKeeper(r, c.family, hashLabel, queue)
	runner.Follow(queue, c.family.Owners)
	c.family.Follow(queue)
	c.nodes.OnChange(func(old, node *corev1.Node) {
		if old != nil && node != nil && maps.Equal(old.Labels, node.Labels) && equality.Semantic.DeepEqual(old.Spec.Taints, node.Spec.Taints) {
			return
		}
		for _, set := range c.family.Owners.List() {
			if pod := prototype(set); fitOf(pod, old) != fitOf(pod, node) {
				queue.AddObject(set)
			}
		}
	})
}

func (c *controller) reconcile(ctx context.Context, key kube.Key) (time.Duration, error) {
	set, ok := c.family.Owners.Get(key)
	if !ok {
		c.backoffs.Delete(key)
		return 0, nil
	}
	if set.DeletionTimestamp != nil {
		return 0, nil
	}
	history, pods, err := c.revisions.Survey(ctx, set, &set.Spec.Template, set.Status.CollisionCount)
	if err != nil {
		return 0, err
	}
	hash, now := history.Latest.Labels[hashLabel], c.Clock.Now()
	p := plan(set, hash, c.nodes.List(), pods, now)

	if len(p.create) > 0 && c.control.BacksOff(set) {
		p.create = nil
	}
	var born []*corev1.Pod
	for _, node := range p.create[:min(len(p.create), podcontrol.Burst)] {
		born = append(born, podFor(set, hash, node))
	}
	failed, wait := c.dueFailures(set, p.failed, now)
	err = errors.Join(c.control.Create(ctx, set, born...), c.control.Delete(ctx, set, append(p.remove, failed...)...))

	changed := *set
	changed.Status = p.status
	if history.Collisions > 0 {
		changed.Status.CollisionCount = &history.Collisions
	}
	// After a write the counts are out of date, and the write has queued the set again.
	if (err != nil || len(born)+len(p.remove)+len(failed) == 0) && !equality.Semantic.DeepEqual(changed.Status, set.Status) {
		_, statusErr := c.family.Owners.UpdateStatus(ctx, &changed)
		err = errors.Join(err, statusErr)
	}
	err = errors.Join(err, c.revisions.Prune(ctx, history, set.Spec.RevisionHistoryLimit, func(old *appsv1.ControllerRevision) bool {
		return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Labels[hashLabel] == old.Labels[hashLabel] })
	}))
	if wait == 0 || p.Recheck > 0 && p.Recheck < wait {
		wait = p.Recheck
	}
	return wait, err
}

// The pause before a failed pod is replaced doubles on each node, so that a set does not fight a
// kubelet that keeps refusing it.
const (
	firstPause = time.Second
	lastPause  = 15 * time.Minute
)

type backoff map[string]struct {
	last  time.Time
	pause time.Duration
}

// dueFailures returns the failed pods that may be replaced now, and the time until the next may.
func (c *controller) dueFailures(set *appsv1.DaemonSet, failed []*corev1.Pod, now time.Time) (due []*corev1.Pod, wait time.Duration) {
	stored, _ := c.backoffs.LoadOrStore(kube.KeyOf(set), backoff{})
	nodes := stored.(backoff)
	for node, state := range nodes {
		if now.Sub(state.last) > 2*lastPause {
			delete(nodes, node)
		}
	}
	for _, pod := range failed {
		node := nodeOf(pod)
		state := nodes[node]
		if left := state.last.Add(state.pause).Sub(now); left > 0 {
			if wait == 0 || left < wait {
				wait = left
			}
			continue
		}
		state.last, state.pause = now, min(max(2*state.pause, firstPause), lastPause)
		nodes[node], due = state, append(due, pod)
		c.Warning(runner.Reference(kube.DaemonSets, set), "FailedDaemonPod",
			fmt.Sprintf("Found failed daemon pod %s on node %s, will try to kill it", kube.KeyOf(pod), node))
	}
	return due, wait
}
