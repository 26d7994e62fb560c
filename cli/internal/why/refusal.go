package why

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/quota"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// refused explains why an owner that lacks pods can't create one from its templates.
func (q *inquiry) refused(owner metav1.Object, template *corev1.PodTemplateSpec, claims ...corev1.PersistentVolumeClaim) []Finding {
	message := q.said(owner, "FailedCreate")
	if message == "" {
		return nil
	}
	finding := found("the apiserver refuses its pods: %s", message)
	namespace := owner.GetNamespace()
	pod := asAdmitted(template, listIfAllowed(q, kube.LimitRanges, namespace))
	for _, limit := range listIfAllowed(q, kube.ResourceQuotas, namespace) {
		wanted := quota.Usage(limit, kube.Pods.GroupResource(), pod)
		for _, claim := range claims {
			quota.Add(wanted, quota.Usage(limit, kube.PersistentVolumeClaims.GroupResource(), &claim))
		}
		if quota.Unstated(limit, pod) != "" || len(quota.Exceeded(limit, limit.Status.Used, wanted)) > 0 {
			return []Finding{finding.fix("raise resourcequota/%s, or change what the pods ask for", limit.Name)}
		}
	}
	return []Finding{finding}
}

// asAdmitted returns a template's pod with the requests and limits that a quota would find on it.
func asAdmitted(template *corev1.PodTemplateSpec, ranges []*corev1.LimitRange) *corev1.Pod {
	pod := &corev1.Pod{Spec: *template.Spec.DeepCopy()}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			resources := &containers[i].Resources
			requests := corev1.ResourceList{} // a limit stands for a request that is left out
			maps.Copy(requests, resources.Limits)
			maps.Copy(requests, resources.Requests)
			resources.Requests = requests
		}
	}
	quota.FillDefaults(&pod.Spec, ranges)
	return pod
}

// claimsToMake returns the templates of those claims of a StatefulSet's pod that do not exist yet.
func (q *inquiry) claimsToMake(set *appsv1.StatefulSet, pod string) []corev1.PersistentVolumeClaim {
	existing := listIfAllowed(q, kube.PersistentVolumeClaims, set.Namespace)
	return slices.DeleteFunc(slices.Clone(set.Spec.VolumeClaimTemplates), func(template corev1.PersistentVolumeClaim) bool {
		return slices.ContainsFunc(existing, func(claim *corev1.PersistentVolumeClaim) bool { return claim.Name == template.Name+"-"+pod })
	})
}
