package kube

import (
	"context"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// How long a write waits to show in the cache. The event is on its way after a write that
// succeeded; after a refusal it only may be.
const (
	afterSuccess = 30 * time.Second
	afterRefusal = 100 * time.Millisecond
)

// CachedClient reads a kind from its cache and writes it through the API. A write returns once the cache
// shows it and the cache's handlers have run, so never write while holding a lock that they take.
type CachedClient[T Object] struct {
	*Cache[T]
	// API makes the calls that pass the cache by, such as a live read.
	API Resource[T]
}

// CachedClientOf returns a client that reads from the shared caches and writes as client.
func CachedClientOf[T Object](client *Client, caches *Caches, kind Kind[T]) CachedClient[T] {
	return CachedClient[T]{Cache: CacheOf(caches, kind), API: For(client, kind)}
}

// Create stores a new object.
func (c CachedClient[T]) Create(ctx context.Context, o T) (T, error) {
	created, err := c.write(ctx, c.API.creation(o))
	if apierrors.IsAlreadyExists(err) && o.GetName() != "" {
		c.awaitObject(ctx, KeyOf(o), afterRefusal, func(cached T) bool { return !isNil(cached) })
	}
	return created, err
}

// Update replaces an object, or what one of its subresources covers.
func (c CachedClient[T]) Update(ctx context.Context, o T, subresource ...string) (T, error) {
	updated, err := c.write(ctx, c.API.replacement(o, subresource))
	c.refused(ctx, o, err)
	return updated, err
}

// UpdateStatus replaces an object's status.
func (c CachedClient[T]) UpdateStatus(ctx context.Context, o T) (T, error) {
	return c.Update(ctx, o, "status")
}

// Patch changes an object, or what one of its subresources covers.
func (c CachedClient[T]) Patch(ctx context.Context, o T, patchType types.PatchType, patch []byte, subresource ...string) (T, error) {
	patched, err := c.API.Patch(ctx, KeyOf(o), patchType, patch, subresource...)
	c.refused(ctx, o, err)
	return c.written(ctx, patched, err)
}

// Delete deletes this very object, never a successor of its name. Finding it gone is no error.
// Unless the options say otherwise, dependents go in the background.
func (c CachedClient[T]) Delete(ctx context.Context, o T, options metav1.DeleteOptions) error {
	if options.Preconditions == nil {
		options.Preconditions = metav1.NewUIDPreconditions(string(o.GetUID()))
	}
	if options.PropagationPolicy == nil {
		options.PropagationPolicy = new(metav1.DeletePropagationBackground)
	}
	err := c.API.Delete(ctx, KeyOf(o), options)
	c.deleted(ctx, o, options.GracePeriodSeconds, err)
	return IgnoreNotFound(err)
}

// Bind assigns a pod to a node.
func Bind(ctx context.Context, pods CachedClient[*corev1.Pod], pod *corev1.Pod, node string) error {
	err := pods.post(ctx, pod, "binding", &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: node},
	})
	pods.refused(ctx, pod, err)
	if err == nil {
		pods.awaitObject(ctx, KeyOf(pod), afterSuccess, func(cached *corev1.Pod) bool {
			return cached == nil || cached.UID != pod.UID || cached.Spec.NodeName != ""
		})
	}
	return err
}

// Evict deletes a pod if its disruption budget allows. A refusal is a TooManyRequests error.
func Evict(ctx context.Context, pods CachedClient[*corev1.Pod], pod *corev1.Pod, options metav1.DeleteOptions) error {
	options.Preconditions = metav1.NewUIDPreconditions(string(pod.UID))
	err := pods.post(ctx, pod, "eviction", &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &options,
	})
	pods.deleted(ctx, pod, options.GracePeriodSeconds, err)
	return IgnoreNotFound(err)
}

