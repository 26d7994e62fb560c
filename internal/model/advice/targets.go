package advice

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// MaxDepth ends a walk along owner references that run in a circle.
const MaxDepth = 8

// Cluster is the objects by which autoscalers are tied to their pods.
type Cluster interface {
	// Targeting returns the autoscalers that have a TargetKey.
	Targeting(namespace, key string) []*vpav1.VerticalPodAutoscaler
	// Lookup finds an object of any kind.
	Lookup(apiVersion, kind string, key kube.Key) (metav1.Object, bool)
	LimitRanges(namespace string) []*corev1.LimitRange
}

// TargetKey is the same for all autoscalers of one workload. It is empty for one that names none.
func TargetKey(a *vpav1.VerticalPodAutoscaler) string {
	if ref := a.Spec.TargetRef; ref != nil {
		return targetKey(a.Namespace, ref.APIVersion, ref.Kind, ref.Name)
	}
	return ""
}

func targetKey(namespace, apiVersion, kind, name string) string {
	return namespace + "/" + schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind().String() + "/" + name
}

// Target returns the workload that an autoscaler names, or why it can't be used.
func Target(c Cluster, a *vpav1.VerticalPodAutoscaler) (metav1.Object, error) {
	ref := a.Spec.TargetRef
	if ref == nil {
		return nil, errors.New("Cannot read targetRef. Reason: targetRef not defined")
	}
	workload, ok := c.Lookup(ref.APIVersion, ref.Kind, kube.Key{Namespace: a.Namespace, Name: ref.Name})
	if !ok {
		return nil, fmt.Errorf("Cannot read targetRef. Reason: %s %s/%s does not exist", ref.Kind, a.Namespace, ref.Name)
	}
	_, deployed := kube.Deployments.ControllerOf(workload)
	_, scheduled := kube.CronJobs.ControllerOf(workload)
	if deployed || scheduled || schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind() == (schema.GroupKind{Kind: kube.Pods.Name}) {
		return nil, errors.New("The targetRef must be the topmost controller of the pods")
	}
	return workload, nil
}

// Matching returns the autoscalers of a pod, oldest first.
func Matching(c Cluster, pod *corev1.Pod) (found []*vpav1.VerticalPodAutoscaler) {
	ref := metav1.GetControllerOfNoCopy(pod)
	for depth := 0; ref != nil && depth <= MaxDepth; depth++ {
		found = append(found, c.Targeting(pod.Namespace, targetKey(pod.Namespace, ref.APIVersion, ref.Kind, ref.Name))...)
		owner, ok := c.Lookup(ref.APIVersion, ref.Kind, kube.Key{Namespace: pod.Namespace, Name: ref.Name})
		if !ok || owner.GetUID() != ref.UID {
			break
		}
		ref = metav1.GetControllerOfNoCopy(owner)
	}
	slices.SortFunc(found, func(a, b *vpav1.VerticalPodAutoscaler) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return slices.DeleteFunc(found, func(a *vpav1.VerticalPodAutoscaler) bool {
		_, err := Target(c, a)
		return err != nil
	})
}

// Governing returns the one autoscaler that may change a pod, or nil.
func Governing(c Cluster, pod *corev1.Pod) *vpav1.VerticalPodAutoscaler {
	for _, a := range Matching(c, pod) {
		if ModeOf(a) != vpav1.UpdateModeOff {
			return a
		}
	}
	return nil
}

// ModeOf returns an autoscaler's update mode, or the default.
func ModeOf(a *vpav1.VerticalPodAutoscaler) vpav1.UpdateMode {
	return ptr.Deref(ptr.Deref(a.Spec.UpdatePolicy, vpav1.PodUpdatePolicy{}).UpdateMode, vpav1.UpdateModeRecreate)
}
