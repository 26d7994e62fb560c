package dump

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// noScheduler is the name of one that does not run.
const noScheduler = "held-as-dumped"

// holdWaitingPods keeps a pod waiting that found no node for a reason which the dump does not show. One that fits
// nowhere here either is left to the scheduler, which places it once there is room.
func (c *cluster) holdWaitingPods() {
	nodes := all(c, kube.Nodes)
	engine := sync.OnceValue(func() *placement.Cluster {
		engine := placement.NewCluster(schedulerObjects{c}, placement.Options{})
		engine.Fill(nodes, c.pods)
		return engine
	})
	for _, pod := range c.pods {
		scheduled := podstate.Condition(pod, corev1.PodScheduled)
		if pod.Spec.NodeName != "" || scheduled == nil || scheduled.Reason != corev1.PodReasonUnschedulable {
			continue
		}
		trial := engine().Try(placement.NewPod(pod))
		if slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return trial.Fits(engine().Node(node.Name)) }) {
			pod.Spec.SchedulerName = noScheduler
			annotate(pod, miniplanev1.AnnotationDumped, miniplanev1.DumpedHeld)
			c.account.change("held without a node, though one here would take it", pod)
			c.doubt("Some pods found no node for a reason that the dump does not show, so new pods may find room here that they would not.")
		}
	}
}

// schedulerObjects are a dump's, as far as they can rule a node out. Without devices, a pod that claims some fits nowhere.
type schedulerObjects struct{ c *cluster }

func (s schedulerObjects) NamespaceLabels(name string) labels.Set {
	if namespace, ok := get(s.c, kube.Namespaces, "", name); ok {
		return namespace.Labels
	}
	return labels.Set{corev1.LabelMetadataName: name}
}

func (s schedulerObjects) Claim(key kube.Key) *corev1.PersistentVolumeClaim {
	claim, _ := get(s.c, kube.PersistentVolumeClaims, key.Namespace, key.Name)
	return claim
}

func (s schedulerObjects) Volume(name string) *corev1.PersistentVolume {
	volume, _ := get(s.c, kube.PersistentVolumes, "", name)
	return volume
}

func (s schedulerObjects) UnboundVolumes(class string) []*corev1.PersistentVolume {
	return slices.DeleteFunc(all(s.c, kube.PersistentVolumes), func(v *corev1.PersistentVolume) bool {
		return v.Status.Phase == corev1.VolumeBound || v.Spec.StorageClassName != class
	})
}

func (s schedulerObjects) StorageClass(name string) *storagev1.StorageClass {
	class, _ := get(s.c, kube.StorageClasses, "", name)
	return class
}

func (schedulerObjects) Siblings(*corev1.Pod) labels.Selector                     { return labels.Everything() }
func (schedulerObjects) Budgets(string) []*policyv1.PodDisruptionBudget           { return nil }
func (schedulerObjects) DeviceClaim(kube.Key) *resourcev1.ResourceClaim           { return nil }
func (schedulerObjects) DeviceClass(string) *resourcev1.DeviceClass               { return nil }
func (schedulerObjects) DeviceSlices(string) []*resourcev1.ResourceSlice          { return nil }
func (schedulerObjects) DeviceHolders(placement.Pool) []*resourcev1.ResourceClaim { return nil }
