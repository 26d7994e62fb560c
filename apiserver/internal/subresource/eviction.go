package subresource

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Eviction returns pods/eviction.
func Eviction(r *registry.Registry) rest.Endpoint {
	return rest.Action(kinds.Pods, "eviction", policyv1.SchemeGroupVersion.WithKind("Eviction"), func(c *rest.Call, e *policyv1.Eviction) error {
		if e.Name != c.Name {
			return apierrors.NewBadRequest("name in URL does not match name in Eviction object")
		}
		op := c.Op(kinds.Pods)
		e, err := registry.Review(c.Context(), r, op, e, nil)
		if err != nil {
			return err
		}
		options := cmp.Or(e.DeleteOptions, &metav1.DeleteOptions{})
		op.DryRun = op.DryRun || len(options.DryRun) > 0
		if err := evict(c.Context(), r, op, options); err != nil {
			return err
		}
		return c.Succeed(http.StatusCreated, nil)
	})
}

func evict(ctx context.Context, r *registry.Registry, op registry.Op, options *metav1.DeleteOptions) error {
	pod, err := registry.Get[*corev1.Pod](ctx, r, kinds.Pods, op.Key)
	if err != nil {
		return err
	}
	if options.Preconditions == nil {
		options.Preconditions = &metav1.Preconditions{UID: &pod.UID} // the budget is charged for this pod only
	}
	if err := registry.CheckPreconditions(op, pod, options.Preconditions); err != nil {
		return err
	}
	options.Preconditions.ResourceVersion = nil // the condition below moves it
	now := metav1.NewTime(r.Clock.Now())
	if err := charge(ctx, r, op, pod, now); err != nil {
		return err
	}
	_, err = registry.Rewrite(ctx, r, op, func(pod *corev1.Pod) error {
		markDisrupted(pod, now)
		return registry.CheckPreconditions(op, pod, options.Preconditions)
	})
	if err == nil {
		_, err = r.Delete(ctx, op, options)
	}
	return err
}

// charge takes one disruption from the pod's budget, if it has one and the pod counts.
func charge(ctx context.Context, r *registry.Registry, op registry.Op, pod *corev1.Pod, now metav1.Time) error {
	if !podstate.Active(pod) || pod.Status.Phase == corev1.PodPending {
		return nil
	}
	budgets := slices.DeleteFunc(registry.List[*policyv1.PodDisruptionBudget](r, kinds.PodDisruptionBudgets, pod.Namespace), func(b *policyv1.PodDisruptionBudget) bool {
		return !podstate.Selects(b.Spec.Selector, pod)
	})
	if len(budgets) == 0 {
		return nil
	}
	if len(budgets) > 1 {
		return &apierrors.StatusError{ErrStatus: metav1.Status{
			Code: http.StatusInternalServerError, Message: "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.",
		}}
	}
	op.Resource, op.Subresource, op.Key = kinds.PodDisruptionBudgets, "status", kube.KeyOf(budgets[0])
	_, err := registry.Rewrite(ctx, r, op, func(budget *policyv1.PodDisruptionBudget) error { return spend(budget, pod, now) })
	if apierrors.IsNotFound(err) {
		return nil // the budget has just gone
	}
	return err
}

// spend changes a budget to allow for the pod's going, or says why it can't.
func spend(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod, now metav1.Time) error {
	status := &budget.Status
	healthy := status.CurrentHealthy >= status.DesiredHealthy && status.DesiredHealthy > 0
	switch {
	case !podstate.Ready(pod) && (healthy || ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow):
		return nil
	case status.ObservedGeneration < budget.Generation:
		return refusal(10, "The disruption budget %s is still being processed by the server.", budget.Name)
	case status.DisruptionsAllowed <= 0:
		return refusal(0, "The disruption budget %s needs %d healthy pods and has %d currently", budget.Name, status.DesiredHealthy, status.CurrentHealthy)
	}
	status.DisruptionsAllowed--
	if status.DisruptionsAllowed == 0 {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: policyv1.DisruptionAllowedCondition, Status: metav1.ConditionFalse, Reason: policyv1.InsufficientPodsReason,
			ObservedGeneration: status.ObservedGeneration, LastTransitionTime: now,
		})
	}
	if status.DisruptedPods == nil {
		status.DisruptedPods = map[string]metav1.Time{}
	}
	status.DisruptedPods[pod.Name] = now
	return nil
}

func refusal(retryAfter int, format string, args ...any) error {
	err := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", retryAfter)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: fmt.Sprintf(format, args...)}}
	return err
}

func markDisrupted(pod *corev1.Pod, now metav1.Time) {
	target := corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, LastTransitionTime: now,
		Reason: "EvictionByEvictionAPI", Message: "Eviction API: evicting",
	}
	conditions := pod.Status.Conditions
	if i := slices.IndexFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == target.Type }); i < 0 {
		pod.Status.Conditions = append(conditions, target)
	} else if conditions[i].Status != target.Status || conditions[i].Reason != target.Reason {
		conditions[i] = target
	}
}
