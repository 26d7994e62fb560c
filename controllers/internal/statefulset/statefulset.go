// Package statefulset gives each pod of a StatefulSet a lasting name and lasting claims, and starts,
// stops and updates the pods in order. It never makes a pod while another of that name exists.
//
// plan decides on the pods, planClaims on one pod's claims, and reconcile writes; testdata shows the decisions.
package statefulset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/controllers/internal/ownership"
	"github.com/miniplane/miniplane/controllers/internal/podcontrol"
	"github.com/miniplane/miniplane/controllers/internal/revision"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/model/podtemplate"
	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const workers = 8

type controller struct {
	*runner.Runner
	relation  ownership.Relation[*appsv1.StatefulSet, *corev1.Pod]
	claims    kube.CachedClient[*corev1.PersistentVolumeClaim]
	nodes     kube.CachedClient[*corev1.Node]
	control   *podcontrol.Control[*appsv1.StatefulSet]
	revisions revision.Keeper[*appsv1.StatefulSet]
}

// Register adds the controller.
func Register(r *runner.Runner) {
	c := &controller{Runner: r, claims: runner.CachedClient(r, kube.PersistentVolumeClaims), nodes: runner.CachedClient(r, kube.Nodes)}
	c.relation = ownership.Relation[*appsv1.StatefulSet, *corev1.Pod]{
		Kind: kube.StatefulSets, Owners: runner.CachedClient(r, kube.StatefulSets), Dependents: runner.CachedClient(r, kube.Pods),
		Selector: func(set *appsv1.StatefulSet) *metav1.LabelSelector { return set.Spec.Selector },
		Adoptable: func(set *appsv1.StatefulSet, pod *corev1.Pod) bool {
			_, ok := ordinalOf(set, pod)
			return ok
		},
		Relevant: podstate.Changed,
	}
	queue := r.Queue(workers, c.reconcile)
	c.control = podcontrol.New(r, c.relation, queue)
	c.revisions = revision.NewKeeper(r, c.relation, podtemplate.HashLabel, queue)
	c.control.Describe = func(set *appsv1.StatefulSet, verb podcontrol.Verb, pod string, err error) string {
		return fmt.Sprintf("%s Pod %s in StatefulSet %s %s", strings.ToLower(string(verb)), pod, set.Name, outcome("successful", err))
	}
	runner.Follow(queue, c.relation.Owners)
	c.relation.Follow(queue)
	c.relation.Dependents.OnChange(func(old, current *corev1.Pod) {
		if current == nil {
			c.warnIfForced(old)
			// It may have held the name of a pod of a set that it did not belong to.
			if i := strings.LastIndex(old.Name, "-"); i > 0 {
				if set, ok := c.relation.Owners.Get(kube.Key{Namespace: old.Namespace, Name: old.Name[:i]}); ok {
					queue.AddObject(set)
				}
			}
		}
	})
	c.claims.OnChange(func(old, current *corev1.PersistentVolumeClaim) {
		if current == nil {
			for _, set := range c.relation.Owners.InNamespace(old.Namespace) {
				if strings.Contains(old.Name, "-"+set.Name+"-") {
					queue.AddObject(set)
				}
			}
		}
	})
}

func outcome(success string, err error) string {
	if err != nil {
		return "failed error: " + err.Error()
	}
	return success
}

func (c *controller) reconcile(ctx context.Context, key kube.Key) (time.Duration, error) {
	set, ok := c.relation.Owners.Get(key)
	if !ok {
		return 0, nil
	}
	history, pods, err := c.revisions.Sync(ctx, set, &set.Spec.Template, set.Status.CollisionCount)
	if err != nil {
		return 0, err
	}
	current := history.Latest
	if i := slices.IndexFunc(history.Earlier, func(old *appsv1.ControllerRevision) bool { return old.Name == set.Status.CurrentRevision }); i >= 0 {
		current = history.Earlier[i]
	}
	s := state{set: set, pods: pods, current: current, update: history.Latest.Name}
	now := c.Clock.Now()
	w := plan(s, now)
	err = c.apply(ctx, set, w)

	// Read again, so that the status shows the pods just created and deleted.
	s.pods = ownership.Controlled(c.relation.Dependents.Cache, set)
	status, again := statusOf(s, now)
	status.CollisionCount = &history.Collisions
	if !equality.Semantic.DeepEqual(status, set.Status) {
		changed := *set
		changed.Status = status
		_, statusErr := c.relation.Owners.UpdateStatus(ctx, &changed)
		err = errors.Join(err, statusErr)
	}
	pruneErr := c.revisions.Prune(ctx, history, set.Spec.RevisionHistoryLimit, func(old *appsv1.ControllerRevision) bool {
		return old == current || slices.ContainsFunc(s.pods, func(pod *corev1.Pod) bool { return revisionOf(pod) == old.Name })
	})
	return clock.Sooner(w.again, again), errors.Join(err, pruneErr)
}

