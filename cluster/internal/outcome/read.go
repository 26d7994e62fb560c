// Package outcome says how a run has left a cluster, and how that differs from what undisturbed runs leave.
//
// Objects are untyped here, since an operator's kinds are not known.
package outcome

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// Outcome is the objects of a cluster.
type Outcome []unstructured.Unstructured

// passedOver are the resources that tell how a cluster got where it is, or only repeat what others say.
var passedOver = []string{"events", "events.events.k8s.io", "leases.coordination.k8s.io", "ipaddresses.networking.k8s.io"}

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
	for resource := range resources {
		if slices.Contains(passedOver, resource.GroupResource().String()) {
			continue
		}
		list, err := client.Resource(resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", resource.GroupResource(), err)
		}
		objects = append(objects, list.Items...)
	}
	return objects, nil
}

func kindOf(o *unstructured.Unstructured) schema.GroupKind { return o.GroupVersionKind().GroupKind() }
