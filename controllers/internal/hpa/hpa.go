// Package hpa sets the number of a workload's replicas from its metrics, as each
// HorizontalPodAutoscaler asks. All of them are evaluated on one tick.
package hpa

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/miniplane/miniplane/controllers/internal/inventory"
	"github.com/miniplane/miniplane/controllers/internal/metrics"
	"github.com/miniplane/miniplane/controllers/internal/scale"
	"github.com/miniplane/miniplane/controllers/internal/syncmap"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/runtime/elide"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// phase keeps the tick off the round moments at which pods and loads tend to change.
const phase = time.Second

// Settings are upstream's flags.
type Settings struct {
	SyncPeriod, DownscaleStabilization             time.Duration
	CPUInitializationPeriod, InitialReadinessDelay time.Duration
	Tolerance                                      float64
	Workers                                        int
}

type controller struct {
	*runner.Runner
	settings    Settings
	autoscalers kube.CachedClient[*autoscalingv2.HorizontalPodAutoscaler]
	allPods     kube.CachedClient[*corev1.Pod]
	scales      scale.Client
	metrics     metrics.Client
	memories    syncmap.Map[kube.Key, *memory]

	rests     *rests
	standings syncmap.Map[kube.Key, *standing]
	statuses  *elide.Account

	mu sync.Mutex
	// selections is by namespace and name.
	selections map[string]map[string]*selection
}

// Register adds the controller.
func Register(r *runner.Runner, kinds *inventory.Inventory, usage metrics.Client, settings Settings) {
	c := &controller{
		Runner: r, settings: settings, autoscalers: runner.CachedClient(r, kube.HorizontalPodAutoscalers), allPods: runner.CachedClient(r, kube.Pods),
		scales: scale.NewClient(r, kinds), metrics: usage, selections: map[string]map[string]*selection{},
	}
	queue := r.Sampling().Queue(settings.Workers, c.reconcile)
	onNextTick := func(key kube.Key) { queue.AddAfter(key, r.UntilTick(settings.SyncPeriod, phase)) }
	c.followRests(onNextTick)
	c.followStatuses()
	c.autoscalers.OnChange(func(old, current *autoscalingv2.HorizontalPodAutoscaler) {
		if old == nil {
			onNextTick(kube.KeyOf(current))
		} else if current == nil {
			c.forget(kube.KeyOf(old))
		}
	})
}

func (c *controller) forget(key kube.Key) {
	c.memories.Delete(key)
	c.rests.end(key)
	c.standings.Delete(key)
	c.statuses.Clear(key)
	c.forgetSelector(key)
}

// reconcile leaves whatever fails to the next tick: an extra evaluation would skew the windows.
func (c *controller) reconcile(ctx context.Context, key kube.Key) (time.Duration, error) {
	period := c.settings.SyncPeriod
	if _, ok := c.autoscalers.Get(key); !ok {
		c.forget(key)
		return 0, nil
	}
	r := c.standingOf(key)
	r.Lock()
	defer r.Unlock()
	now := c.Clock.Now()
	stored, ok := c.autoscalers.Get(key)
	tick := now.Add(-phase).Truncate(period).Add(phase)
	if !ok || !c.scales.Kinds.Discovered() || tick.Equal(r.tick) { // two timers may ask for one tick
		return c.UntilTick(period, phase), nil
	}
	r.tick = tick
	c.rests.end(key)
	var restsOn *selection
	if m, _ := c.memories.Load(key); m != nil {
		m.resume(tick.Add(-period).Truncate(time.Second))
		if m.calmOn != nil && c.rests.begin(stored, m.calmOn.selector, c.metrics.Nearby.Shortcut()) {
			restsOn = m.calmOn
		}
		m.calmOn = nil
	}

	d := &decision{spec: stored.Spec, status: stored.Status, now: now.Truncate(time.Second)}
	d.status.Conditions = slices.Clone(d.status.Conditions)
	if c.statuses.Owes(key) && r.uid == stored.UID {
		d.status.CurrentMetrics = r.metrics
	}
	c.evaluate(ctx, stored, d)
	if err := c.report(ctx, stored, r, d); err != nil {
		d.warn("FailedUpdateStatus", err.Error())
	}
	for _, warning := range d.warnings {
		warning.About = runner.Reference(kube.HorizontalPodAutoscalers, stored)
		c.Record(warning)
	}

	m, _ := c.memories.Load(key)
	if m != nil && d.settled && len(d.warnings) == 0 && d.steadyUntil.After(now.Add(period)) {
		m.calmOn = d.selection
		if current, _ := c.autoscalers.Get(key); restsOn == d.selection && current == stored {
			m.rested = true
			return c.UntilTickFrom(d.steadyUntil, period, phase), nil
		}
	}
	c.rests.end(key)
	return c.UntilTick(period, phase), nil
}

