package dump

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// A workload is any object that makes pods from a template.
type workload struct {
	kube.Object
	template *corev1.PodTemplateSpec
	// selector points to its field, and is nil for the kinds that have no such field.
	selector **metav1.LabelSelector
}

func workloadOf(o kube.Object) (workload, bool) {
	switch o := o.(type) {
	case *appsv1.Deployment:
		return workload{o, &o.Spec.Template, &o.Spec.Selector}, true
	case *appsv1.ReplicaSet:
		return workload{o, &o.Spec.Template, &o.Spec.Selector}, true
	case *appsv1.StatefulSet:
		return workload{o, &o.Spec.Template, &o.Spec.Selector}, true
	case *appsv1.DaemonSet:
		return workload{o, &o.Spec.Template, &o.Spec.Selector}, true
	case *corev1.ReplicationController:
		return workload{o, o.Spec.Template, new(&metav1.LabelSelector{MatchLabels: o.Spec.Selector})}, o.Spec.Template != nil
	case *batchv1.Job:
		return workload{o, &o.Spec.Template, nil}, true
	case *batchv1.CronJob:
		return workload{o, &o.Spec.JobTemplate.Spec.Template, nil}, true
	}
	return workload{}, false
}

func (c *cluster) workloads() (workloads []workload) {
	for _, kind := range c.sortedKinds() {
		if group := kind.Group; group != appsv1.GroupName && group != batchv1.GroupName && kind.Kind != kube.ReplicationControllers.Name {
			continue
		}
		for _, o := range c.sorted(kind) {
			if w, ok := workloadOf(o); ok {
				workloads = append(workloads, w)
			}
		}
	}
	return workloads
}

// dependents returns the objects of a kind by their controller.
func dependents[T kube.Object](c *cluster, objects []T) map[identity][]T {
	owned := map[identity][]T{}
	for _, o := range objects {
		if ref := metav1.GetControllerOfNoCopy(o); ref != nil {
			id := c.ownerOf(o.GetNamespace(), ref)
			owned[id] = append(owned[id], o)
		}
	}
	return owned
}

func active(pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !podstate.Active(pod) })
}

func byAge[T kube.Object](a, b T) int {
	return a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time)
}
