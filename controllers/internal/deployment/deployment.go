// Package deployment rolls a Deployment from one template to the next by scaling ReplicaSets.
package deployment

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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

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
	family      ownership.Family[*appsv1.Deployment, *appsv1.ReplicaSet]
	maker       *ownership.Maker[*appsv1.Deployment, *appsv1.ReplicaSet]
	queue       *runner.Queue
}

// Register adds the controller.
func Register(r *runner.Runner) {
	c := &controller{
		Runner: r, deployments: runner.CachedClient(r, kube.Deployments), sets: runner.CachedClient(r, kube.ReplicaSets), pods: runner.CachedClient(r, kube.Pods),
	}
	c.family = ownership.Family[*appsv1.Deployment, *appsv1.ReplicaSet]{
		Kind: kube.Deployments, Owners: c.deployments, Dependents: c.sets,
		Selector: func(d *appsv1.Deployment) *metav1.LabelSelector { return d.Spec.Selector },
	}
	c.maker = ownership.NewMaker(c.family, alteredTemplate)
	c.queue = r.Queue(workers, c.reconcile)
	runner.Follow(c.queue, c.deployments)
	c.family.Follow(c.queue)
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
	sets, err := c.family.Claim(ctx, d)
	if err != nil {
		return 0, err
	}
	r := newRollout(d, sets, c.Clock.Now())
	if d.DeletionTimestamp == nil {
		r.step(c.hasLivePods)
		if err := c.resize(ctx, r); err != nil {
			return 0, err
		}
		err = c.create(ctx, r)
	}
	updated, again := r.report()
	if !equality.Semantic.DeepEqual(updated.Status, d.Status) || !maps.Equal(updated.Annotations, d.Annotations) {
		// The status subresource takes the revision annotation too, and leaves the generation alone.
		_, statusErr := c.deployments.UpdateStatus(ctx, updated)
		err = errors.Join(err, statusErr)
	}
	for _, set := range r.expired() {
		err = errors.Join(err, c.sets.Delete(ctx, set, metav1.DeleteOptions{}))
	}
	return again, err
}

func (c *controller) hasLivePods(set *appsv1.ReplicaSet) bool {
	return slices.ContainsFunc(c.pods.OwnedBy(set.UID), func(pod *corev1.Pod) bool { return !podstate.Terminal(pod) })
}

// resize writes the sets that the step changed.
func (c *controller) resize(ctx context.Context, r *rollout) error {
	for _, s := range r.all() {
		if s.stored == nil || !s.changed() {
			continue
		}
		if _, err := c.sets.Update(ctx, s.ReplicaSet); err != nil {
			return err
		}
		c.announce(r.Deployment, s.Name, *s.stored.Spec.Replicas, s.size())
	}
	return nil
}

// create writes the set that the step called for, if any.
func (c *controller) create(ctx context.Context, r *rollout) error {
	s := r.current
	if s == nil || s.stored != nil {
		return nil
	}
	_, err := c.maker.Create(ctx, r.Deployment, s.ReplicaSet)
	if err == nil {
		r.progressing(corev1.ConditionTrue, reasonCreated, fmt.Sprintf("Created new replica set %q", s.Name))
		c.announce(r.Deployment, s.Name, 0, s.size())
		return nil
	}
	r.current = nil
	switch {
	case apierrors.IsAlreadyExists(err):
		taken, ok := c.sets.Get(kube.KeyOf(s))
		if ok && (!metav1.IsControlledBy(taken, r.Deployment) || !sameTemplate(taken, r.Deployment)) {
			r.status.CollisionCount = new(ptr.Deref(r.status.CollisionCount, 0) + 1)
		}
	case !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		message := fmt.Sprintf("Failed to create new replica set %q: %v", s.Name, err)
		r.progressing(corev1.ConditionFalse, reasonCreateError, message)
		c.Warning(runner.Reference(kube.Deployments, r.Deployment), reasonCreateError, message)
	}
	return err
}

func (c *controller) announce(d *appsv1.Deployment, set string, from, to int32) {
	if from == to {
		return
	}
	direction := "up"
	if to < from {
		direction = "down"
	}
	c.Normal(runner.Reference(kube.Deployments, d), "ScalingReplicaSet", fmt.Sprintf("Scaled %s replica set %s from %d to %d", direction, set, from, to))
}
