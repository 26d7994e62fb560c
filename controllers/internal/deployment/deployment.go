// Package deployment rolls a Deployment from one template to the next by scaling ReplicaSets.
// plan decides and reconcile writes; testdata shows the decisions.
package deployment

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/controllers/internal/ownership"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// workers is few, as upstream's: under load a Deployment's status then sums up several changes of
// its sets, which spares writes that are costly for their managedFields.
const workers = 5

type controller struct {
	*runner.Runner
	deployments kube.CachedClient[*appsv1.Deployment]
	sets        kube.CachedClient[*appsv1.ReplicaSet]
	pods        kube.CachedClient[*corev1.Pod]
	relation    ownership.Relation[*appsv1.Deployment, *appsv1.ReplicaSet]
	creator     *ownership.Creator[*appsv1.Deployment, *appsv1.ReplicaSet]
	queue       *runner.Queue
}

// Register adds the controller.
func Register(r *runner.Runner) {
	c := &controller{
		Runner: r, deployments: runner.CachedClient(r, kube.Deployments), sets: runner.CachedClient(r, kube.ReplicaSets), pods: runner.CachedClient(r, kube.Pods),
	}
	c.relation = ownership.Relation[*appsv1.Deployment, *appsv1.ReplicaSet]{
		Kind: kube.Deployments, Owners: c.deployments, Dependents: c.sets,
		Selector: func(d *appsv1.Deployment) *metav1.LabelSelector { return d.Spec.Selector },
	}
	c.creator = ownership.NewCreator(c.relation, alteredTemplate)
	c.queue = r.Queue(workers, c.reconcile)
	runner.Follow(c.queue, c.deployments)
	c.relation.Follow(c.queue)
	c.pods.OnChange(c.podChanged)
}

// podChanged wakes a Deployment that may be waiting for this pod to end before it recreates.
func (c *controller) podChanged(old, current *corev1.Pod) {
	if old == nil || current != nil && !podstate.Terminal(current) {
		return
	}
	setKey, _ := kube.ReplicaSets.ControllerOf(old)
	if set, ok := c.sets.Get(setKey); ok {
		key, _ := kube.Deployments.ControllerOf(set)
		if d, ok := c.deployments.Get(key); ok && !rolling(d) {
			c.queue.Add(key)
		}
	}
}

func (c *controller) reconcile(ctx context.Context, key kube.Key) (time.Duration, error) {
	d, ok := c.deployments.Get(key)
	if !ok {
		return 0, nil
	}
	sets, err := c.relation.Claim(ctx, d)
	if err != nil {
		return 0, err
	}
	if revision, wanted := rollbackWanted(d); wanted {
		return 0, c.rollBack(ctx, d, sets, revision)
	}
	s := state{deployment: d, sets: sets, withLivePods: c.withLivePods(d, sets)}
	now := c.Clock.Now()
	w := plan(s, now)

	for _, write := range w.update {
		if _, err := c.sets.Update(ctx, write.set); err != nil {
			return 0, err
		}
		c.recordScaling(d, write)
	}
	if w.create != nil {
		_, err = c.creator.Create(ctx, d, w.create.set)
		if err == nil {
			c.recordScaling(d, *w.create)
		} else {
			s.createErr = err
			s.nameHolder, _ = c.sets.Get(kube.KeyOf(w.create.set))
			w = plan(s, now)
		}
	}
	if w.createWarning != "" {
		c.Warning(runner.Reference(kube.Deployments, d), reasonCreateError, w.createWarning)
	}
	if w.updated != nil {
		// The status subresource takes the revision annotation too, and leaves the generation alone.
		_, statusErr := c.deployments.UpdateStatus(ctx, w.updated)
		err = errors.Join(err, statusErr)
	}
	for _, set := range w.remove {
		err = errors.Join(err, c.sets.Delete(ctx, set, metav1.DeleteOptions{}))
	}
	return w.again, err
}

// withLivePods reads only the pods that a plan can depend on, since a set may have thousands.
func (c *controller) withLivePods(d *appsv1.Deployment, sets []*appsv1.ReplicaSet) map[types.UID]bool {
	if rolling(d) {
		return nil
	}
	live := map[types.UID]bool{}
	for _, set := range sets {
		if scaledToZero(set) {
			live[set.UID] = slices.ContainsFunc(c.pods.OwnedBy(set.UID), func(pod *corev1.Pod) bool { return !podstate.Terminal(pod) })
		}
	}
	return live
}

func (c *controller) recordScaling(d *appsv1.Deployment, write setWrite) {
	from, to := write.from, *write.set.Spec.Replicas
	if from == to {
		return
	}
	direction := "up"
	if to < from {
		direction = "down"
	}
	c.Normal(runner.Reference(kube.Deployments, d), "ScalingReplicaSet", fmt.Sprintf("Scaled %s replica set %s from %d to %d", direction, write.set.Name, from, to))
}