func (c *controller) apply(ctx context.Context, set *appsv1.StatefulSet, w work) error {
	if err := runner.Parallel(w.checkClaims, func(pod *corev1.Pod) error { return c.syncClaims(ctx, set, pod) }); err != nil {
		return err
	}
	if err := runner.Parallel(w.relabel, func(pod *corev1.Pod) error { return c.updatePod(ctx, set, pod) }); err != nil {
		return err
	}
	if w.err != nil {
		return w.err
	}
	createErr := c.createPods(ctx, set, w.create)
	deleteErr := c.control.Delete(ctx, set, w.remove...)
	return errors.Join(createErr, deleteErr)
}

func (c *controller) updatePod(ctx context.Context, set *appsv1.StatefulSet, pod *corev1.Pod) error {
	_, err := c.relation.Dependents.Update(ctx, pod)
	about, message := runner.Reference(kube.StatefulSets, set), c.control.Describe(set, "Update", pod.Name, err)
	if err == nil {
		c.Normal(about, "SuccessfulUpdate", message)
	} else if !apierrors.IsConflict(err) {
		c.Warning(about, "FailedUpdate", message)
	}
	return err
}

// createPods creates the pods that need not wait for a claim to go, each after its claims.
func (c *controller) createPods(ctx context.Context, set *appsv1.StatefulSet, pods []*corev1.Pod) error {
	var free []*corev1.Pod
	for _, pod := range pods {
		switch claim := blockingClaim(pod, c.claimsOf(set, pod)); {
		case claim == nil:
			free = append(free, pod)
		case claim.DeletionTimestamp != nil:
			c.Warning(runner.Reference(kube.StatefulSets, set), "FailedCreate",
				c.control.Describe(set, podcontrol.Create, pod.Name, fmt.Errorf("pvc %s is being deleted", claim.Name)))
		}
	}
	err := runner.Parallel(free, func(pod *corev1.Pod) error {
		return c.createClaims(ctx, set, pod, missingClaims(set, pod, c.claimsOf(set, pod)))
	})
	if err != nil {
		return err
	}
	return c.control.Create(ctx, set, free...)
}

// claimsOf returns those of a pod's claims that exist.
func (c *controller) claimsOf(set *appsv1.StatefulSet, pod *corev1.Pod) (claims []*corev1.PersistentVolumeClaim) {
	for i := range set.Spec.VolumeClaimTemplates {
		if claim, ok := c.claims.Get(claimKey(&set.Spec.VolumeClaimTemplates[i], pod)); ok {
			claims = append(claims, claim)
		}
	}
	return claims
}

func (c *controller) syncClaims(ctx context.Context, set *appsv1.StatefulSet, pod *corev1.Pod) error {
	create, update := planClaims(set, pod, c.claimsOf(set, pod))
	if len(create) > 0 {
		if err := c.createClaims(ctx, set, pod, create); err != nil {
			return err
		}
		_, update = planClaims(set, pod, c.claimsOf(set, pod)) // the new ones may need owners too
	}
	for _, claim := range update {
		if _, err := c.claims.Update(ctx, claim); err != nil {
			return err
		}
	}
	return nil
}

func (c *controller) createClaims(ctx context.Context, set *appsv1.StatefulSet, pod *corev1.Pod, claims []*corev1.PersistentVolumeClaim) error {
	for _, claim := range claims {
		_, err := c.claims.Create(ctx, claim)
		about := runner.Reference(kube.StatefulSets, set)
		message := fmt.Sprintf("create Claim %s Pod %s in StatefulSet %s %s", claim.Name, pod.Name, set.Name, outcome("success", err))
		if err != nil {
			c.Warning(about, "FailedCreate", message)
			return err
		}
		c.Normal(about, "SuccessfulCreate", message)
	}
	return nil
}
