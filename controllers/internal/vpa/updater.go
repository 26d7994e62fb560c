package vpa

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/controllers/internal/scale"
	"github.com/miniplane/miniplane/internal/model/advice"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

type updater struct {
	*runner.Runner
	targets
	settings    Settings
	writer      kube.CachedClient[*corev1.Pod]
	kills       *pendingKills
	rateLimiter *rateLimiter
	webhook     *webhook
}

func (u *updater) update(ctx context.Context, a *autoscaler) error {
	mode := advice.ModeOf(a)
	policy := updatePolicyOf(a)
	now := u.Clock.Now()
	workload, err := advice.Target(u, a)
	if err != nil || !u.mayDisrupt(mode) {
		return err
	}
	pods := slices.DeleteFunc(u.podsOf(workload, advice.MaxDepth), func(pod *corev1.Pod) bool { return !podstate.Active(pod) })
	limitRanges := u.limitRanges.InNamespace(a.Namespace)
	unseen := u.kills.peek(a.UID)
	var candidates []candidate
	for _, pod := range pods {
		if governing := advice.Governing(u, pod); governing == nil || governing.UID != a.UID || slices.ContainsFunc(unseen, func(k oomKill) bool { return k.pod == pod.UID }) {
			continue
		}
		unfinished, stuck := resizeState(pod, now)
		if inPlace(mode) && (pod.Status.Phase == corev1.PodPending || unfinished && !stuck) {
			continue
		}
		if c := measure(pod, advice.For(a, pod, limitRanges)); c.qualifies(policy, u.settings, now) || stuck && mode == vpav1.UpdateModeInPlaceOrRecreate {
			candidates = append(candidates, c)
		}
	}
	slices.SortFunc(candidates, byUrgency)

	budgets := u.budgetsOf(pods)
	for _, c := range candidates {
		b := budgets[metav1.GetControllerOfNoCopy(c.pod).UID]
		if !b.allows(c.pod, int(ptr.Deref(policy.MinReplicas, int32(u.settings.MinReplicas))), u.settings.EvictionTolerance) {
			continue
		}
		disrupted, failure := u.rateLimiter.run(ctx, kube.KeyOf(c.pod), func(ctx context.Context) error { return u.disrupt(ctx, a, c) })
		err = errors.Join(err, failure)
		if disrupted && c.pod.Status.Phase != corev1.PodPending {
			b.disrupted++
		}
	}
	return err
}

func (u *updater) mayDisrupt(mode vpav1.UpdateMode) bool {
	// Without the webhook, a replacement would be just like the pod that it replaces.
	return mode != vpav1.UpdateModeOff && mode != vpav1.UpdateModeInitial && u.webhook.registered()
}

func inPlace(mode vpav1.UpdateMode) bool {
	return mode == vpav1.UpdateModeInPlace || mode == vpav1.UpdateModeInPlaceOrRecreate
}

// budgetsOf returns a budget for the UID of each pod's controller.
func (u *updater) budgetsOf(pods []*corev1.Pod) map[types.UID]*budget {
	budgets := map[types.UID]*budget{}
	for _, pod := range pods {
		owner := metav1.GetControllerOfNoCopy(pod)
		b := cmp.Or(budgets[owner.UID], &budget{})
		budgets[owner.UID] = b
		b.live++
		if pod.Status.Phase != corev1.PodPending {
			b.running++
		}
		b.configured = b.live
		if replicas, ok := scale.Wanted(u.scales.Cached(pod.Namespace, owner)); ok {
			b.configured = int(replicas)
		}
	}
	return budgets
}

// disrupt resizes or evicts a pod, as the mode has it. Both may have changed while it waited its turn.
func (u *updater) disrupt(ctx context.Context, a *autoscaler, c candidate) error {
	a, governed := u.autoscalers.Get(kube.KeyOf(a))
	pod, exists := u.pods.Get(kube.KeyOf(c.pod))
	if !governed || !exists || pod.UID != c.pod.UID || !u.mayDisrupt(advice.ModeOf(a)) {
		return nil
	}
	c.pod = pod
	neverEvicts := advice.ModeOf(a) == vpav1.UpdateModeInPlace
	if _, stuck := resizeState(pod, u.Clock.Now()); neverEvicts || inPlace(advice.ModeOf(a)) && !stuck {
		err := u.resize(ctx, c)
		if rejected := apierrors.IsInvalid(err) || apierrors.IsForbidden(err); !rejected || neverEvicts {
			return err
		}
	}
	if err := kube.Evict(ctx, u.writer, c.pod, metav1.DeleteOptions{}); err != nil {
		return err
	}
	u.Normal(runner.Reference(kube.Pods, c.pod), "EvictedByVPA", "Pod was evicted by VPA Updater to apply resource recommendation.")
	u.Normal(runner.Reference(kube.VerticalPodAutoscalers, a), "EvictedPod", fmt.Sprintf("VPA Updater evicted Pod %s to apply resource recommendation.", c.pod.Name))
	return nil
}

func (u *updater) resize(ctx context.Context, c candidate) error {
	resized := c.pod.DeepCopy()
	advice.Follow(resized, c.advice)
	if _, err := u.writer.Update(ctx, resized, "resize"); err != nil {
		return err
	}
	u.Normal(runner.Reference(kube.Pods, c.pod), "InPlaceResizedByVPA", "Pod was resized in place by VPA Updater.")
	_, err := u.writer.Patch(ctx, c.pod, types.MergePatchType, kube.AnnotationPatch("vpaInPlaceUpdated", "true"))
	return err
}
