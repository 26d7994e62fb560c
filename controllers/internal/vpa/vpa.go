// Package vpa sets the requests of a workload's pods from what they have used. The recommender
// writes a VerticalPodAutoscaler's status, the updater disrupts pods that are far from it, and an
// admission webhook writes it into new pods.
package vpa

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/controllers/internal/inventory"
	"github.com/miniplane/miniplane/controllers/internal/scale"
	"github.com/miniplane/miniplane/internal/model/advice"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const (
	workers = 4
	// The recommender ticks after the HPA, and the updater after the recommender.
	recommenderPhase = 2 * time.Second
	updaterPhase     = 3 * time.Second
)

type autoscaler = vpav1.VerticalPodAutoscaler

// targets ties autoscalers to their pods, by way of owner references.
type targets struct {
	autoscalers kube.CachedClient[*autoscaler]
	pods        kube.CachedClient[*corev1.Pod]
	limitRanges kube.CachedClient[*corev1.LimitRange]
	scales      scale.Client
}

// Register adds the recommender, the updater and the webhook.
func Register(r *runner.Runner, kinds *inventory.Inventory, nearby *kubeletapi.Nearby, settings Settings) {
	t := targets{
		autoscalers: runner.CachedClient(r, kube.VerticalPodAutoscalers), pods: runner.CachedClient(r, kube.Pods),
		limitRanges: runner.CachedClient(r, kube.LimitRanges), scales: scale.NewClient(r, kinds),
	}
	recommending := r.Named("vpa-recommender")
	updating := r.Named("vpa-updater")
	recommender := newRecommender(recommending, t, nearby, settings)
	updater := &updater{
		Runner: updating, targets: t, settings: settings, writer: runner.CachedClient(updating, kube.Pods),
		kills: &recommender.kills, rateLimiter: newRateLimiter(updating, settings), webhook: newWebhook(r.Named("vpa-admission-controller"), t),
	}
	t.everyTick(recommending.Sampling(), settings.RecommenderInterval, recommenderPhase, recommender.recommend)
	t.everyTick(updating, settings.UpdaterInterval, updaterPhase, updater.update)
}

// everyTick runs a pass over each autoscaler. What fails is left to the next.
func (t targets) everyTick(r *runner.Runner, period, phase time.Duration, pass func(context.Context, *autoscaler) error) {
	failures := r.NewFailures()
	queue := r.Queue(workers, func(ctx context.Context, key kube.Key) (time.Duration, error) {
		a, ok := t.autoscalers.Get(key)
		if !ok {
			return 0, nil
		}
		if t.scales.Kinds.Discovered() {
			failures.Note(key, pass(ctx, a))
		}
		return r.UntilTick(period, phase), nil
	})
	t.autoscalers.OnChange(func(old, current *autoscaler) {
		if old == nil {
			queue.AddAfter(kube.KeyOf(current), r.UntilTick(period, phase))
		}
	})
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

var byTarget = kube.Index[*autoscaler]{Name: "target", Values: func(a *autoscaler) []string { return []string{advice.TargetKey(a)} }}

// Targeting implements advice.Cluster.
func (t targets) Targeting(_, key string) []*autoscaler { return t.autoscalers.By(byTarget, key) }

// Lookup implements advice.Cluster.
func (t targets) Lookup(apiVersion, kind string, key kube.Key) (metav1.Object, bool) {
	return t.scales.Kinds.Lookup(apiVersion, kind, key)
}

// LimitRanges implements advice.Cluster.
func (t targets) LimitRanges(namespace string) []*corev1.LimitRange {
	return t.limitRanges.InNamespace(namespace)
}

func updatePolicyOf(a *autoscaler) vpav1.PodUpdatePolicy {
	return ptr.Deref(a.Spec.UpdatePolicy, vpav1.PodUpdatePolicy{})
}
