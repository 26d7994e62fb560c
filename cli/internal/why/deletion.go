package why

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// deletion explains an object that is marked as deleted, and still there.
func (q *inquiry) deletion(kind string, o metav1.Object) Finding {
	finding := found("%s/%s is being deleted", strings.ToLower(kind), o.GetName())
	for _, finalizer := range o.GetFinalizers() {
		cause := found("the finalizer %s holds it", finalizer)
		switch finalizer {
		case metav1.FinalizerDeleteDependents:
			cause = found("it waits until all that it owns has gone").because(q.pods(q.terminatingPodsOf(o))...)
		case kube.ClaimProtection:
			for _, pod := range list(q, kube.Pods, o.GetNamespace(), metav1.ListOptions{}) {
				if slices.Contains(placement.Claims(pod), o.GetName()) {
					cause = cause.because(found("pod/%s uses it", pod.Name).fix("delete that pod"))
				}
			}
		case kube.VolumeProtection:
			cause = cause.fix("delete the claim that it is bound to")
		default:
			cause = cause.fix("run the controller that removes it or, to skip its clean-up, take it out of metadata.finalizers")
		}
		finding = finding.because(cause)
	}
	if kind != kube.Namespaces.Name {
		return finding
	}
	if namespace, ok := get(q, kube.Namespaces, "", o.GetName()); ok {
		for _, c := range namespace.Status.Conditions {
			if c.Status == corev1.ConditionTrue {
				finding = finding.because(found("%s", c.Message))
			}
		}
	}
	return finding.because(q.pods(listIfAllowed(q, kube.Pods, o.GetName()))...)
}

// terminatingPodsOf returns those that an object owns, itself or through a ReplicaSet or a Job.
func (q *inquiry) terminatingPodsOf(o metav1.Object) []*corev1.Pod {
	owners := map[types.UID]bool{o.GetUID(): true}
	isOwned := func(dependent metav1.Object) bool {
		return slices.ContainsFunc(dependent.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return owners[ref.UID] })
	}
	for _, between := range []schema.GroupVersionResource{kube.ReplicaSets.GroupVersionResource, kube.Jobs.GroupVersionResource} {
		for _, dependent := range listIfAllowed(q, kube.MetadataKind(between, ""), o.GetNamespace()) {
			if isOwned(dependent) {
				owners[dependent.UID] = true
			}
		}
	}
	return slices.DeleteFunc(list(q, kube.Pods, o.GetNamespace(), metav1.ListOptions{}), func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp == nil || !isOwned(pod)
	})
}
