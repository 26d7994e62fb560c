package volume

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

var podsByEphemeralClaim = kube.Index[*corev1.Pod]{Name: "ephemeral claim", Values: func(pod *corev1.Pod) (keys []string) {
	for i := range pod.Spec.Volumes {
		if volume := &pod.Spec.Volumes[i]; volume.Ephemeral != nil {
			keys = append(keys, kube.Key{Namespace: pod.Namespace, Name: placement.ClaimOf(pod, volume)}.String())
		}
	}
	return keys
}}

// RegisterEphemeral adds the controller that makes a claim, owned by the pod, for each ephemeral volume.
func RegisterEphemeral(r *runner.Runner) {
	pods := runner.CachedClient(r, kube.Pods)
	claims := runner.CachedClient(r, kube.PersistentVolumeClaims)
	queue := r.Queue(workers, func(ctx context.Context, key kube.Key) (_ time.Duration, failed error) {
		pod, ok := pods.Get(key)
		if !ok || pod.DeletionTimestamp != nil {
			return 0, nil
		}
		for _, volume := range pod.Spec.Volumes {
			if !ephemeral(volume) {
				continue
			}
			var err error
			wanted := claimFor(pod, &volume)
			if claim, exists := claims.Get(kube.KeyOf(wanted)); exists {
				err = placement.CheckOwner(pod, &volume, claim) // no retry can help: the claim's deletion queues the pod
			} else {
				_, err = claims.Create(ctx, wanted)
				failed = errors.Join(failed, err)
			}
			if err != nil {
				r.Warning(runner.Reference(kube.Pods, pod), "FailedBinding", fmt.Sprintf("ephemeral volume %s: %v", volume.Name, err))
			}
		}
		return 0, failed
	})
	pods.OnChange(func(old, pod *corev1.Pod) {
		if pod != nil && (old == nil || old.UID != pod.UID) && slices.ContainsFunc(pod.Spec.Volumes, ephemeral) {
			queue.AddObject(pod)
		}
	})
	claims.OnChange(func(old, claim *corev1.PersistentVolumeClaim) {
		if old != nil && (claim == nil || claim.UID != old.UID) {
			for _, pod := range pods.By(podsByEphemeralClaim, kube.KeyOf(old).String()) {
				queue.AddObject(pod)
			}
		}
	})
}

func claimFor(pod *corev1.Pod, volume *corev1.Volume) *corev1.PersistentVolumeClaim {
	template := volume.Ephemeral.VolumeClaimTemplate
	return &corev1.PersistentVolumeClaim{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, Name: placement.ClaimOf(pod, volume), Labels: template.Labels, Annotations: template.Annotations,
		OwnerReferences: []metav1.OwnerReference{kube.Pods.ControllerRef(pod)},
	}}
}

func ephemeral(volume corev1.Volume) bool {
	return volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil
}
