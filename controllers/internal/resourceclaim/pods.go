package resourceclaim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// podClaimName is the annotation that says for which entry of its pod's spec a claim was made. By it a
// claim is found again whose name never reached the pod's status.
const podClaimName = "resource.kubernetes.io/pod-claim-name"

var errNoTemplate = errors.New("not found")

// syncPod gives a pod a claim for each of its templates, and names them in its status.
func (c *controller) syncPod(ctx context.Context, key kube.Key) (time.Duration, error) {
	pod, ok := c.pods.Get(key)
	if !ok || pod.DeletionTimestamp != nil || done(pod) {
		return 0, nil
	}
	var made []corev1.PodResourceClaimStatus
	for i := range pod.Spec.ResourceClaims {
		wanted := &pod.Spec.ResourceClaims[i]
		if !c.lacksClaim(pod, wanted) {
			continue
		}
		claim, err := c.claimFor(ctx, pod, wanted)
		if err != nil {
			c.r.Warning(runner.Reference(kube.Pods, pod), "FailedResourceClaimCreation", fmt.Sprintf("PodResourceClaim %s: %v", wanted.Name, err))
			if errors.Is(err, errNoTemplate) {
				return 0, nil // its arrival queues the pod
			}
			return 0, err
		}
		made = append(made, corev1.PodResourceClaimStatus{Name: wanted.Name, ResourceClaimName: &claim.Name})
	}
	if len(made) > 0 {
		_, err := c.pods.UpdateStatus(ctx, withStatuses(pod, made))
		return 0, kube.IgnoreNotFound(err)
	}
	if pod.Spec.NodeName == "" {
		return 0, nil
	}
	return 0, c.reserve(ctx, pod)
}

// lacksClaim reports whether an entry of a pod's spec names a template, and no claim of the pod's own is known for it.
func (c *controller) lacksClaim(pod *corev1.Pod, wanted *corev1.PodResourceClaim) bool {
	name, generated, err := resourceclaim.Name(pod, wanted)
	if err != nil || name == nil || !generated {
		return errors.Is(err, resourceclaim.ErrClaimNotFound)
	}
	claim, ok := c.claims.Get(kube.Key{Namespace: pod.Namespace, Name: *name})
	return !ok || !metav1.IsControlledBy(claim, pod)
}

func (c *controller) claimFor(ctx context.Context, pod *corev1.Pod, wanted *corev1.PodResourceClaim) (*resourcev1.ResourceClaim, error) {
	for _, claim := range c.claims.OwnedBy(pod.UID) {
		if claim.Namespace == pod.Namespace && metav1.IsControlledBy(claim, pod) && claim.Annotations[podClaimName] == wanted.Name {
			return claim, nil
		}
	}
	name := *wanted.ResourceClaimTemplateName
	template, ok := c.templates.Get(kube.Key{Namespace: pod.Namespace, Name: name})
	if !ok {
		return nil, fmt.Errorf("resource claim template %q: resourceclaimtemplate.resource.k8s.io %[1]q %w", name, errNoTemplate)
	}
	annotations := map[string]string{}
	maps.Copy(annotations, template.Spec.Annotations)
	annotations[podClaimName] = wanted.Name
	claim, err := c.claims.Create(ctx, &resourcev1.ResourceClaim{Spec: template.Spec.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, GenerateName: namePrefix(pod.Name, wanted.Name), Labels: template.Spec.Labels, Annotations: annotations,
		OwnerReferences: []metav1.OwnerReference{kube.Pods.ControllerRef(pod)},
	}})
	if err != nil {
		return nil, fmt.Errorf("create ResourceClaim : %w", err)
	}
	return claim, nil
}

// namePrefix shortens both names alike, where the apiserver would cut off the second.
func namePrefix(pod, entry string) string {
	const room = 57
	whole := pod + "-" + entry + "-"
	if len(whole) <= room {
		return whole
	}
	return pod[:len(pod)*room/len(whole)] + "-" + entry[:len(entry)*room/len(whole)]
}

func withStatuses(pod *corev1.Pod, made []corev1.PodResourceClaimStatus) *corev1.Pod {
	updated := *pod
	statuses := slices.Clone(pod.Status.ResourceClaimStatuses)
	for _, status := range made {
		if at := slices.IndexFunc(statuses, func(s corev1.PodResourceClaimStatus) bool { return s.Name == status.Name }); at >= 0 {
			statuses[at] = status
		} else {
			statuses = append(statuses, status)
		}
	}
	updated.Status.ResourceClaimStatuses = statuses
	return &updated
}

// reserve lets a pod that went past the scheduler use those of its claims that are allocated.
func (c *controller) reserve(ctx context.Context, pod *corev1.Pod) error {
	for _, key := range placement.DeviceClaims(pod) {
		claim, ok := c.claims.Get(key)
		if !ok || claim.Status.Allocation == nil || claim.DeletionTimestamp != nil || placement.ReservedFor(claim, pod) {
			continue
		}
		claim = claim.DeepCopy()
		claim.Status.ReservedFor = append(claim.Status.ReservedFor, placement.Reservation(pod))
		if _, err := c.claims.UpdateStatus(ctx, claim); err != nil {
			return err
		}
	}
	return nil
}
