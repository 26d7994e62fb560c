package admission

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/miniplane/miniplane/apiserver/internal/admission/match"
	"github.com/miniplane/miniplane/apiserver/internal/admission/policy"
	"github.com/miniplane/miniplane/apiserver/internal/admission/webhook"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// damagedRules refuses a write which a damaged object may have a say in. The other plugins see only
// the objects that can be read. It mutates nothing, but must come before the first webhook is called.
func damagedRules(c Cluster) plugin {
	r := c.Registry
	rules := []struct {
		damage     func(namespace string) error
		namespaced bool
		concerns   func(*registry.Admission) bool
	}{
		{registry.Damage(r, kinds.MutatingWebhookConfigurations), false, concernsWebhooks},
		{registry.Damage(r, kinds.ValidatingWebhookConfigurations), false, concernsWebhooks},
		{registry.Damage(r, kinds.AdmissionPolicies), false, concernsPolicies},
		{registry.Damage(r, kinds.AdmissionPolicyBindings), false, concernsPolicies},
		{registry.Damage(r, kinds.ResourceQuotas), true, func(a *registry.Admission) bool { return mayGrow(a) && !keepsClusterAlive(a) }},
		{registry.Damage(r, kinds.LimitRanges), true, func(a *registry.Admission) bool {
			return mayGrow(a) && (a.Resource == kinds.Pods || a.Resource == kinds.PersistentVolumeClaims)
		}},
		{registry.Damage(r, kinds.PodDisruptionBudgets), true, func(a *registry.Admission) bool { return a.Subresource == "eviction" }},
		{registry.Damage(r, kinds.PersistentVolumes), false, wipesSharedFolder},
		{registry.Damage(r, kinds.Pods), true, func(a *registry.Admission) bool { return letsClaimGo(r, a) }},
	}
	return plugin{mutate: unlessEssential(func(_ context.Context, a *registry.Admission) error {
		for _, rule := range rules {
			if !rule.concerns(a) { // asked first, since looking for damage may go through a whole table
				continue
			}
			namespace := ""
			if rule.namespaced {
				namespace = a.Key.Namespace
			}
			if err := rule.damage(namespace); err != nil {
				return registry.StoreError(fmt.Errorf("an object that may forbid this write can't be read: %w", err))
			}
		}
		return nil
	})}
}

func concernsWebhooks(a *registry.Admission) bool {
	return !webhook.Exempt(a) && !match.IsReview(a) && !keepsClusterAlive(a)
}

func concernsPolicies(a *registry.Admission) bool { return !policy.Exempt(a) && !keepsClusterAlive(a) }

// keepsClusterAlive reports whether a write is one without which the cluster could not start, or its
// nodes would be given up, before anyone has deleted the damaged rule.
func keepsClusterAlive(a *registry.Admission) bool {
	return a.Caller.User.Name == identity.APIServer || a.Caller.User.In(identity.Parts) &&
		(a.Subresource == "status" || slices.Contains([]*resource.Resource{kinds.Leases, kinds.Nodes, kinds.Events}, a.Resource.Stored()))
}

// wipesSharedFolder reports whether a write has a folder emptied in which another volume may lie.
func wipesSharedFolder(a *registry.Admission) bool {
	volume, ok := a.Object.(*corev1.PersistentVolume)
	return ok && a.Subresource == "status" && volume.Status.Phase == corev1.VolumeReleased &&
		volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain &&
		volume.Annotations[volumehelper.AnnDynamicallyProvisioned] == ""
}

// letsClaimGo reports whether a write is the controller's finding that no pod uses a deleted claim.
// In a namespace that is being deleted, no pod is going to.
func letsClaimGo(r *registry.Registry, a *registry.Admission) bool {
	claim, ok := a.Object.(*corev1.PersistentVolumeClaim)
	if !ok || a.Old == nil || !a.Caller.User.In(identity.Parts) ||
		!slices.Contains(a.Old.GetFinalizers(), kube.ClaimProtection) || slices.Contains(claim.Finalizers, kube.ClaimProtection) {
		return false
	}
	namespace, ok := registry.Cached[*corev1.Namespace](r, kinds.Namespaces, kube.Key{Name: claim.Namespace})
	return !ok || namespace.DeletionTimestamp == nil
}

// mayGrow reports whether a write can add to what a namespace uses.
func mayGrow(a *registry.Admission) bool {
	switch {
	case a.Operation == admissionv1.Create:
		return a.Subresource == ""
	case a.Operation != admissionv1.Update:
		return false
	}
	return a.Subresource == "resize" || a.Subresource == "" && (a.Resource == kinds.Services || a.Resource == kinds.PersistentVolumeClaims)
}
