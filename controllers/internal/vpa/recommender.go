package vpa

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/miniplane/miniplane/controllers/internal/metrics"
	"github.com/miniplane/miniplane/controllers/internal/vpa/usage"
	"github.com/miniplane/miniplane/internal/model/advice"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// sweepPeriod is how often the checkpoints of deleted autoscalers are removed.
const sweepPeriod = 10 * time.Minute

type checkpoint = vpav1.VerticalPodAutoscalerCheckpoint

var byAutoscaler = kube.Index[*checkpoint]{Name: "autoscaler", Values: func(c *checkpoint) []string {
	return []string{c.Namespace + "/" + c.Spec.VPAObjectName}
}}

// histories holds one autoscaler's history of each container name.
type histories map[string]*usage.History

type recommender struct {
	*runner.Runner
	targets
	settings    Settings
	writer      kube.CachedClient[*autoscaler]
	checkpoints kube.CachedClient[*checkpoint]
	kills       pendingKills
	// known holds the histories for each autoscaler's UID.
	known sync.Map
}

func newRecommender(r *runner.Runner, t targets, settings Settings) *recommender {
	rec := &recommender{
		Runner: r, targets: t, settings: settings,
		writer: runner.CachedClient(r, kube.VerticalPodAutoscalers), checkpoints: runner.CachedClient(r, kube.VerticalPodAutoscalerCheckpoints),
	}
	t.pods.OnChange(func(old, pod *corev1.Pod) {
		if old == nil || pod == nil || t.autoscalers.Len() == 0 {
			return
		}
		if kills := killsBetween(old, pod, r.Clock.Now()); len(kills) > 0 {
			for _, a := range advice.Matching(t, pod) {
				rec.kills.put(a.UID, kills)
			}
		}
	})
	sweep := r.Queue(1, rec.sweep)
	t.autoscalers.OnChange(func(old, current *autoscaler) {
		if current == nil {
			rec.known.Delete(old.UID)
			rec.kills.drop(old.UID, math.MaxInt)
			sweep.AddAfter(kube.KeyOf(old), r.UntilTick(sweepPeriod, 0))
		}
	})
	rec.checkpoints.OnChange(func(old, current *checkpoint) {
		if old == nil {
			sweep.AddAfter(kube.Key{Namespace: current.Namespace, Name: current.Spec.VPAObjectName}, r.UntilTick(sweepPeriod, 0))
		}
	})
	return rec
}

// profileOf returns the built-in profile that an autoscaler names, if it names one.
func profileOf(a *autoscaler) (usage.Profile, bool) {
	if len(a.Spec.Recommenders) == 0 || a.Spec.Recommenders[0] == nil {
		return usage.Default, true
	}
	profile := usage.Profile(a.Spec.Recommenders[0].Name)
	return profile, profile == usage.Default || profile == usage.Strict
}

func (r *recommender) recommend(ctx context.Context, a *autoscaler) error {
	kills := r.kills.peek(a.UID)
	profile, ours := profileOf(a)
	if !ours {
		r.kills.drop(a.UID, len(kills))
		return nil
	}
	var pods []*corev1.Pod
	workload, unsupported := advice.Target(r, a)
	if unsupported == nil {
		pods = r.podsOf(workload, advice.MaxDepth)
	}
	now, known := r.Clock.Now(), r.historiesOf(a)
	err := r.sample(ctx, a, pods, known)
	for _, k := range kills {
		r.historyOf(a, k.container, known).AddKill(r.withPolicy(a, k))
	}
	present := map[string]bool{}
	for _, pod := range pods {
		present[string(pod.UID)] = true
	}
	maps.DeleteFunc(known, func(_ string, h *usage.History) bool {
		return !h.Expire(now, func(id string) bool { return present[id] })
	})

	changed := *a
	changed.Status = statusFor(a, profile, known, len(pods), unsupported, now)
	if !equality.Semantic.DeepEqual(changed.Status, a.Status) {
		if _, err := r.writer.UpdateStatus(ctx, &changed); err != nil {
			return err
		}
	}
	r.kills.drop(a.UID, len(kills))
	return errors.Join(err, r.save(ctx, a, known, now))
}

// historiesOf returns an autoscaler's histories, at first sight from its checkpoints.
func (r *recommender) historiesOf(a *autoscaler) histories {
	if known, ok := r.known.Load(a.UID); ok {
		return known.(histories)
	}
	known := histories{}
	for _, saved := range r.checkpoints.By(byAutoscaler, kube.KeyOf(a).String()) {
		if h, err := usage.Load(saved, r.window(a, saved.Spec.ContainerName)); err == nil {
			known[saved.Spec.ContainerName] = h
		} else {
			r.Warning(runner.Reference(kube.VerticalPodAutoscalers, a), "InvalidCheckpoint", fmt.Sprintf("Checkpoint %s is ignored: %v", saved.Name, err))
		}
	}
	r.known.Store(a.UID, known)
	return known
}

