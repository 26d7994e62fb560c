package volume

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/kube"
	"github.com/miniplane/miniplane/internal/placement"
	"github.com/miniplane/miniplane/internal/runner"
)

// RegisterEphemeral adds the controller that makes a claim, owned by the pod, for each ephemeral volume.
func RegisterEphemeral(r *runner.Runner) {
	pods, claims := runner.Store(r, kube.Pods), runner.Store(r, kube.PersistentVolumeClaims)
	queue := r.Queue(workers, func(ctx context.Context, key kube.Key) (time.Duration, error) {
		pod, ok := pods.Get(key)
		if !ok || pod.DeletionTimestamp != nil {
			return 0, nil
		}
		for _, volume := range pod.Spec.Volumes {
			name := placement.ClaimOf(pod, &volume)
			if _, exists := claims.Get(kube.Key{Namespace: pod.Namespace, Name: name}); exists || !ephemeral(volume) {
				continue
			}
			template := volume.Ephemeral.VolumeClaimTemplate
			if _, err := claims.Create(ctx, &corev1.PersistentVolumeClaim{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
				Namespace: pod.Namespace, Name: name, Labels: template.Labels, Annotations: template.Annotations,
				OwnerReferences: []metav1.OwnerReference{kube.Pods.ControllerRef(pod)},
			}}); err != nil {
				r.Warning(runner.Reference(kube.Pods, pod), "FailedBinding", fmt.Sprintf("ephemeral volume %s: %v", volume.Name, err))
				return 0, err
			}
		}
		return 0, nil
	})
	pods.OnChange(func(old, pod *corev1.Pod) {
		if old == nil && slices.ContainsFunc(pod.Spec.Volumes, ephemeral) {
			queue.AddObject(pod)
		}
	})
	runner.FollowOwned(queue, claims, kube.Pods)
}

func ephemeral(volume corev1.Volume) bool {
	return volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil
}
