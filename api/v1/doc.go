// Package v1 holds miniplane's own API, miniplane.dev/v1: the kinds and annotations through which
// simulated behaviour is set from any client.
//
// It is part of the Go API that releases keep.
//
// +kubebuilder:object:generate=true
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object paths=.

// GroupName is the API group, and the prefix of the annotations and labels.
const GroupName = "miniplane.dev"

// SchemeGroupVersion is the group and version of this package's kinds.
var SchemeGroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1"}

// AddToScheme registers the kinds, for use with controller-runtime or client-go.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(SchemeGroupVersion,
		&Load{}, &LoadList{}, &NodeGroup{}, &NodeGroupList{}, &APIFault{}, &APIFaultList{}, &PodProfile{}, &PodProfileList{})
	metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
	return nil
}
