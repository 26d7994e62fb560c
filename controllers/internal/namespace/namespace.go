// Package namespace empties a namespace that is being deleted, pods first, and then lets it go.
// It starts at once, where upstream waits five seconds for its apiservers' caches.
package namespace

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/controllers/internal/inventory"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const (
	workers = 8
	// While a namespace has more than manyPods, what is left in it is counted every recountEvery, and
	// not for each pod that goes.
	manyPods     = 100
	recountEvery = time.Second
	// lookAgain is the wait for what no watch would tell of: an extension apiserver, or one of its objects.
	lookAgain = 30 * time.Second
)

type controller struct {
	*runner.Runner
	inventory  *inventory.Inventory
	namespaces kube.CachedClient[*corev1.Namespace]
	pods       kube.CachedClient[*corev1.Pod]
}

// Register adds the controller.
func Register(r *runner.Runner, kinds *inventory.Inventory) {
	c := &controller{Runner: r, inventory: kinds, namespaces: runner.CachedClient(r, kube.Namespaces), pods: runner.CachedClient(r, kube.Pods)}
	queue := r.Queue(workers, c.reconcile)
	c.namespaces.OnChange(func(old, namespace *corev1.Namespace) {
		// Our own report of what is left is no reason to count again.
		if namespace != nil && (old == nil || old.DeletionTimestamp == nil || c.pods.CountIn(namespace.Name) <= manyPods) {
			queue.AddObject(namespace)
		}
	})
	kinds.OnChange(func(_ *inventory.Kind, old, current metav1.Object) {
		if old == nil || current != nil && old.GetDeletionTimestamp() == nil {
			return
		}
		switch namespace, ok := c.namespaces.Named(old.GetNamespace()); {
		case !ok || namespace.DeletionTimestamp == nil:
		case c.pods.CountIn(namespace.Name) > manyPods:
			queue.AddAfter(kube.KeyOf(namespace), recountEvery)
		default:
			queue.AddObject(namespace)
		}
	})
	kinds.OnRefresh(func() {
		for _, namespace := range c.namespaces.List() {
			queue.AddObject(namespace)
		}
	})
}

func (c *controller) reconcile(ctx context.Context, key kube.Key) (time.Duration, error) {
	namespace, ok := c.namespaces.Get(key)
	if !ok || namespace.DeletionTimestamp == nil || !slices.Contains(namespace.Spec.Finalizers, corev1.FinalizerKubernetes) || !c.inventory.Discovered() {
		return 0, nil
	}
	var left remains
	left.failure = c.deletePods(ctx, namespace.Name, &left)
	if left.failure == nil && left.empty() {
		left.failure = c.deleteAll(ctx, namespace.Name, &left)
	}

	changed := namespace.DeepCopy()
	if left.empty() && left.failure == nil && left.undiscovered == nil {
		changed.Spec.Finalizers = slices.DeleteFunc(changed.Spec.Finalizers, func(f corev1.FinalizerName) bool { return f == corev1.FinalizerKubernetes })
	}
	left.report(&changed.Status, c.Clock.Now())
	finalized := len(changed.Spec.Finalizers) < len(namespace.Spec.Finalizers)
	vanishes := len(changed.Spec.Finalizers) == 0 && len(changed.Finalizers) == 0
	if !vanishes && !equality.Semantic.DeepEqual(changed.Status, namespace.Status) {
		updated, err := c.namespaces.UpdateStatus(ctx, changed)
		if err != nil {
			return 0, err
		}
		changed.ResourceVersion = updated.ResourceVersion
	}
	if finalized {
		_, err := c.namespaces.Update(ctx, changed, "finalize")
		return 0, kube.IgnoreNotFound(err)
	}
	if left.unwatched || left.undiscovered != nil {
		return lookAgain, left.failure
	}
	return 0, left.failure
}

// deletePods works from the cache, since it runs again and again while the pods go.
func (c *controller) deletePods(ctx context.Context, namespace string, left *remains) error {
	running := slices.DeleteFunc(c.pods.InNamespace(namespace), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	err := runner.Parallel(running, func(pod *corev1.Pod) error { return c.pods.Delete(ctx, pod, metav1.DeleteOptions{}) })
	for _, pod := range c.pods.InNamespace(namespace) {
		left.add(kube.Pods.GroupResource(), pod)
	}
	return err
}

// deleteAll asks the apiserver, so that no object which a cache has yet to show is left behind.
func (c *controller) deleteAll(ctx context.Context, namespace string, left *remains) error {
	var kinds []*inventory.Kind
	kinds, left.undiscovered = c.inventory.Deletable(ctx)
	var mu sync.Mutex
	return runner.Parallel(kinds, func(kind *inventory.Kind) error {
		objects, err := empty(ctx, kube.For(c.Client, kind.Kind), namespace)
		mu.Lock()
		defer mu.Unlock()
		for _, o := range objects {
			left.add(kind.GroupResource(), o)
			left.unwatched = left.unwatched || kind.Cache == nil
		}
		return kube.IgnoreNotFound(err)
	})
}

// empty deletes a kind's objects, and returns those that stay.
func empty(ctx context.Context, api kube.Resource[*metav1.PartialObjectMetadata], namespace string) ([]*metav1.PartialObjectMetadata, error) {
	objects, err := api.List(ctx, namespace, metav1.ListOptions{})
	if err != nil || !slices.ContainsFunc(objects, func(o *metav1.PartialObjectMetadata) bool { return o.DeletionTimestamp == nil }) {
		return objects, err
	}
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	if refused := api.DeleteCollection(ctx, namespace, metav1.ListOptions{}, options); refused != nil {
		// Not every kind has that verb.
		err = runner.Parallel(objects, func(o *metav1.PartialObjectMetadata) error {
			return kube.IgnoreNotFound(api.Delete(ctx, kube.KeyOf(o), options))
		})
	}
	objects, listErr := api.List(ctx, namespace, metav1.ListOptions{})
	return objects, errors.Join(err, listErr)
}
