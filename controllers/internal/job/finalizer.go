package job

import (
	"context"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// tracked reports whether a pod still has the tracking finalizer.
func tracked(pod *corev1.Pod) bool {
	return slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer)
}

// release takes the tracking finalizer off pods.
func (c *controller) release(ctx context.Context, pods ...*corev1.Pod) error {
	return runner.Parallel(pods, func(pod *corev1.Pod) error {
		if !tracked(pod) {
			return nil
		}
		// A patch, since the kubelet may be writing the pod's status at the same time.
		patch := `{"metadata":{"$deleteFromPrimitiveList/finalizers":["` + batchv1.JobTrackingFinalizer + `"]}}`
		_, err := c.pods.Patch(ctx, pod, types.StrategicMergePatchType, []byte(patch))
		return kube.IgnoreNotFound(err)
	})
}

// releaseOrphan takes the finalizer off a pod that no Job will count.
func (c *controller) releaseOrphan(ctx context.Context, key kube.Key) (time.Duration, error) {
	pod, ok := c.pods.Get(key)
	if !ok || !tracked(pod) {
		return 0, nil
	}
	if jobKey, owned := kube.Jobs.ControllerOf(pod); owned {
		job, ok := c.jobs.Get(jobKey)
		if !ok || !metav1.IsControlledBy(pod, job) {
			var err error
			job, err = c.jobs.API.Get(ctx, jobKey)
			if kube.IgnoreNotFound(err) != nil {
				return 0, err
			}
		}
		if job != nil && metav1.IsControlledBy(pod, job) && counting(job) {
			return 0, nil
		}
	}
	return 0, c.release(ctx, pod)
}