func (c *controller) evaluate(ctx context.Context, autoscaler *autoscalingv2.HorizontalPodAutoscaler, d *decision) {
	key := kube.KeyOf(autoscaler)
	ref := autoscaler.Spec.ScaleTargetRef
	target := scale.Target{APIVersion: ref.APIVersion, Kind: ref.Kind, Key: kube.Key{Namespace: key.Namespace, Name: ref.Name}}
	m, _ := c.memories.Load(key)
	size, err := c.scaleOf(ctx, target, d, m)
	if err != nil {
		// The windows and the rate limits outlast a failure, unless the target is gone.
		c.forgetSelector(key)
		if apierrors.IsNotFound(err) {
			c.memories.Delete(key)
		}
		d.fail(autoscalingv2.AbleToScale, "FailedGetScale", "the HPA controller was unable to get the target's current scale: "+err.Error())
		return
	}
	if m == nil || m.uid != autoscaler.UID {
		m = newMemory(autoscaler.UID, size.Spec.Replicas, d.now)
		c.memories.Store(key, m)
	}
	m.size = size
	if needsMetrics := d.begin(size.Spec.Replicas); needsMetrics {
		if decided := c.measure(ctx, key, size, d, m); !decided {
			return
		}
	}
	if d.desired != d.current {
		if err := c.resize(ctx, target, size.DeepCopy(), d.desired); err != nil {
			d.set(autoscalingv2.AbleToScale, corev1.ConditionFalse, "FailedUpdateScale", "the HPA controller was unable to update the target scale: "+err.Error())
			d.warn("FailedRescale", fmt.Sprintf("New size: %d; reason: %s; error: %v", d.desired, d.why, err))
			return
		}
		m.changes = append(m.changes, timestamped{d.now, d.desired - d.current})
		d.status.LastScaleTime = new(metav1.NewTime(d.now))
		d.set(autoscalingv2.AbleToScale, corev1.ConditionTrue, "SucceededRescale", fmt.Sprintf("the HPA controller was able to update the target scale to %d", d.desired))
		c.Normal(runner.Reference(kube.HorizontalPodAutoscalers, autoscaler), "SuccessfulRescale", fmt.Sprintf("New size: %d; reason: %s", d.desired, d.why))
	}
	d.status.DesiredReplicas = d.desired
}

// scaleOf reads a target's scale. In a skip the cache has it, as nothing is ever on its way there for long.
func (c *controller) scaleOf(ctx context.Context, target scale.Target, d *decision, m *memory) (*autoscalingv1.Scale, error) {
	if c.Elide.Skipping() && c.metrics.Nearby.Shortcut() != nil {
		if size, ok := c.scales.Peek(target, cmp.Or(m, &memory{}).size); ok {
			d.steadyUntil = behaviour.Forever
			return size, nil
		}
	}
	return c.scales.Get(ctx, target)
}

// measure lets the metrics decide, and reports whether they could.
func (c *controller) measure(ctx context.Context, key kube.Key, size *autoscalingv1.Scale, d *decision, m *memory) bool {
	d.selection = c.selectorOf(key, size.Status.Selector)
	if d.selection == nil {
		d.fail(autoscalingv2.ScalingActive, "InvalidSelector", fmt.Sprintf("the HPA target's scale has no usable selector: %q", size.Status.Selector))
		return false
	}
	selector := d.selection.selector
	crew := d.selection.crewOf(c.allPods.Select(key.Namespace, selector))
	q := query{controller: c, namespace: key.Namespace, selector: selector, requested: crew.requested, workload: workload{
		Settings: c.settings, now: d.now, current: size.Spec.Replicas, existing: size.Status.Replicas, pods: crew.pods,
	}}
	if names := c.autoscalersOf(key.Namespace, d.selection, crew.labelSets); len(names) > 1 {
		d.fail(autoscalingv2.ScalingActive, "AmbiguousSelector", fmt.Sprintf("pods by selector %v are controlled by multiple HPAs: %v", selector, names))
		return false
	}
	var proposals []proposal
	for _, spec := range d.spec.Metrics {
		p := q.propose(ctx, spec)
		proposals = append(proposals, p)
		if p.steadyUntil.Before(d.steadyUntil) {
			d.steadyUntil = p.steadyUntil
		}
	}
	if d.steadyUntil.After(d.now) && slices.ContainsFunc(q.pods, q.mayWarmUp) {
		d.steadyUntil = d.now
	}
	return d.followMetrics(proposals, m, c.settings.DownscaleStabilization)
}

// resize writes the size. It retries a conflict, which any write of the target's status can cause.
func (c *controller) resize(ctx context.Context, target scale.Target, size *autoscalingv1.Scale, replicas int32) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if size == nil {
			size, err = c.scales.Get(ctx, target)
			if err != nil {
				return err
			}
		}
		size.Spec.Replicas = replicas
		err = c.scales.Update(ctx, target, size)
		size = nil // a retry reads it again
		return err
	})
}
