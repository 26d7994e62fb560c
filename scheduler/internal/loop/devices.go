package loop

import (
	"context"
	"errors"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/scheduler/internal/planner"
)

var errFinalizerLost = errors.New("its finalizer was removed")

// The claimWriter allocates and reserves ResourceClaims. The planner forgets a choice as soon as its pod
// is deleted, though the write may be under way. So claims are written one at a time, each checked against
// a cache that shows all earlier ones, and no device is given twice.
type claimWriter struct {
	objects placement.Objects
	claims  kube.CachedClient[*resourcev1.ResourceClaim]

	mu sync.Mutex
	// doubtful is a claim whose write has failed, and may have been stored all the same.
	doubtful *kube.Key
}

// reserve makes each of a pod's claims say what was chosen for it.
func (w *claimWriter) reserve(ctx context.Context, pod *corev1.Pod, choices []placement.DeviceChoice) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.settleDoubt(ctx); err != nil {
		return err
	}
	for _, choice := range choices {
		if err := retry.RetryOnConflict(retryAtOnce, func() error { return w.write(ctx, pod, choice) }); err != nil {
			w.doubtful = new(kube.KeyOf(choice.Claim))
			return err
		}
	}
	return nil
}

func (w *claimWriter) write(ctx context.Context, pod *corev1.Pod, choice placement.DeviceChoice) error {
	next, err := planner.NextClaimWrite(pod, choice, w.objects)
	if next.Protected != nil {
		if _, err := w.claims.Update(ctx, next.Protected); err != nil {
			return err
		}
		next, err = planner.NextClaimWrite(pod, choice, w.objects)
	}
	switch {
	case next.Protected != nil:
		return apierrors.NewConflict(kube.ResourceClaims.GroupResource(), choice.Claim.Name, errFinalizerLost)
	case next.Reserved != nil:
		_, err = w.claims.UpdateStatus(ctx, next.Reserved)
	}
	return err
}

// settleDoubt waits until the cache shows what has become of the last write that failed.
func (w *claimWriter) settleDoubt(ctx context.Context) error {
	if w.doubtful == nil {
		return nil
	}
	claim, err := w.claims.API.Get(ctx, *w.doubtful)
	if err == nil {
		revision, _ := strconv.ParseInt(claim.ResourceVersion, 10, 64)
		err = w.claims.Reach(ctx, revision)
	}
	if kube.IgnoreNotFound(err) != nil {
		return err
	}
	w.doubtful = nil
	return nil
}

// deallocate frees a claim as the planner saw it. If it has changed since, that has the pod tried again.
func (w *claimWriter) deallocate(ctx context.Context, claim *resourcev1.ResourceClaim) error {
	freed := claim.DeepCopy()
	freed.Status = resourcev1.ResourceClaimStatus{}
	_, err := w.claims.UpdateStatus(ctx, freed)
	if apierrors.IsConflict(err) {
		return nil
	}
	return kube.IgnoreNotFound(err)
}
