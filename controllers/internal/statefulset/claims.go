package statefulset

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

func claimKey(template *corev1.PersistentVolumeClaim, pod *corev1.Pod) kube.Key {
	return kube.Key{Namespace: pod.Namespace, Name: template.Name + "-" + pod.Name}
}

// planClaims takes a pod that exists and those of its claims that do. It returns the claims to create,
// which only a pending pod can use, and those whose owners the retention policy changes. It does no
// I/O, and leaves its input as it is.
func planClaims(set *appsv1.StatefulSet, pod *corev1.Pod, existing []*corev1.PersistentVolumeClaim) (create, update []*corev1.PersistentVolumeClaim) {
	if ordinal, _ := ordinalOf(set, pod); pod.Status.Phase == corev1.PodPending && wanted(set, ordinal) {
		create = missingClaims(set, pod, existing)
	}
	for _, claim := range existing {
		if owners := ownersOf(claim, set, pod); !equality.Semantic.DeepEqual(owners, claim.OwnerReferences) {
			changed := *claim
			changed.OwnerReferences = owners
			update = append(update, &changed)
		}
	}
	return create, update
}

// missingClaims returns the claims that a pod needs beside those that exist.
func missingClaims(set *appsv1.StatefulSet, pod *corev1.Pod, existing []*corev1.PersistentVolumeClaim) (missing []*corev1.PersistentVolumeClaim) {
	for _, template := range set.Spec.VolumeClaimTemplates {
		key := claimKey(&template, pod)
		named := func(claim *corev1.PersistentVolumeClaim) bool { return claim.Name == key.Name }
		if slices.ContainsFunc(existing, named) {
			continue
		}
		missing = slices.DeleteFunc(missing, named) // of two templates of one name, the last holds
		missing = append(missing, &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: key.Namespace, Name: key.Name, Labels: labels.Merge(template.Labels, set.Spec.Selector.MatchLabels),
				Annotations: template.Annotations, Finalizers: template.Finalizers,
			},
			Spec: template.Spec,
		})
	}
	return missing
}

// blockingClaim returns a claim that must go before a pod is created, or nil: one that is being
// deleted, or is about to be, since its only owner is an earlier pod of that name.
func blockingClaim(pod *corev1.Pod, existing []*corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	for _, claim := range existing {
		owner, ownedByPod := kube.Pods.ControllerOf(claim)
		if claim.DeletionTimestamp != nil || ownedByPod && owner.Name == pod.Name && len(claim.OwnerReferences) == 1 {
			return claim
		}
	}
	return nil
}

// ownersOf returns the owners that a claim should have. The garbage collector does the rest.
func ownersOf(claim *corev1.PersistentVolumeClaim, set *appsv1.StatefulSet, pod *corev1.Pod) []metav1.OwnerReference {
	others := slices.DeleteFunc(slices.Clone(claim.OwnerReferences), func(ref metav1.OwnerReference) bool { return ref.UID == set.UID || ref.UID == pod.UID })
	if slices.ContainsFunc(others, func(ref metav1.OwnerReference) bool { return ptr.Deref(ref.Controller, false) }) {
		return others // another controller decides when it goes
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
