package loop

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/scheduler/internal/planner"
)

// retryAtOnce repeats a write that lost a race without a pause: by then the cache shows the winner.
var retryAtOnce = wait.Backoff{Steps: 5}

// bind binds a pod once its claims are bound. Until then it returns how long it will wait.
func (w *writer) bind(ctx context.Context, pod *corev1.Pod, pending *pendingWrite) (time.Duration, error) {
	if len(pending.Volumes) > 0 {
		left, err := w.bindVolumes(ctx, pending)
		if err != nil {
			return 0, fmt.Errorf("binding volumes: %w", err)
		}
		if left > 0 {
			return left, nil
		}
	}
	if len(pending.Devices) > 0 {
		if err := w.devices.reserve(ctx, pod, pending.Devices); err != nil {
			return 0, fmt.Errorf(`running PreBind plugin "DynamicResources": %w`, err)
		}
	}
	if err := kube.Bind(ctx, w.pods, pod, pending.Node); err != nil {
		return 0, fmt.Errorf("binding rejected: %w", err)
	}
	w.r.Normal(runner.Reference(kube.Pods, pod), "Scheduled", "Successfully assigned "+pod.Namespace+"/"+pod.Name+" to "+pending.Node)
	return 0, nil
}

func (w *writer) bindVolumes(ctx context.Context, pending *pendingWrite) (left time.Duration, _ error) {
	if pending.volumesSince.IsZero() {
		pending.volumesSince = w.r.Clock.Now()
		for _, choice := range pending.Volumes {
			if err := retry.RetryOnConflict(retryAtOnce, func() error { return w.writeChoice(ctx, choice) }); err != nil {
				return 0, err
			}
		}
	}
	return pending.WaitForVolumes(w.objects, pending.volumesSince, w.r.Clock.Now())
}

// writeChoice reserves the chosen volume for its claim, or has one provisioned.
func (w *writer) writeChoice(ctx context.Context, choice placement.VolumeChoice) error {
	write, err := planner.WriteFor(choice, w.objects)
	switch {
	case write.Claim != nil:
		_, err = w.claims.Update(ctx, write.Claim)
	case write.Volume != nil:
		_, err = w.volumes.Update(ctx, write.Volume)
	}
	return err
}