func (c CachedClient[T]) post(ctx context.Context, o T, subresource string, body Object) error {
	request := Request{Method: http.MethodPost, Path: c.API.kind.Path(KeyOf(o), subresource), Object: body, Accept: acceptFor(body, false)}
	return c.API.client.Do(ctx, request, nil)
}

// write makes a request that is answered with the object. As a rule the cache comes to hold that
// very version, and then the reply need not be decoded.
func (c CachedClient[T]) write(ctx context.Context, request Request) (o T, err error) {
	reply, err := c.API.client.Bytes(ctx, request)
	if err != nil {
		return o, err
	}
	if key, version, ok := peek(reply); ok {
		c.awaitVersion(ctx, key, version)
		if cached, ok := c.Get(key); ok && cached.GetResourceVersion() == version && cached.GetDeletionTimestamp() == nil {
			return cached, nil
		}
	}
	o = c.API.kind.blank()
	return c.written(ctx, o, decode(reply, o))
}

func (c CachedClient[T]) awaitVersion(ctx context.Context, key Key, version string) {
	revision := revisionOf(version)
	c.await(ctx, key, afterSuccess, func() bool { return c.revision >= revision }) // it is written, come what may
}

func (c CachedClient[T]) written(ctx context.Context, o T, err error) (T, error) {
	if err == nil {
		c.awaitVersion(ctx, KeyOf(o), o.GetResourceVersion())
		if o.GetDeletionTimestamp() != nil && len(o.GetFinalizers()) == 0 && graceOf(o) == 0 {
			// Dropping the last finalizer deletes the object, at a revision that the reply need not tell.
			c.awaitObject(ctx, KeyOf(o), afterRefusal, func(cached T) bool {
				return isNil(cached) || cached.GetUID() != o.GetUID() || len(cached.GetFinalizers()) == 0
			})
		}
	}
	return o, err
}

func (c CachedClient[T]) deleted(ctx context.Context, o T, grace *int64, err error) {
	c.refused(ctx, o, err)
	if err != nil {
		return
	}
	c.awaitObject(ctx, KeyOf(o), afterSuccess, func(cached T) bool {
		if isNil(cached) || cached.GetUID() != o.GetUID() {
			return true
		}
		return cached.GetDeletionTimestamp() != nil && !Leaving(cached) && (grace == nil || graceOf(cached) <= max(*grace, 0))
	})
}

// refused lets the cache catch up after an error that says that it was behind.
func (c CachedClient[T]) refused(ctx context.Context, o T, err error) {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		c.awaitObject(ctx, KeyOf(o), afterRefusal, func(cached T) bool {
			return isNil(cached) || cached.GetResourceVersion() != o.GetResourceVersion()
		})
	}
}

func (c CachedClient[T]) awaitObject(ctx context.Context, key Key, patience time.Duration, done func(cached T) bool) {
	c.await(ctx, key, patience, func() bool { // the caller has its result, and goes on either way
		cached, _ := c.Get(key)
		// The cache shows a change before its handlers have run; the revision moves after them.
		return done(cached) && (isNil(cached) || revisionOf(cached.GetResourceVersion()) <= c.revision)
	})
}

// Leaving reports whether an object is between the two writes that remove it: it is marked, and
// neither a grace period nor a finalizer keeps it. It stays so only if its delete was cut off.
func Leaving(o metav1.Object) bool {
	grace := o.GetDeletionGracePeriodSeconds()
	return grace != nil && *grace == 0 && len(o.GetFinalizers()) == 0
}

func graceOf(o metav1.Object) int64 {
	if grace := o.GetDeletionGracePeriodSeconds(); grace != nil {
		return *grace
	}
	return 0
}

// Gone asks the apiserver whether an object that the cache lacks does not exist. Ask before destroying
// what it leaves behind: a cache also lacks one that is new, or damaged.
func (c CachedClient[T]) Gone(ctx context.Context, key Key) (bool, error) {
	_, err := c.API.Get(ctx, key)
	return apierrors.IsNotFound(err), IgnoreNotFound(err)
}
