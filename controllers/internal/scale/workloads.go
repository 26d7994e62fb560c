package scale

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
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
	replicas, _, _ := scaleOf(workload)
	return ptr.Deref(replicas, 0), replicas != nil
}

func scaleOf(workload metav1.Object) (wanted *int32, observed int32, _ *metav1.LabelSelector) {
	switch w := workload.(type) {
	case *appsv1.Deployment:
		return w.Spec.Replicas, w.Status.Replicas, w.Spec.Selector
	case *appsv1.ReplicaSet:
		return w.Spec.Replicas, w.Status.Replicas, w.Spec.Selector
	case *appsv1.StatefulSet:
		return w.Spec.Replicas, w.Status.Replicas, w.Spec.Selector
	case *corev1.ReplicationController:
		return w.Spec.Replicas, w.Status.Replicas, &metav1.LabelSelector{MatchLabels: w.Spec.Selector}
	}
	return nil, 0, nil
}

// Peek is Get from the cache, for a built-in workload that is there. It returns last, which it has returned
// before, if that is still current.
func (c Client) Peek(target Target, last *autoscalingv1.Scale) (*autoscalingv1.Scale, bool) {
	o, _ := c.Kinds.Lookup(target.APIVersion, target.Kind, target.Key)
	wanted, observed, declared := scaleOf(o.Object)
	if wanted == nil {
		return nil, false
	} else if last != nil && last.UID == o.GetUID() && last.ResourceVersion == o.GetResourceVersion() {
		return last, true
	}
	selector, err := metav1.LabelSelectorAsSelector(declared)
	if err != nil {
		return nil, false
	}
	return &autoscalingv1.Scale{
		TypeMeta:   metav1.TypeMeta{APIVersion: autoscalingv1.SchemeGroupVersion.String(), Kind: "Scale"},
		ObjectMeta: metav1.ObjectMeta{Namespace: o.GetNamespace(), Name: o.GetName(), UID: o.GetUID(), ResourceVersion: o.GetResourceVersion()},
		Spec:       autoscalingv1.ScaleSpec{Replicas: *wanted},
		Status:     autoscalingv1.ScaleStatus{Replicas: observed, Selector: selector.String()},
	}, true
}
