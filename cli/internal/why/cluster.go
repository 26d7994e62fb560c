package why

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/component-helpers/storage/volume"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
)

func (q *inquiry) claim(claim *corev1.PersistentVolumeClaim) Finding {
	if claim.Status.Phase == corev1.ClaimBound {
		return healthy("persistentvolumeclaim/%s is Bound to %s", claim.Name, claim.Spec.VolumeName)
	}
	finding, name := found("persistentvolumeclaim/%s is %s", claim.Name, claim.Status.Phase), volume.GetPersistentVolumeClaimClass(claim)
	if name == "" || claim.Spec.VolumeName != "" {
		return finding.because(found("no PersistentVolume that it can take exists, and none will be made for it").fix("create one that matches, or a claim with a storage class"))
	}
	class, ok, allowed := getIfAllowed(q, kube.StorageClasses, "", name)
	switch {
	case !allowed:
		if claim.Annotations[volume.AnnSelectedNode] == "" && q.said(claim, "WaitForFirstConsumer", "WaitForPodScheduled") != "" {
			return awaitingPod(claim)
		}
	case !ok:
		return finding.because(found("storageclass/%s does not exist", name).fix("create it, or make the claim anew with another class"))
	case class.Provisioner == placement.NoProvisioner:
		return finding.because(found("storageclass/%s makes no volumes", name).fix("create a PersistentVolume of that class, and a pod that uses the claim"))
	case placement.WaitsForConsumer(class) && claim.Annotations[volume.AnnSelectedNode] == "":
		return awaitingPod(claim)
	}
	if message := q.said(claim, "ProvisioningFailed", "FailedBinding", "ExternalProvisioning"); message != "" {
		return finding.because(found("%s", message))
	}
	return finding
}

func awaitingPod(claim *corev1.PersistentVolumeClaim) Finding {
	return healthy("persistentvolumeclaim/%s waits for a pod that uses it to be placed, as its class asks", claim.Name)
}

func budget(b *policyv1.PodDisruptionBudget) Finding {
	if allowed := b.Status.DisruptionsAllowed; allowed > 0 {
		return healthy("poddisruptionbudget/%s allows %s", b.Name, phrase.Count(int(allowed), "eviction"))
	}
	if b.Status.ExpectedPods == 0 && b.Status.CurrentHealthy == 0 && b.Status.ObservedGeneration == b.Generation && b.Status.DesiredHealthy == 0 {
		return healthy("poddisruptionbudget/%s has no pods to protect", b.Name)
	}
	return found("poddisruptionbudget/%s needs %s, and has %d", b.Name, phrase.Count(int(b.Status.DesiredHealthy), "healthy pod"), b.Status.CurrentHealthy).
		fix("run more healthy pods, or loosen the budget")
}

func nodeGroup(group *miniplanev1.NodeGroup) Finding {
	finding := found("nodegroup/%s has %d of %d nodes ready", group.Name, group.Status.ReadyReplicas, group.Spec.Replicas)
	switch {
	case group.Status.Replicas >= group.Spec.Replicas:
		finding.Healthy = group.Status.ReadyReplicas >= group.Spec.Replicas
		return finding
	case group.Spec.OutOfStock:
		return finding.because(found("it is out of stock").fix("set its spec.outOfStock to false"))
	}
	wait := group.Spec.ProvisioningTime.Duration
	return finding.because(found("a new node takes %s to arrive", wait).fix("wait, or `minictl time skip %s`", wait))
}

func resourceQuota(quota *corev1.ResourceQuota) Finding {
	var spent []Finding
	var left []string
	for _, name := range slices.Sorted(maps.Keys(quota.Status.Hard)) {
		if used, hard := quota.Status.Used[name], quota.Status.Hard[name]; used.Cmp(hard) >= 0 {
			spent = append(spent, found("%s: %s of %s", name, &used, &hard))
		} else {
			left = append(left, fmt.Sprintf("%s: %s of %s", name, &used, &hard))
		}
	}
	if spent == nil {
		finding := healthy("resourcequota/%s has room left, and refuses only what needs more than that", quota.Name)
		finding.Details = left
		return finding
	}
	return found("resourcequota/%s is used up", quota.Name).because(spent...).fix("raise it, or delete what is not needed")
}
