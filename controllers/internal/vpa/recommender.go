package vpa

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/controllers/internal/metrics"
	"github.com/miniplane/miniplane/controllers/internal/syncmap"
	"github.com/miniplane/miniplane/controllers/internal/vpa/usage"
	"github.com/miniplane/miniplane/internal/model/advice"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// histories holds one autoscaler's history of each container name.
type histories map[string]*usage.History

type recommender struct {
	*runner.Runner
	targets
	settings    Settings
	metrics     metrics.Client
	writer      kube.CachedClient[*autoscaler]
	checkpoints kube.CachedClient[*checkpoint]
	drafts      *drafts
	kills       pendingKills
	// known holds the histories for each autoscaler's UID.
	known syncmap.Map[types.UID, histories]
}

func newRecommender(r *runner.Runner, t targets, nearby *kubeletapi.Nearby, settings Settings) *recommender {
	rec := &recommender{
		Runner: r, targets: t, settings: settings, metrics: metrics.Client{API: r.Client, Nearby: nearby},
		writer: runner.CachedClient(r, kube.VerticalPodAutoscalers), checkpoints: runner.CachedClient(r, kube.VerticalPodAutoscalerCheckpoints),
	}
	rec.drafts = newDrafts(r, rec.checkpoints)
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
	now := r.Clock.Now()
	known := r.historiesOf(a)
	for container, h := range known {
		h.Retain(r.settings.retention(a, container)) // the policy may have changed
	}
	err := r.sample(ctx, a, pods, known)
	for _, k := range kills {
		r.historyOf(a, k.container, known).AddKill(r.withPolicy(a, k))
	}
	present := map[string]bool{}
	for _, pod := range pods {
		present[string(pod.UID)] = true
	}
	for container, h := range known {
		if left := h.Expire(now, func(id string) bool { return present[id] }); !left {
			delete(known, container)
		}
	}

	changed := *a
	changed.Status = r.settings.statusFor(a, profile, known, len(pods), unsupported, now)
	if !equality.Semantic.DeepEqual(changed.Status, a.Status) {
		if _, err := r.writer.UpdateStatus(ctx, &changed); err != nil {
			return err
		}
	}
	r.kills.drop(a.UID, len(kills))
	return errors.Join(err, r.save(ctx, a, known, now))
}

func (r *recommender) historyOf(a *autoscaler, container string, known histories) *usage.History {
	if known[container] == nil {
		known[container] = usage.New(r.settings.retention(a, container))
	}
	return known[container]
}

func (r *recommender) sample(ctx context.Context, a *autoscaler, pods []*corev1.Pod, known histories) error {
	if len(pods) == 0 {
		return nil
	}
	byName := map[string]*corev1.Pod{}
	common := maps.Clone(pods[0].Labels)
	for _, pod := range pods {
		byName[pod.Name] = pod
		maps.DeleteFunc(common, func(key, value string) bool { return pod.Labels[key] != value })
	}
	samples, err := r.metrics.Usage(ctx, a.Namespace, labels.SelectorFromValidatedSet(common))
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
	p := r.settings.policy(a, k.container)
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
