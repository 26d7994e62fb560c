// Package hpa sets the number of a workload's replicas from its metrics, as each
// HorizontalPodAutoscaler asks. All of them are evaluated on one tick.
package hpa

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"

	"github.com/miniplane/miniplane/controllers/internal/inventory"
	"github.com/miniplane/miniplane/controllers/internal/metrics"
	"github.com/miniplane/miniplane/controllers/internal/scale"
	"github.com/miniplane/miniplane/controllers/internal/syncmap"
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

	mu sync.Mutex
	// selectors holds the pods that each autoscaler was last seen to scale, by namespace and name.
	selectors map[string]map[string]labels.Selector
}

// Register adds the controller.
func Register(r *runner.Runner, kinds *inventory.Inventory, settings Settings) {
	c := &controller{
		Runner: r, settings: settings, autoscalers: runner.CachedClient(r, kube.HorizontalPodAutoscalers), allPods: runner.CachedClient(r, kube.Pods),
		scales: scale.NewClient(r, kinds), metrics: metrics.Client{API: r.Client}, selectors: map[string]map[string]labels.Selector{},
	}
	queue := r.Queue(settings.Workers, c.reconcile)
	c.autoscalers.OnChange(func(old, current *autoscalingv2.HorizontalPodAutoscaler) {
		if old == nil {
			queue.AddAfter(kube.KeyOf(current), r.UntilTick(settings.SyncPeriod, phase))
		} else if current == nil {
			c.forget(kube.KeyOf(old))
		}
	})
}

func (c *controller) forget(key kube.Key) {
	c.memories.Delete(key)
	c.forgetSelector(key)
}

func (c *controller) forgetSelector(key kube.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.selectors[key.Namespace], key.Name)
	if len(c.selectors[key.Namespace]) == 0 {
		delete(c.selectors, key.Namespace)
	}
}

// reconcile leaves whatever fails to the next tick: an extra evaluation would skew the windows.
func (c *controller) reconcile(ctx context.Context, key kube.Key) (time.Duration, error) {
	stored, ok := c.autoscalers.Get(key)
	if !ok {
		c.forget(key)
		return 0, nil
	}
	if c.scales.Kinds.Discovered() {
		d := &decision{spec: stored.Spec, status: *stored.Status.DeepCopy(), now: c.Clock.Now().Truncate(time.Second)}
		c.evaluate(ctx, stored, d)
		if !equality.Semantic.DeepEqual(d.status, stored.Status) {
			changed := *stored
			changed.Status = d.status
			if _, err := c.autoscalers.UpdateStatus(ctx, &changed); kube.IgnoreNotFound(err) != nil {
				d.warn("FailedUpdateStatus", err.Error())
			}
		}
		for _, warning := range d.warnings {
			warning.About = runner.Reference(kube.HorizontalPodAutoscalers, stored)
			c.Record(warning)
		}
	}
	return c.UntilTick(c.settings.SyncPeriod, phase), nil
}

func (c *controller) evaluate(ctx context.Context, autoscaler *autoscalingv2.HorizontalPodAutoscaler, d *decision) {
	key := kube.KeyOf(autoscaler)
	ref := autoscaler.Spec.ScaleTargetRef
	target := scale.Target{APIVersion: ref.APIVersion, Kind: ref.Kind, Key: kube.Key{Namespace: key.Namespace, Name: ref.Name}}
	size, err := c.scales.Get(ctx, target)
	if err != nil {
		// The windows and the rate limits outlast a failure, unless the target is gone.
		c.forgetSelector(key)
		if apierrors.IsNotFound(err) {
			c.memories.Delete(key)
		}
		d.fail(autoscalingv2.AbleToScale, "FailedGetScale", "the HPA controller was unable to get the target's current scale: "+err.Error())
		return
	}
	m, _ := c.memories.Load(key)
	if m == nil || m.uid != autoscaler.UID {
		m = newMemory(autoscaler.UID, size.Spec.Replicas, d.now)
		c.memories.Store(key, m)
	}
	if needsMetrics := d.begin(size.Spec.Replicas); needsMetrics {
		if decided := c.measure(ctx, key, size, d, m); !decided {
			return
		}
	}
	if d.desired != d.current {
		if err := c.resize(ctx, target, size, d.desired); err != nil {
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

// measure lets the metrics decide, and reports whether they could.
func (c *controller) measure(ctx context.Context, key kube.Key, size *autoscalingv1.Scale, d *decision, m *memory) bool {
	selector, err := labels.Parse(size.Status.Selector)
	if err != nil || selector.Empty() {
		d.fail(autoscalingv2.ScalingActive, "InvalidSelector", fmt.Sprintf("the HPA target's scale has no usable selector: %q", size.Status.Selector))
		return false
	}
	q := query{controller: c, namespace: key.Namespace, selector: selector, workload: workload{
		Settings: c.settings, now: d.now, current: size.Spec.Replicas, existing: size.Status.Replicas, pods: c.allPods.Select(key.Namespace, selector),
	}}
	if names := c.autoscalersOf(key, selector, q.pods); len(names) > 1 {
		d.fail(autoscalingv2.ScalingActive, "AmbiguousSelector", fmt.Sprintf("pods by selector %v are controlled by multiple HPAs: %v", selector, names))
		return false
	}
	var proposals []proposal
	for _, spec := range d.spec.Metrics {
		proposals = append(proposals, q.propose(ctx, spec))
	}
	return d.followMetrics(proposals, m, c.settings.DownscaleStabilization)
}

// autoscalersOf notes an autoscaler's selector, and names all that select any of its pods.
func (c *controller) autoscalersOf(key kube.Key, selector labels.Selector, pods []*corev1.Pod) (names []string) {
	// A workload's pods have the same labels as a rule, and every selector in the namespace is tried on them.
	pods = slices.CompactFunc(slices.Clone(pods), func(a, b *corev1.Pod) bool { return maps.Equal(a.Labels, b.Labels) })
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.selectors[key.Namespace] == nil {
		c.selectors[key.Namespace] = map[string]labels.Selector{}
	}
	c.selectors[key.Namespace][key.Name] = selector
	for name, other := range c.selectors[key.Namespace] {
		if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return other.Matches(labels.Set(pod.Labels)) }) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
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
