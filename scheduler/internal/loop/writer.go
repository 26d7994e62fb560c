package loop

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const (
	writers = 128
	// volumeTimeout is how long a pod's claims may take to be bound.
	volumeTimeout = 10 * time.Minute
)

// An order is a decision to write: a binding if node is set, and otherwise a failure.
type order struct {
	pod *placement.Pod

	node    string
	volumes []placement.VolumeChoice
	// deadline is set once the volumes have been asked for.
	deadline time.Time

	reason, message, nominated string
	victims                    []*placement.Pod
}

// The writer carries out the latest order for each pod.
type writer struct {
	r          *runner.Runner
	queue      *runner.Queue
	pods       kube.CachedClient[*corev1.Pod]
	claims     kube.CachedClient[*corev1.PersistentVolumeClaim]
	volumes    kube.CachedClient[*corev1.PersistentVolume]
	bindFailed func(*placement.Pod, error)

	mu     sync.Mutex
	orders map[kube.Key]*order
}

var unboundByClaim = kube.Index[*corev1.Pod]{Name: "claim of unbound", Values: func(pod *corev1.Pod) []string {
	if pod.Spec.NodeName != "" {
		return nil
	}
	claims := placement.Claims(pod)
	for i := range claims {
		claims[i] = pod.Namespace + "/" + claims[i]
	}
	return claims
}}

func newWriter(r *runner.Runner, bindFailed func(*placement.Pod, error)) *writer {
	w := &writer{
		r: r, bindFailed: bindFailed, orders: map[kube.Key]*order{}, pods: runner.CachedClient(r, kube.Pods),
		claims: runner.CachedClient(r, kube.PersistentVolumeClaims), volumes: runner.CachedClient(r, kube.PersistentVolumes),
	}
	w.queue = r.Queue(writers, w.write)
	w.claims.OnEach(func(claim *corev1.PersistentVolumeClaim) {
		for _, pod := range w.pods.By(unboundByClaim, kube.KeyOf(claim).String()) {
			w.queue.AddObject(pod)
		}
	})
	return w
}

func (w *writer) submit(o *order) {
	w.mu.Lock()
	w.orders[kube.KeyOf(o.pod)] = o
	w.mu.Unlock()
	w.queue.AddObject(o.pod)
}

