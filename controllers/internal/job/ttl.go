package job

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// RegisterTTL adds the controller that deletes finished Jobs.
func RegisterTTL(r *runner.Runner) {
	jobs := runner.CachedClient(r, kube.Jobs)
	queue := r.Queue(workers, func(ctx context.Context, key kube.Key) (time.Duration, error) {
		job, ok := jobs.Get(key)
		if !ok || job.DeletionTimestamp != nil || job.Spec.TTLSecondsAfterFinished == nil || Outcome(job) == nil {
			return 0, nil
		}
		if left := time.Duration(*job.Spec.TTLSecondsAfterFinished)*time.Second - r.Clock.Since(Outcome(job).LastTransitionTime.Time); left > 0 {
			return left, nil
		}
		return 0, jobs.Delete(ctx, job, metav1.DeleteOptions{
			PropagationPolicy: new(metav1.DeletePropagationForeground),
			Preconditions:     metav1.NewRVDeletionPrecondition(job.ResourceVersion).Preconditions, // the time may just have been raised
		})
	})
	runner.Follow(queue, jobs)
}
