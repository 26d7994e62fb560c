// Package kinds declares every built-in resource that is stored: those that Kubernetes 1.34 serves
// by default, miniplane's own, and the two of the vertical pod autoscaler.
//
// The declarations are never changed after start-up, so many clusters can share them.
package kinds

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

// All returns the declarations in the order of discovery. Within a group the preferred version
// comes first.
func All() []*resource.Resource {
	return []*resource.Resource{
		ConfigMaps, Endpoints, Events, LimitRanges, Namespaces, Nodes, PersistentVolumeClaims, PersistentVolumes,
		Pods, PodTemplates, ReplicationControllers, ResourceQuotas, Secrets, ServiceAccounts, Services,
		APIServices,
		ControllerRevisions, DaemonSets, Deployments, ReplicaSets, StatefulSets,
		eventsView,
		HorizontalPodAutoscalers, autoscalersV1,
		CronJobs, Jobs,
		CertificateSigningRequests,
		IngressClasses, ingresses, IPAddresses, NetworkPolicies, ServiceCIDRs,
		PodDisruptionBudgets,
		ClusterRoleBindings, ClusterRoles, RoleBindings, Roles,
		csiDrivers, csiNodes, csiStorageCapacities, StorageClasses, volumeAttachments, volumeAttributesClasses,
		MutatingWebhookConfigurations, AdmissionPolicies, AdmissionPolicyBindings, ValidatingWebhookConfigurations,
		CustomResourceDefinitions,
		PriorityClasses,
		Leases,
		RuntimeClasses,
		EndpointSlices,
		deviceClasses, ResourceClaims, resourceClaimTemplates, resourceSlices,
		FlowSchemas, PriorityLevels,
		VerticalPodAutoscalerCheckpoints, VerticalPodAutoscalers,
		APIFaults, Loads, NodeGroups, PodProfiles,
	}
}

// cluster names a resource that has no namespace.
func cluster(version schema.GroupVersion, kind, plural string, short ...string) resource.Names {
	return resource.Names{Group: version.Group, Version: version.Version, Kind: kind, Plural: plural, ShortNames: short}
}

// namespaced names a resource that lives in namespaces.
func namespaced(version schema.GroupVersion, kind, plural string, short ...string) resource.Names {
	names := cluster(version, kind, plural, short...)
	names.Namespaced = true
	return names
}

// in puts a resource in a category.
func in(category string, names resource.Names) resource.Names {
	names.Categories = []string{category}
	return names
}

// specChanged compares the Go field Spec of two objects.
func specChanged[T resource.Object](o, old T) bool {
	spec := func(o T) reflect.Value { return reflect.ValueOf(o).Elem().FieldByName("Spec").Addr() }
	return !resource.SemanticEqual(spec(o).Interface(), spec(old).Interface())
}

// keepMetadata undoes what a write to a subresource did to labels, annotations, finalizers and owners.
func keepMetadata(o, old *metav1.ObjectMeta) {
	o.Labels, o.Annotations, o.Finalizers, o.OwnerReferences = old.Labels, old.Annotations, old.Finalizers, old.OwnerReferences
}

// noWarnings is for a kind whose updates are not warned about.
func noWarnings[T resource.Object](_, _ T) []string { return nil }

// whenChanged warns about an update that raises the generation.
func whenChanged[T resource.Object](warnings func(T) []string) func(o, old T) []string {
	return func(o, old T) []string {
		if o.GetGeneration() == old.GetGeneration() {
			return nil
		}
		return warnings(o)
	}
}
