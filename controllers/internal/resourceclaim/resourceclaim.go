// Package resourceclaim looks after pods' claims on devices, on either side of the scheduler. It makes
// claims from templates (pods.go), and takes devices back from pods that have ended (release.go).
package resourceclaim

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const workers = 8

type controller struct {
	r         *runner.Runner
	pods      kube.CachedClient[*corev1.Pod]
	claims    kube.CachedClient[*resourcev1.ResourceClaim]
	templates kube.CachedClient[*resourcev1.ResourceClaimTemplate]
}

var podsByClaim = kube.Index[*corev1.Pod]{Name: "device claim", Values: func(pod *corev1.Pod) (keys []string) {
	for _, key := range placement.DeviceClaims(pod) {
		keys = append(keys, key.String())
	}
	return keys
}}

var podsByTemplate = kube.Index[*corev1.Pod]{Name: "device claim template", Values: func(pod *corev1.Pod) (keys []string) {
	for _, wanted := range pod.Spec.ResourceClaims {
		if name := wanted.ResourceClaimTemplateName; name != nil {
			keys = append(keys, kube.Key{Namespace: pod.Namespace, Name: *name}.String())
		}
	}
	return keys
}}

var claimsByUser = kube.Index[*resourcev1.ResourceClaim]{Name: "user", Values: func(claim *resourcev1.ResourceClaim) (uids []string) {
	for _, user := range claim.Status.ReservedFor {
		uids = append(uids, string(user.UID))
	}
	return uids
}}

// Register adds the controller.
func Register(r *runner.Runner) {
	c := &controller{
		r: r, pods: runner.CachedClient(r, kube.Pods),
		claims: runner.CachedClient(r, kube.ResourceClaims), templates: runner.CachedClient(r, kube.ResourceClaimTemplates),
	}
	podQueue, claimQueue := r.Queue(workers, c.syncPod), r.Queue(workers, c.syncClaim)
	wakePods := func(index kube.Index[*corev1.Pod], key kube.Key) {
		for _, pod := range c.pods.By(index, key.String()) {
			podQueue.AddObject(pod)
		}
	}
	c.pods.OnChange(func(old, current *corev1.Pod) {
		pod := cmp.Or(current, old)
		if current != nil && !done(current) {
			if len(pod.Spec.ResourceClaims) > 0 {
				podQueue.AddObject(pod)
			}
			return
		}
		if c.claims.Len() == 0 {
			return
		}
		for _, claim := range append(c.claims.By(claimsByUser, string(pod.UID)), c.claims.OwnedBy(pod.UID)...) {
			claimQueue.AddObject(claim)
		}
	})
	c.claims.OnChange(func(old, current *resourcev1.ResourceClaim) {
		key := kube.KeyOf(cmp.Or(current, old))
		claimQueue.Add(key)
		wakePods(podsByClaim, key)
	})
	c.templates.OnEach(func(template *resourcev1.ResourceClaimTemplate) { wakePods(podsByTemplate, kube.KeyOf(template)) })
}

// done reports whether a pod is sure never to run a container again.
func done(pod *corev1.Pod) bool {
	return podstate.Terminal(pod) || pod.DeletionTimestamp != nil && pod.Spec.NodeName == ""
}
