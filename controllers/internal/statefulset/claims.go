package statefulset

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

func claimKey(template *corev1.PersistentVolumeClaim, pod *corev1.Pod) kube.Key {
	return kube.Key{Namespace: pod.Namespace, Name: template.Name + "-" + pod.Name}
}

// claimsOf returns those of a pod's claims that exist.
func (c *controller) claimsOf(set *appsv1.StatefulSet, pod *corev1.Pod) (claims []*corev1.PersistentVolumeClaim) {
	for i := range set.Spec.VolumeClaimTemplates {
		if claim, ok := c.claims.Get(claimKey(&set.Spec.VolumeClaimTemplates[i], pod)); ok {
			claims = append(claims, claim)
		}
	}
	return claims
}

// hasDoomedClaim reports whether a pod that is yet to be made must wait for a claim of its name to go:
// one that is being deleted, or that went to the pod's forerunner when that was scaled away.
func (c *controller) hasDoomedClaim(set *appsv1.StatefulSet, pod *corev1.Pod) bool {
	return slices.ContainsFunc(c.claimsOf(set, pod), func(claim *corev1.PersistentVolumeClaim) bool {
		if claim.DeletionTimestamp != nil {
			c.Warning(runner.Reference(kube.StatefulSets, set), "FailedCreate",
				c.control.Describe(set, "Create", pod.Name, fmt.Errorf("pvc %s is being deleted", claim.Name)))
			return true
		}
		owner, ok := kube.Pods.ControllerOf(claim)
		return ok && owner.Name == pod.Name && len(claim.OwnerReferences) == 1
	})
}

func (c *controller) createClaims(ctx context.Context, set *appsv1.StatefulSet, pod *corev1.Pod) error {
	for _, template := range set.Spec.VolumeClaimTemplates {
		key := claimKey(&template, pod)
		if _, ok := c.claims.Get(key); ok {
			continue
		}
		_, err := c.claims.Create(ctx, &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: key.Namespace, Name: key.Name, Labels: labels.Merge(template.Labels, set.Spec.Selector.MatchLabels),
				Annotations: template.Annotations, Finalizers: template.Finalizers,
			},
			Spec: template.Spec,
		})
		about := runner.Reference(kube.StatefulSets, set)
		message := fmt.Sprintf("create Claim %s Pod %s in StatefulSet %s %s", key.Name, pod.Name, set.Name, outcome("success", err))
		if err != nil {
			c.Warning(about, "FailedCreate", message)
			return err
		}
		c.Normal(about, "SuccessfulCreate", message)
	}
	return nil
}

// tendClaims gives a pod's claims the owners that the retention policy calls for, and makes those
// that a pending pod lacks.
func (c *controller) tendClaims(ctx context.Context, set *appsv1.StatefulSet, pod *corev1.Pod) error {
	if ordinal, _ := ordinalOf(set, pod); pod.Status.Phase == corev1.PodPending && wanted(set, ordinal) {
		if err := c.createClaims(ctx, set, pod); err != nil {
			return err
		}
	}
	for _, claim := range c.claimsOf(set, pod) {
		changed := *claim
		changed.OwnerReferences = ownersOf(claim, set, pod)
		if !equality.Semantic.DeepEqual(changed.OwnerReferences, claim.OwnerReferences) {
			if _, err := c.claims.Update(ctx, &changed); err != nil {
				return err
			}
		}
	}
	return nil
}

// ownersOf returns the owners that a claim should have. The garbage collector does the rest.
func ownersOf(claim *corev1.PersistentVolumeClaim, set *appsv1.StatefulSet, pod *corev1.Pod) []metav1.OwnerReference {
	others := slices.DeleteFunc(slices.Clone(claim.OwnerReferences), func(ref metav1.OwnerReference) bool { return ref.UID == set.UID || ref.UID == pod.UID })
	if slices.ContainsFunc(others, func(ref metav1.OwnerReference) bool { return ptr.Deref(ref.Controller, false) }) {
		return others // another controller decides its fate
	}
	policy := ptr.Deref(set.Spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	switch ordinal, _ := ordinalOf(set, pod); {
	case policy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType && !wanted(set, ordinal):
		return append(others, kube.Pods.ControllerRef(pod))
	case policy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType:
		return append(others, kube.StatefulSets.ControllerRef(set))
	}
	return others
}
