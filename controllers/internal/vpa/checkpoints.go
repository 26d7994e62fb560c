package vpa

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/miniplane/miniplane/controllers/internal/vpa/usage"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// sweepPeriod is how often the checkpoints of deleted autoscalers are removed.
const sweepPeriod = 10 * time.Minute

type checkpoint = vpav1.VerticalPodAutoscalerCheckpoint

var byAutoscaler = kube.Index[*checkpoint]{Name: "autoscaler", Values: func(c *checkpoint) []string {
	return []string{c.Namespace + "/" + c.Spec.VPAObjectName}
}}

// historiesOf returns an autoscaler's histories, at first sight from its checkpoints.
func (r *recommender) historiesOf(a *autoscaler) histories {
	if known, ok := r.known.Load(a.UID); ok {
		return known
	}
	known := histories{}
	for _, saved := range r.checkpoints.By(byAutoscaler, kube.KeyOf(a).String()) {
		if h, err := usage.Load(saved, r.settings.retention(a, saved.Spec.ContainerName)); err == nil {
			known[saved.Spec.ContainerName] = h
		} else {
			r.Warning(runner.Reference(kube.VerticalPodAutoscalers, a), "InvalidCheckpoint", fmt.Sprintf("Checkpoint %s is ignored: %v", saved.Name, err))
		}
	}
	r.known.Store(a.UID, known)
	return known
}

func (r *recommender) save(ctx context.Context, a *autoscaler, known histories, now time.Time) (err error) {
	stored := map[string]*checkpoint{}
	for _, saved := range r.checkpoints.By(byAutoscaler, kube.KeyOf(a).String()) {
		stored[saved.Spec.ContainerName] = saved
		if known[saved.Spec.ContainerName] == nil {
			err = errors.Join(err, r.checkpoints.Delete(ctx, saved, metav1.DeleteOptions{}))
		}
	}
	for _, container := range slices.Sorted(maps.Keys(known)) {
		draft := &checkpoint{
			ObjectMeta: metav1.ObjectMeta{Namespace: a.Namespace, Name: a.Name + "-" + container},
			Spec:       vpav1.VerticalPodAutoscalerCheckpointSpec{VPAObjectName: a.Name, ContainerName: container},
		}
		if stored[container] != nil {
			draft.ObjectMeta = stored[container].ObjectMeta
		}
		failure := known[container].Save(draft, now)
		if failure == nil && stored[container] == nil {
			_, failure = r.checkpoints.Create(ctx, draft)
		} else if failure == nil {
			failure = r.drafts.update(ctx, draft)
		}
		err = errors.Join(err, failure)
	}
	return err
}

func (r *recommender) sweep(ctx context.Context, key kube.Key) (time.Duration, error) {
	orphans := r.checkpoints.By(byAutoscaler, key.String())
	if _, exists := r.autoscalers.Get(key); exists || len(orphans) == 0 {
		return 0, nil
	}
	if gone, err := r.autoscalers.Gone(ctx, key); !gone {
		return 0, err
	}
	return 0, runner.Parallel(orphans, func(orphan *checkpoint) error {
		return r.checkpoints.Delete(ctx, orphan, metav1.DeleteOptions{})
	})
}
