package scale

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Owner returns a pod's controller or, if that is a Deployment's ReplicaSet, the Deployment. It is
// nil for a pod that has none.
func (c Client) Owner(pod *corev1.Pod) *metav1.OwnerReference {
	ref := metav1.GetControllerOfNoCopy(pod)
	if set, ok := c.Cached(pod.Namespace, ref).(*appsv1.ReplicaSet); ok {
		if _, deployed := kube.Deployments.ControllerOf(set); deployed {
			return metav1.GetControllerOfNoCopy(set)
		}
	}
	return ref
}

// Cached returns the very object that a reference names, or nil.
func (c Client) Cached(namespace string, ref *metav1.OwnerReference) metav1.Object {
	if ref == nil {
		return nil
	}
	if o, ok := c.Kinds.Lookup(ref.APIVersion, ref.Kind, kube.Key{Namespace: namespace, Name: ref.Name}); ok && o.GetUID() == ref.UID {
		return o.Object
	}
	return nil
}

// Replicas returns the number of pods that a controller wants.
func (c Client) Replicas(ctx context.Context, namespace string, ref *metav1.OwnerReference) (int32, error) {
	if replicas, ok := Wanted(c.Cached(namespace, ref)); ok {
		return replicas, nil
	}
	scale, err := c.Get(ctx, Target{ref.APIVersion, ref.Kind, kube.Key{Namespace: namespace, Name: ref.Name}})
	if err != nil {
		return 0, fmt.Errorf("reading the scale of %s %s: %w", ref.Kind, ref.Name, err)
	}
	return scale.Spec.Replicas, nil
}

// Wanted returns spec.replicas of a built-in workload.
func Wanted(workload metav1.Object) (int32, bool) {
	var replicas *int32
	switch w := workload.(type) {
	case *appsv1.Deployment:
		replicas = w.Spec.Replicas
	case *appsv1.ReplicaSet:
		replicas = w.Spec.Replicas
	case *appsv1.StatefulSet:
		replicas = w.Spec.Replicas
	case *corev1.ReplicationController:
		replicas = w.Spec.Replicas
	}
	return ptr.Deref(replicas, 0), replicas != nil
}