func (r *recommender) historyOf(a *autoscaler, container string, known histories) *usage.History {
	if known[container] == nil {
		known[container] = usage.New(r.window(a, container))
	}
	return known[container]
}

func (r *recommender) window(a *autoscaler, container string) time.Duration {
	if seconds := advice.PolicyFor(a, container).MemoryAggregationIntervalSeconds; seconds != nil && *seconds > 0 {
		return time.Duration(*seconds) * time.Second
	}
	return r.settings.MemoryAggregationInterval
}

func (r *recommender) sample(ctx context.Context, a *autoscaler, pods []*corev1.Pod, known histories) error {
	if len(pods) == 0 {
		return nil
	}
	byName, common := map[string]*corev1.Pod{}, maps.Clone(pods[0].Labels)
	for _, pod := range pods {
		byName[pod.Name] = pod
		maps.DeleteFunc(common, func(key, value string) bool { return pod.Labels[key] != value })
	}
	samples, err := metrics.Client{API: r.Client}.Usage(ctx, a.Namespace, labels.SelectorFromValidatedSet(common))
	for _, sample := range samples {
		pod := byName[sample.Name]
		for _, used := range sample.Containers {
			if pod != nil && slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == used.Name }) {
				r.historyOf(a, used.Name, known).Add(string(pod.UID), sample.Timestamp.Time, used.Usage.Cpu().MilliValue(), used.Usage.Memory().Value())
			}
		}
	}
	return err
}

func (r *recommender) withPolicy(a *autoscaler, k oomKill) usage.Kill {
	p := advice.PolicyFor(a, k.container)
	withPolicy := usage.Kill{
		Instance: string(k.pod), At: k.at, Request: k.request, Cap: p.MaxAllowed.Memory().Value(),
		Ratio: r.settings.OOMBumpUpRatio, MinBump: int64(r.settings.OOMMinBumpUpBytes),
	}
	if p.OOMBumpUpRatio != nil {
		withPolicy.Ratio = p.OOMBumpUpRatio.AsApproximateFloat64()
	}
	if p.OOMMinBumpUp != nil {
		withPolicy.MinBump = p.OOMMinBumpUp.Value()
	}
	return withPolicy
}

func statusFor(a *autoscaler, profile usage.Profile, known histories, pods int, unsupported error, now time.Time) vpav1.VerticalPodAutoscalerStatus {
	var status vpav1.VerticalPodAutoscalerStatus
	add := func(conditionType vpav1.VerticalPodAutoscalerConditionType, state corev1.ConditionStatus, reason, message string) {
		c := vpav1.VerticalPodAutoscalerCondition{Type: conditionType, Status: state, Reason: reason, Message: message, LastTransitionTime: metav1.NewTime(now)}
		for _, old := range a.Status.Conditions {
			if old.Type == c.Type && old.Status == c.Status {
				c.LastTransitionTime = old.LastTransitionTime
			}
		}
		status.Conditions = append(status.Conditions, c)
	}
	containers := slices.DeleteFunc(slices.Sorted(maps.Keys(known)), func(name string) bool { return len(advice.PolicyFor(a, name).Resources()) == 0 })
	status.Recommendation = &vpav1.RecommendedPodResources{}
	for _, name := range containers {
		cpu, memory := known[name].Estimate(profile)
		status.Recommendation.ContainerRecommendations = append(status.Recommendation.ContainerRecommendations,
			advice.PolicyFor(a, name).Recommendation(name, cpu, memory, len(containers)))
	}

	var reason, message string
	if unsupported != nil {
		add(vpav1.ConfigUnsupported, corev1.ConditionTrue, "", unsupported.Error())
	}
	if pods == 0 {
		reason, message = string(vpav1.NoPodsMatched), "No pods match this VPA object"
		add(vpav1.NoPodsMatched, corev1.ConditionTrue, reason, message)
	}
	if len(containers) > 0 {
		add(vpav1.RecommendationProvided, corev1.ConditionTrue, "", "")
	} else {
		add(vpav1.RecommendationProvided, corev1.ConditionFalse, reason, message)
	}
	return status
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
			_, failure = r.checkpoints.Update(ctx, draft)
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
