// Package daemonset runs one pod of a DaemonSet on each node that suits it, and rolls them to a new template.
// plan decides and reconcile writes; testdata shows the decisions.
package daemonset

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/controllers/internal/ownership"
	"github.com/miniplane/miniplane/controllers/internal/podcontrol"
	"github.com/miniplane/miniplane/controllers/internal/revision"
	"github.com/miniplane/miniplane/controllers/internal/syncmap"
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
	relation  ownership.Relation[*appsv1.DaemonSet, *corev1.Pod]
	nodes     kube.CachedClient[*corev1.Node]
	control   *podcontrol.Control[*appsv1.DaemonSet]
	revisions revision.Keeper[*appsv1.DaemonSet]
	backoffs  syncmap.Map[kube.Key, backoffs]
}

// Register adds the controller.
func Register(r *runner.Runner) {
	c := &controller{Runner: r, nodes: runner.CachedClient(r, kube.Nodes), relation: ownership.Relation[*appsv1.DaemonSet, *corev1.Pod]{
		Kind: kube.DaemonSets, Owners: runner.CachedClient(r, kube.DaemonSets), Dependents: runner.CachedClient(r, kube.Pods),
		Selector: func(set *appsv1.DaemonSet) *metav1.LabelSelector { return set.Spec.Selector },
		Relevant: podstate.Changed,
	}}
	queue := r.Queue(workers, c.reconcile)
	c.control = podcontrol.New(r, c.relation, queue)
	c.revisions = revision.NewKeeper(r, c.relation, hashLabel, queue)
	runner.Follow(queue, c.relation.Owners)
	c.relation.Follow(queue)
	c.nodes.OnChange(func(old, node *corev1.Node) {
		if old != nil && node != nil && maps.Equal(old.Labels, node.Labels) && equality.Semantic.DeepEqual(old.Spec.Taints, node.Spec.Taints) {
			return
		}
		for _, set := range c.relation.Owners.List() {
			if pod := prototype(set); fitOf(pod, old) != fitOf(pod, node) {
				queue.AddObject(set)
			}
		}
	})
}

func (c *controller) reconcile(ctx context.Context, key kube.Key) (time.Duration, error) {
	set, ok := c.relation.Owners.Get(key)
	if !ok {
		c.backoffs.Delete(key)
		return 0, nil
	}
	if set.DeletionTimestamp != nil {
		return 0, nil
	}
	history, pods, err := c.revisions.Sync(ctx, set, &set.Spec.Template, set.Status.CollisionCount)
	if err != nil {
		return 0, err
	}
	s := state{set: set, hash: history.Latest.Labels[hashLabel], collisions: history.Collisions, nodes: c.nodes.List(), pods: pods}
	s.backoffs, _ = c.backoffs.Load(key)
	w := plan(s, c.Clock.Now())
	c.backoffs.Store(key, w.backoffs)

	if len(w.create) > 0 {
		if paused := c.control.BacksOff(set); paused {
			w.create = nil
		}
	}
	for _, pod := range w.removeFailed {
		c.Warning(runner.Reference(kube.DaemonSets, set), "FailedDaemonPod",
			fmt.Sprintf("Found failed daemon pod %s on node %s, will try to kill it", kube.KeyOf(pod), nodeOf(pod)))
	}
	remove := append(w.remove, w.removeFailed...)
	createErr := c.control.Create(ctx, set, w.create...)
	deleteErr := c.control.Delete(ctx, set, remove...)
	err = errors.Join(createErr, deleteErr)

	// After a write the counts are out of date, and the write has queued the set again.
	if (err != nil || len(w.create)+len(remove) == 0) && !equality.Semantic.DeepEqual(w.status, set.Status) {
		changed := *set
		changed.Status = w.status
		_, statusErr := c.relation.Owners.UpdateStatus(ctx, &changed)
		err = errors.Join(err, statusErr)
	}
	pruneErr := c.revisions.Prune(ctx, history, set.Spec.RevisionHistoryLimit, func(old *appsv1.ControllerRevision) bool {
		return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Labels[hashLabel] == old.Labels[hashLabel] })
	})
	return w.again, errors.Join(err, pruneErr)
}