func (w *writer) write(ctx context.Context, key kube.Key) (again time.Duration, err error) {
	w.mu.Lock()
	o := w.orders[key]
	w.mu.Unlock()
	if o == nil {
		return 0, nil
	}
	switch pod, ok := w.pods.Get(key); {
	case !ok || pod.UID != o.pod.UID || pod.Spec.NodeName != "":
	case o.node == "":
		err = w.fail(ctx, pod, o)
	default:
		var failure error
		again, failure = w.bind(ctx, pod, o)
		if failure != nil && ctx.Err() == nil {
			w.bindFailed(o.pod, failure)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if again == 0 && err == nil && w.orders[key] == o {
		delete(w.orders, key)
	}
	return again, err
}

// bind binds a pod once its claims are bound. Until then it returns how long it will wait.
func (w *writer) bind(ctx context.Context, pod *corev1.Pod, o *order) (time.Duration, error) {
	if len(o.volumes) > 0 {
		if wait, err := w.bindVolumes(ctx, o); err != nil {
			return 0, fmt.Errorf("binding volumes: %w", err)
		} else if wait > 0 {
			return wait, nil
		}
	}
	if err := kube.Bind(ctx, w.pods, pod, o.node); err != nil {
		return 0, fmt.Errorf("binding rejected: %w", err)
	}
	w.r.Normal(runner.Reference(kube.Pods, pod), "Scheduled", "Successfully assigned "+pod.Namespace+"/"+pod.Name+" to "+o.node)
	return 0, nil
}

func (w *writer) bindVolumes(ctx context.Context, o *order) (wait time.Duration, err error) {
	if o.deadline.IsZero() {
		o.deadline = w.r.Clock.Now().Add(volumeTimeout)
		for _, choice := range o.volumes {
			if err := retry.RetryOnConflict(prompt, func() error { return w.ask(ctx, choice) }); err != nil {
				return 0, err
			}
		}
	}
	for _, choice := range o.volumes {
		claim, ok := w.claims.Get(kube.KeyOf(choice.Claim))
		switch {
		case !ok || claim.UID != choice.Claim.UID:
			return 0, fmt.Errorf("persistentvolumeclaim %q was deleted", choice.Claim.Name)
		case placement.Bound(claim):
		case choice.Volume == nil && claim.Annotations[volumehelper.AnnSelectedNode] != o.node:
			return 0, fmt.Errorf("provisioning failed for PVC %q", claim.Name)
		default:
			wait = o.deadline.Sub(w.r.Clock.Now())
			if wait <= 0 {
				return 0, fmt.Errorf("persistentvolumeclaim %q was not bound within %s", claim.Name, volumeTimeout)
			}
		}
	}
	return wait, nil
}

// prompt repeats a write that lost a race at once: by then the cache shows the winner.
var prompt = wait.Backoff{Steps: 5}

// ask reserves the chosen volume for its claim, or has one provisioned.
func (w *writer) ask(ctx context.Context, choice placement.VolumeChoice) error {
	if choice.Volume == nil {
		claim, ok := w.claims.Get(kube.KeyOf(choice.Claim))
		if !ok || claim.Annotations[volumehelper.AnnSelectedNode] != "" {
			return nil
		}
		claim = claim.DeepCopy()
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelper.AnnSelectedNode, choice.Node)
		_, err := w.claims.Update(ctx, claim)
		return err
	}
	volume, ok := w.volumes.Named(choice.Volume.Name)
	if !ok || volume.Spec.ClaimRef != nil && !volumehelper.IsVolumeBoundToClaim(volume, choice.Claim) {
		return fmt.Errorf("persistentvolume %q is no longer available", choice.Volume.Name)
	}
	volume, changed, err := volumehelper.GetBindVolumeToClaim(volume, choice.Claim)
	if changed && err == nil {
		_, err = w.volumes.Update(ctx, volume)
	}
	return err
}

// fail evicts an order's victims, and says on the pod why it is not bound.
func (w *writer) fail(ctx context.Context, pod *corev1.Pod, o *order) error {
	if err := runner.Parallel(o.victims, func(victim *placement.Pod) error { return w.preempt(ctx, victim, o) }); err != nil {
		return err
	}
	updated, changed := w.withCondition(pod, corev1.PodCondition{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: o.reason, Message: o.message,
	})
	if changed || pod.Status.NominatedNodeName != o.nominated {
		updated.Status.NominatedNodeName = o.nominated
		if _, err := w.pods.UpdateStatus(ctx, updated); err != nil {
			return err
		}
	}
	w.r.Warning(runner.Reference(kube.Pods, pod), "FailedScheduling", o.message)
	return nil
}

func (w *writer) preempt(ctx context.Context, victim *placement.Pod, o *order) error {
	pod, ok := w.pods.Get(kube.KeyOf(victim))
	if !ok || pod.UID != victim.UID || pod.DeletionTimestamp != nil {
		return nil
	}
	if marked, changed := w.withCondition(pod, corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonPreemptionByScheduler,
		Message: o.pod.Spec.SchedulerName + ": preempting to accommodate a higher priority pod",
	}); changed {
		if _, err := w.pods.UpdateStatus(ctx, marked); err != nil {
			return err
		}
	}
	if err := w.pods.Delete(ctx, pod, metav1.DeleteOptions{}); err != nil {
		return err
	}
	w.r.Normal(runner.Reference(kube.Pods, pod), "Preempted", fmt.Sprintf("Preempted by pod %s on node %s", o.pod.UID, o.nominated))
	return nil
}

// withCondition returns a shallow copy of a pod that has the condition.
func (w *writer) withCondition(pod *corev1.Pod, c corev1.PodCondition) (_ *corev1.Pod, changed bool) {
	updated := *pod
	c.ObservedGeneration, c.LastTransitionTime = pod.Generation, metav1.NewTime(w.r.Clock.Now())
	conditions := slices.Clone(pod.Status.Conditions)
	at := slices.IndexFunc(conditions, func(old corev1.PodCondition) bool { return old.Type == c.Type })
	if at < 0 {
		at, conditions = len(conditions), append(conditions, corev1.PodCondition{})
	}
	if conditions[at].Status == c.Status {
		c.LastTransitionTime = conditions[at].LastTransitionTime
	}
	changed = conditions[at] != c
	conditions[at], updated.Status.Conditions = c, conditions
	return &updated, changed
}
