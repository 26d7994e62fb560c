package placement

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Objects gives the engine what it needs beside nodes and pods. A missing object is nil.
type Objects interface {
	NamespaceLabels(name string) labels.Set
	// Siblings selects the pods that share a pod's Services and its controller.
	Siblings(pod *corev1.Pod) labels.Selector
	Claim(key kube.Key) *corev1.PersistentVolumeClaim
	Volume(name string) *corev1.PersistentVolume
	// UnboundVolumes returns the volumes of a class that are not Bound.
	UnboundVolumes(class string) []*corev1.PersistentVolume
	StorageClass(name string) *storagev1.StorageClass
	Budgets(namespace string) []*policyv1.PodDisruptionBudget
	DeviceClaim(key kube.Key) *resourcev1.ResourceClaim
	DeviceClass(name string) *resourcev1.DeviceClass
	// DeviceSlices returns the slices of a node, and those that are of no one node.
	DeviceSlices(node string) []*resourcev1.ResourceSlice
	// DeviceHolders returns the claims that keep devices of a pool from others.
	DeviceHolders(pool Pool) []*resourcev1.ResourceClaim
}

// Cached returns the Objects of a set of caches.
func Cached(caches *kube.Caches) Objects {
	return &cached{
		namespaces:    kube.CacheOf(caches, kube.Namespaces),
		services:      kube.CacheOf(caches, kube.Services),
		controllers:   kube.CacheOf(caches, kube.ReplicationControllers),
		replicaSets:   kube.CacheOf(caches, kube.ReplicaSets),
		statefulSets:  kube.CacheOf(caches, kube.StatefulSets),
		claims:        kube.CacheOf(caches, kube.PersistentVolumeClaims),
		volumes:       kube.CacheOf(caches, kube.PersistentVolumes),
		classes:       kube.CacheOf(caches, kube.StorageClasses),
		budgets:       kube.CacheOf(caches, kube.PodDisruptionBudgets),
		deviceClaims:  kube.CacheOf(caches, kube.ResourceClaims),
		deviceClasses: kube.CacheOf(caches, kube.DeviceClasses),
		deviceSlices:  kube.CacheOf(caches, kube.ResourceSlices),
	}
}

type cached struct {
	namespaces    *kube.Cache[*corev1.Namespace]
	services      *kube.Cache[*corev1.Service]
	controllers   *kube.Cache[*corev1.ReplicationController]
	replicaSets   *kube.Cache[*appsv1.ReplicaSet]
	statefulSets  *kube.Cache[*appsv1.StatefulSet]
	claims        *kube.Cache[*corev1.PersistentVolumeClaim]
	volumes       *kube.Cache[*corev1.PersistentVolume]
	classes       *kube.Cache[*storagev1.StorageClass]
	budgets       *kube.Cache[*policyv1.PodDisruptionBudget]
	deviceClaims  *kube.Cache[*resourcev1.ResourceClaim]
	deviceClasses *kube.Cache[*resourcev1.DeviceClass]
	deviceSlices  *kube.Cache[*resourcev1.ResourceSlice]
}

// servicesByLabel files each Service under one of the labels that it selects.
var servicesByLabel = kube.Index[*corev1.Service]{Name: "first selected label", Values: func(s *corev1.Service) []string {
	first := ""
	for key := range s.Spec.Selector {
		if first == "" || key < first {
			first = key
		}
	}
	return []string{s.Namespace + "/" + first + "=" + s.Spec.Selector[first]}
}}

var unboundByClass = kube.Index[*corev1.PersistentVolume]{Name: "class of unbound", Values: func(v *corev1.PersistentVolume) []string {
	if v.Status.Phase == corev1.VolumeBound {
		return nil
	}
	return []string{volumehelper.GetPersistentVolumeClass(v)}
}}

var slicesByNode = kube.Index[*resourcev1.ResourceSlice]{Name: "node", Values: func(s *resourcev1.ResourceSlice) []string {
	return []string{ptr.Deref(s.Spec.NodeName, "")}
}}

var holdersByPool = kube.Index[*resourcev1.ResourceClaim]{Name: "pool", Values: func(c *resourcev1.ResourceClaim) (pools []string) {
	for _, device := range Exclusive(c.Status.Allocation) {
		pools = append(pools, device.Pool.String())
	}
	return slices.Compact(pools)
}}

func (c *cached) NamespaceLabels(name string) labels.Set {
	if namespace, ok := c.namespaces.Named(name); ok {
		return namespace.Labels
	}
	return nil
}

func (c *cached) Siblings(pod *corev1.Pod) labels.Selector {
	var shared labels.Set
	for key, value := range pod.Labels {
		for _, service := range c.services.By(servicesByLabel, pod.Namespace+"/"+key+"="+value) {
			if labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
				shared = labels.Merge(shared, service.Spec.Selector)
			}
		}
	}
	owned := labels.Everything()
	if key, ok := kube.ReplicaSets.ControllerOf(pod); ok {
		if set, ok := c.replicaSets.Get(key); ok && set.Spec.Selector != nil {
			shared, owned = withSelector(shared, set.Spec.Selector)
		}
	} else if key, ok := kube.StatefulSets.ControllerOf(pod); ok {
		if set, ok := c.statefulSets.Get(key); ok && set.Spec.Selector != nil {
			shared, owned = withSelector(shared, set.Spec.Selector)
		}
	} else if key, ok := kube.ReplicationControllers.ControllerOf(pod); ok {
		if controller, ok := c.controllers.Get(key); ok {
			shared = labels.Merge(shared, controller.Spec.Selector)
		}
	}
	requirements, _ := owned.Requirements()
	return labels.SelectorFromValidatedSet(shared).Add(requirements...)
}

// withSelector takes a selector's plain labels into a set, which spares validating them for each pod.
func withSelector(set labels.Set, s *metav1.LabelSelector) (labels.Set, labels.Selector) {
	return labels.Merge(set, s.MatchLabels), selectorOf(&metav1.LabelSelector{MatchExpressions: s.MatchExpressions})
}

func (c *cached) Claim(key kube.Key) *corev1.PersistentVolumeClaim {
	claim, _ := c.claims.Get(key)
	return claim
}

func (c *cached) Volume(name string) *corev1.PersistentVolume {
	volume, _ := c.volumes.Named(name)
	return volume
}

func (c *cached) UnboundVolumes(class string) []*corev1.PersistentVolume {
	return c.volumes.By(unboundByClass, class)
}

func (c *cached) StorageClass(name string) *storagev1.StorageClass {
	class, _ := c.classes.Named(name)
	return class
}

func (c *cached) Budgets(namespace string) []*policyv1.PodDisruptionBudget {
	return c.budgets.InNamespace(namespace)
}

func (c *cached) DeviceClaim(key kube.Key) *resourcev1.ResourceClaim {
	claim, _ := c.deviceClaims.Get(key)
	return claim
}

func (c *cached) DeviceClass(name string) *resourcev1.DeviceClass {
	class, _ := c.deviceClasses.Named(name)
	return class
}

func (c *cached) DeviceSlices(node string) []*resourcev1.ResourceSlice {
	return c.deviceSlices.By(slicesByNode, node, "")
}

func (c *cached) DeviceHolders(pool Pool) []*resourcev1.ResourceClaim {
	return c.deviceClaims.By(holdersByPool, pool.String())
}
