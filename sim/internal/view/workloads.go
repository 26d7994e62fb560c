package view

import (
	"cmp"
	"reflect"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Workload is what keeps some pods running, or a pod that has no controller.
type Workload struct {
	Namespace string `json:"namespace"`
	// Kind is in small letters.
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// The kinds of Workload that are told apart.
const (
	// Static stands for the mirror pods that have one name but for their node's.
	Static      = "static"
	Pod         = "pod"
	Job         = "job"
	Deployment  = "deployment"
	DaemonSet   = "daemonset"
	StatefulSet = "statefulset"
)

// Object returns KIND/NAME.
func (w Workload) Object() string { return w.Kind + "/" + w.Name }

func (w Workload) String() string { return ShortName(w.Namespace, w.Object()) }

// Compare orders workloads by their names.
func (w Workload) Compare(other Workload) int {
	return cmp.Or(cmp.Compare(w.Namespace, other.Namespace), cmp.Compare(w.Name, other.Name), cmp.Compare(w.Kind, other.Kind))
}

func named(namespace, kind, name string) Workload {
	return Workload{namespace, strings.ToLower(kind), name}
}

// TargetOf returns what an autoscaler scales.
func TargetOf(hpa *autoscalingv2.HorizontalPodAutoscaler) Workload {
	return named(hpa.Namespace, hpa.Spec.ScaleTargetRef.Kind, hpa.Spec.ScaleTargetRef.Name)
}

// WorkloadOf returns a pod's controller or, if that is one revision of another's, the other.
func (c *Cluster) WorkloadOf(pod *corev1.Pod) Workload {
	owner := metav1.GetControllerOfNoCopy(pod)
	switch {
	case podstate.Mirror(pod):
		return Workload{pod.Namespace, Static, strings.TrimSuffix(pod.Name, "-"+pod.Spec.NodeName)}
	case owner == nil:
		return Workload{pod.Namespace, Pod, pod.Name}
	}
	key := kube.Key{Namespace: pod.Namespace, Name: owner.Name}
	if set, ok := c.replicaSets.Get(key); ok && set.UID == owner.UID {
		return topOf(kube.ReplicaSets.Name, set)
	}
	if controller, ok := c.controllers.Get(key); ok && controller.UID == owner.UID {
		return topOf(kube.ReplicationControllers.Name, controller)
	}
	return named(pod.Namespace, owner.Kind, owner.Name)
}

func topOf(kind string, revision metav1.Object) Workload {
	if owner := metav1.GetControllerOfNoCopy(revision); owner != nil {
		return named(revision.GetNamespace(), owner.Kind, owner.Name)
	}
	return named(revision.GetNamespace(), kind, revision.GetName())
}

// Wish is the pods that a workload asks for.
type Wish struct {
	Replicas int
	Labels   labels.Set
	// Spec is that of its template, if it has one.
	Spec *corev1.PodSpec
}

// OnWish has f told of each object by which Wishes, or WorkloadOf for its pods, may have changed.
func (c *Cluster) OnWish(f func(metav1.Object)) {
	for _, cache := range []kube.Metadata{c.deployments, c.replicaSets, c.statefulSets, c.daemonSets, c.controllers} {
		cache.Observe(func(old, current metav1.Object) {
			was, _ := old.(*appsv1.DaemonSet)
			is, _ := current.(*appsv1.DaemonSet)
			switch {
			case current == nil:
				f(old)
			case old == nil, old.GetGeneration() != current.GetGeneration(), !reflect.DeepEqual(old.GetOwnerReferences(), current.GetOwnerReferences()),
				was != nil && was.Status.DesiredNumberScheduled != is.Status.DesiredNumberScheduled:
				f(current)
			}
		})
	}
}

// Wishes returns that of each workload that states one.
func (c *Cluster) Wishes() map[Workload]Wish {
	wishes := map[Workload]Wish{}
	add := func(w Workload, replicas int32, template *corev1.PodTemplateSpec) {
		if wish, known := wishes[w]; !known || replicas > 0 {
			wishes[w] = Wish{wish.Replicas + int(replicas), template.Labels, &template.Spec}
		}
	}
	for _, d := range c.deployments.List() {
		add(named(d.Namespace, kube.Deployments.Name, d.Name), *d.Spec.Replicas, &d.Spec.Template)
	}
	for _, set := range c.replicaSets.List() {
		if _, deployed := kube.Deployments.ControllerOf(set); !deployed {
			add(topOf(kube.ReplicaSets.Name, set), *set.Spec.Replicas, &set.Spec.Template)
		}
	}
	for _, controller := range c.controllers.List() {
		add(topOf(kube.ReplicationControllers.Name, controller), *controller.Spec.Replicas, cmp.Or(controller.Spec.Template, &corev1.PodTemplateSpec{}))
	}
	for _, set := range c.statefulSets.List() {
		add(Workload{set.Namespace, StatefulSet, set.Name}, *set.Spec.Replicas, &set.Spec.Template)
	}
	for _, set := range c.daemonSets.List() {
		add(Workload{set.Namespace, DaemonSet, set.Name}, set.Status.DesiredNumberScheduled, &set.Spec.Template)
	}
	return wishes
}
