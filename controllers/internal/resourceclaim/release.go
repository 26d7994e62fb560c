package resourceclaim

import (
	"context"
	"slices"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// syncClaim drops the reservations of pods that have ended. With the last one the claim is deallocated
// and, if it was made for that pod, deleted.
func (c *controller) syncClaim(ctx context.Context, key kube.Key) (time.Duration, error) {
	claim, ok := c.claims.Get(key)
	if !ok {
		return 0, nil
	}
	var users []resourcev1.ResourceClaimConsumerReference
	for _, user := range claim.Status.ReservedFor {
		ended, err := c.hasEnded(ctx, claim.Namespace, user)
		if err != nil {
			return 0, err
		}
		if !ended {
			users = append(users, user)
		}
	}
	if len(users) < len(claim.Status.ReservedFor) || len(users) == 0 && kube.HeldBy(claim, resourcev1.Finalizer) {
		if err := c.release(ctx, claim, users); err != nil {
			return 0, kube.IgnoreNotFound(err)
		}
	}
	if len(users) == 0 && claim.DeletionTimestamp == nil && c.ownerIsDone(claim) {
		return 0, c.claims.Delete(ctx, claim, metav1.DeleteOptions{})
	}
	return 0, nil
}

// hasEnded reports whether a claim's user is a pod that needs it no more. Users of other kinds are left alone.
func (c *controller) hasEnded(ctx context.Context, namespace string, user resourcev1.ResourceClaimConsumerReference) (bool, error) {
	if user.APIGroup != kube.Pods.Group || user.Resource != kube.Pods.Resource {
		return false, nil
	}
	key := kube.Key{Namespace: namespace, Name: user.Name}
	pod, ok := c.pods.Get(key)
	if !ok || pod.UID != user.UID {
		// The cache may be behind the scheduler's, and a running pod must not lose its devices.
		var err error
		if pod, err = c.pods.API.Get(ctx, key); err != nil {
			return apierrors.IsNotFound(err), kube.IgnoreNotFound(err)
		}
	}
	return pod.UID != user.UID || done(pod), nil
}

// release leaves a claim to the users that remain. The finalizer says that the scheduler made the
// allocation: one that someone else wrote is theirs to take back.
func (c *controller) release(ctx context.Context, claim *resourcev1.ResourceClaim, users []resourcev1.ResourceClaimConsumerReference) (err error) {
	deallocate := len(users) == 0 && slices.Contains(claim.Finalizers, resourcev1.Finalizer)
	if claim.Status.Allocation != nil {
		updated := claim.DeepCopy()
		updated.Status.ReservedFor = users
		if deallocate {
			updated.Status = resourcev1.ResourceClaimStatus{}
		}
		if claim, err = c.claims.UpdateStatus(ctx, updated); err != nil {
			return err
		}
	}
	if deallocate {
		updated := claim.DeepCopy()
		updated.Finalizers = slices.DeleteFunc(updated.Finalizers, func(name string) bool { return name == resourcev1.Finalizer })
		_, err = c.claims.Update(ctx, updated)
	}
	return err
}

// ownerIsDone reports whether a claim's pod is still there, but has ended. Once the pod has gone, the
// garbage collector deletes the claim.
func (c *controller) ownerIsDone(claim *resourcev1.ResourceClaim) bool {
	key, owned := kube.Pods.ControllerOf(claim)
	pod, exists := c.pods.Get(key)
	return owned && exists && metav1.IsControlledBy(claim, pod) && done(pod)
}
