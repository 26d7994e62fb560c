package volume

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

var (
	// terminatingClaims finds a namespace's deleted claims that are still protected.
	terminatingClaims = kube.Index[*corev1.PersistentVolumeClaim]{Name: "leaving", Values: func(claim *corev1.PersistentVolumeClaim) []string {
		if !kube.HeldBy(claim, kube.ClaimProtection) {
			return nil
		}
		return []string{claim.Namespace}
	}}
	podsByClaimInUse = kube.Index[*corev1.Pod]{Name: "claim held", Values: claimsInUse}
)

// RegisterClaimProtection adds the controller that lets a deleted claim go once no scheduled pod names it.
// It takes a namespace at a time, so that claims which go together share one live list of its pods.
func RegisterClaimProtection(r *runner.Runner) {
	pods := runner.CachedClient(r, kube.Pods)
	claims := runner.CachedClient(r, kube.PersistentVolumeClaims)
	queue := r.Queue(workers, func(ctx context.Context, namespace kube.Key) (time.Duration, error) {
		unused := slices.DeleteFunc(claims.By(terminatingClaims, namespace.Name), func(claim *corev1.PersistentVolumeClaim) bool {
			return slices.ContainsFunc(useKeys(claim), func(useKey string) bool { return pods.Count(podsByClaimInUse, useKey) > 0 })
		})
		if len(unused) == 0 {
			return 0, nil
		}
		live, err := pods.API.List(ctx, namespace.Name, metav1.ListOptions{}) // a pod may be newer than the cache
		if err != nil {
			return 0, err
		}
		held := sets.New[string]()
		for _, pod := range live {
			held.Insert(claimsInUse(pod)...)
		}
		return 0, runner.Parallel(unused, func(claim *corev1.PersistentVolumeClaim) error {
			if held.HasAny(useKeys(claim)...) {
				return nil
			}
			return removeFinalizer(ctx, claims, claim, kube.ClaimProtection)
		})
	})
	claims.OnChange(func(_, claim *corev1.PersistentVolumeClaim) {
		if claim != nil && kube.HeldBy(claim, kube.ClaimProtection) {
			queue.Add(kube.Key{Name: claim.Namespace})
		}
	})
	pods.OnChange(func(old, current *corev1.Pod) {
		if old != nil && (current == nil || current.DeletionTimestamp != nil) && len(placement.Claims(old)) > 0 {
			queue.Add(kube.Key{Name: old.Namespace})
		}
	})
}

// useKeys returns the entries of claimsInUse that stand for a claim.
func useKeys(claim *corev1.PersistentVolumeClaim) []string {
	key := kube.KeyOf(claim).String()
	if owner := metav1.GetControllerOfNoCopy(claim); owner != nil {
		return []string{key, key + " " + string(owner.UID)}
	}
	return []string{key}
}

// claimsInUse returns the keys of the claims that a pod keeps from going. That of an ephemeral volume
// is followed by the pod's UID, since a pod must not hold the claim of an earlier pod of its name.
func claimsInUse(pod *corev1.Pod) (keys []string) {
	// A pod that only waits for its dependents holds nothing: they may be these very claims.
	shutDown := pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
	if pod.Spec.NodeName == "" || shutDown && slices.Contains(pod.Finalizers, metav1.FinalizerDeleteDependents) {
		return nil
	}
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		switch key := (kube.Key{Namespace: pod.Namespace, Name: placement.ClaimOf(pod, volume)}); {
		case volume.Ephemeral != nil:
			keys = append(keys, key.String()+" "+string(pod.UID))
		case key.Name != "":
			keys = append(keys, key.String())
		}
	}
	return keys
}
