// Package outcome says how a run has left a cluster, and how that differs from what undisturbed runs leave.
//
// Objects are untyped here, since an operator's kinds are not known.
package outcome

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// Outcome is the objects of a cluster.
type Outcome []unstructured.Unstructured

// passedOver are the resources that tell how a cluster got where it is, or only repeat what others say.
var passedOver = []string{"events", "events.events.k8s.io", "leases.coordination.k8s.io", "ipaddresses.networking.k8s.io", "controllerrevisions.apps"}

// Read lists every object that is stored.
func Read(ctx context.Context, config *rest.Config) (objects Outcome, err error) {
	config = rest.CopyConfig(config)
	config.WarningHandlerWithContext = rest.NoWarnings{}
	kinds, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	lists, err := kinds.ServerPreferredResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) { // an extension apiserver that is down stores nothing here
		return nil, err
	}
	resources, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "watch"}}, lists))
	if err != nil {
		return nil, err
	}
	stored, err := storedVersions(ctx, client)
	if err != nil {
		return nil, err
	}
	for resource := range resources {
		resource.Version = cmp.Or(stored[resource.GroupResource()], resource.Version)
		if slices.Contains(passedOver, resource.GroupResource().String()) {
			continue
		}
		list, err := client.Resource(resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", resource.GroupResource(), err)
		}
		objects = append(objects, list.Items...)
	}
	return slices.DeleteFunc(objects, isHistory), nil
}

// storedVersions returns the version in which each custom resource is stored. A conversion to another may lose fields.
func storedVersions(ctx context.Context, client dynamic.Interface) (map[schema.GroupResource]string, error) {
	list, err := client.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var definitions apiextensionsv1.CustomResourceDefinitionList
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(list.UnstructuredContent(), &definitions)
	versions := map[schema.GroupResource]string{}
	for _, d := range definitions.Items {
		for _, version := range d.Spec.Versions {
			if version.Storage && version.Served {
				versions[schema.GroupResource{Group: d.Spec.Group, Resource: d.Spec.Names.Plural}] = version.Name
			}
		}
	}
	return versions, err
}

// isHistory reports whether an object is what a Deployment keeps of an earlier rollout.
func isHistory(o unstructured.Unstructured) bool {
	replicas, _, _ := unstructured.NestedInt64(o.Object, "spec", "replicas")
	owner := metav1.GetControllerOf(&o)
	return kindOf(&o) == "ReplicaSet.apps" && replicas == 0 && owner != nil && owner.Kind == "Deployment"
}

func (objects Outcome) names() (names []string) {
	for _, o := range objects {
		names = append(names, o.GetNamespace(), o.GetName())
	}
	return names
}

// kindOf returns a name such as Pod or Job.batch.
func kindOf(o *unstructured.Unstructured) string { return o.GroupVersionKind().GroupKind().String() }
