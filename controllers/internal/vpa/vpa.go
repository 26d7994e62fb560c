// Package vpa sets the requests of a workload's pods from what they have used. The recommender
// writes a VerticalPodAutoscaler's status, the updater disrupts pods that are far from it, and an
// admission webhook writes it into new pods.
package vpa

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/controllers/internal/inventory"
	"github.com/miniplane/miniplane/controllers/internal/scale"
	"github.com/miniplane/miniplane/internal/kube"
	"github.com/miniplane/miniplane/internal/runner"
)

const (
	workers = 4
	// maxDepth ends a walk along owner references that run in a circle.
	maxDepth = 8
	// The recommender ticks after the HPA, and the updater after the recommender.
	recommenderPhase = 2 * time.Second
	updaterPhase     = 3 * time.Second
)

// Settings are upstream's flags.
type Settings struct {
	RecommenderInterval, UpdaterInterval time.Duration
	MemoryAggregationInterval            time.Duration
	EvictAfterOOMThreshold               time.Duration
	OOMBumpUpRatio, OOMMinBumpUpBytes    float64
	PodUpdateThreshold                   float64
	EvictionTolerance, EvictionRateLimit float64
	EvictionRateBurst                    int
	MinReplicas                          int
}

type autoscaler = vpav1.VerticalPodAutoscaler

// targets ties autoscalers to their pods, by way of owner references.
type targets struct {
	autoscalers kube.Store[*autoscaler]
	pods        kube.Store[*corev1.Pod]
	limitRanges kube.Store[*corev1.LimitRange]
	scales      scale.Client
}

// Register adds the recommender, the updater and the webhook.
func Register(r *runner.Runner, kinds *inventory.Inventory, settings Settings) {
	t := targets{
		autoscalers: runner.Store(r, kube.VerticalPodAutoscalers), pods: runner.Store(r, kube.Pods),
		limitRanges: runner.Store(r, kube.LimitRanges), scales: scale.NewClient(r, kinds),
	}
	recommending, updating := r.Named("vpa-recommender"), r.Named("vpa-updater")
	recommender := newRecommender(recommending, t, settings)
	updater := &updater{
		Runner: updating, targets: t, settings: settings, writer: runner.Store(updating, kube.Pods),
		kills: &recommender.kills, pacer: newPacer(updating, settings), webhook: newWebhook(r.Named("vpa-admission-controller"), t),
	}
	t.everyTick(recommending, settings.RecommenderInterval, recommenderPhase, recommender.recommend)
	t.everyTick(updating, settings.UpdaterInterval, updaterPhase, updater.update)
}

// everyTick runs a pass over each autoscaler. What fails is left to the next.
func (t targets) everyTick(r *runner.Runner, period, phase time.Duration, pass func(context.Context, *autoscaler) error) {
	queue := r.Queue(workers, func(ctx context.Context, key kube.Key) (time.Duration, error) {
		a, ok := t.autoscalers.Get(key)
		if !ok {
			return 0, nil
		}
		if t.scales.Kinds.Filled() {
			if err := pass(ctx, a); err != nil {
				r.Log.Debug("left to the next pass", "part", r.Name, "autoscaler", key, "error", err)
			}
		}
		return r.UntilTick(period, phase), nil
	})
	t.autoscalers.OnChange(func(old, current *autoscaler) {
		if old == nil {
			queue.AddAfter(kube.KeyOf(current), r.UntilTick(period, phase))
		}
	})
}

// target returns the workload that an autoscaler names, or why it can't be used.
func (t targets) target(a *autoscaler) (metav1.Object, error) {
	ref := a.Spec.TargetRef
	if ref == nil {
		return nil, errors.New("Cannot read targetRef. Reason: targetRef not defined")
	}
	workload, ok := t.scales.Kinds.Lookup(ref.APIVersion, ref.Kind, kube.Key{Namespace: a.Namespace, Name: ref.Name})
	if !ok {
		return nil, fmt.Errorf("Cannot read targetRef. Reason: %s %s/%s does not exist", ref.Kind, a.Namespace, ref.Name)
	}
	_, deployed := kube.Deployments.ControllerOf(workload)
	_, scheduled := kube.CronJobs.ControllerOf(workload)
	if deployed || scheduled || workload.Kind.GroupVersionResource == kube.Pods.GroupVersionResource {
		return nil, errors.New("The targetRef must be the topmost controller of the pods")
	}
	return workload, nil
}

// podsOf returns the pods that a workload controls, directly or through others.
func (t targets) podsOf(workload metav1.Object, depth int) (pods []*corev1.Pod) {
	for _, dependent := range t.scales.Kinds.Dependents(workload.GetUID()) {
		if !metav1.IsControlledBy(dependent, workload) {
			continue
		}
		if pod, ok := dependent.Object.(*corev1.Pod); ok {
			pods = append(pods, pod)
		} else if depth > 0 {
			pods = append(pods, t.podsOf(dependent, depth-1)...)
		}
	}
	return pods
}

func targetKey(namespace, apiVersion, kind, name string) string {
	return namespace + "/" + schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind().String() + "/" + name
}

var byTarget = kube.Index[*autoscaler]{Name: "target", Values: func(a *autoscaler) []string {
	if ref := a.Spec.TargetRef; ref != nil {
		return []string{targetKey(a.Namespace, ref.APIVersion, ref.Kind, ref.Name)}
	}
	return nil
}}

// matching returns the autoscalers of a pod, oldest first.
func (t targets) matching(pod *corev1.Pod) (found []*autoscaler) {
	ref := metav1.GetControllerOfNoCopy(pod)
	for depth := 0; ref != nil && depth <= maxDepth; depth++ {
		found = append(found, t.autoscalers.By(byTarget, targetKey(pod.Namespace, ref.APIVersion, ref.Kind, ref.Name))...)
		owner := t.scales.Cached(pod.Namespace, ref)
		if owner == nil {
			break
		}
		ref = metav1.GetControllerOfNoCopy(owner)
	}
	slices.SortFunc(found, func(a, b *autoscaler) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return slices.DeleteFunc(found, func(a *autoscaler) bool {
		_, err := t.target(a)
		return err != nil
	})
}

// governing returns the one autoscaler that may change a pod, or nil.
func (t targets) governing(pod *corev1.Pod) *autoscaler {
	for _, a := range t.matching(pod) {
		if modeOf(a) != vpav1.UpdateModeOff {
			return a
		}
	}
	return nil
}

func updatePolicyOf(a *autoscaler) vpav1.PodUpdatePolicy {
	return ptr.Deref(a.Spec.UpdatePolicy, vpav1.PodUpdatePolicy{})
}

func modeOf(a *autoscaler) vpav1.UpdateMode {
	return ptr.Deref(updatePolicyOf(a).UpdateMode, vpav1.UpdateModeRecreate)
}
