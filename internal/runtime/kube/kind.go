// Package kube is how miniplane's parts talk to an apiserver, ours or upstream's: a typed client
// that speaks protobuf, and caches fed by watches.
//
// It stands in for client-go's clientset and informers for two reasons. A cache here calls its
// handlers as it reads each event, so "every event has been handled" is a question with an answer.
// And a write made through a CachedClient returns only once the cache shows it, so a controller never
// acts on a view older than its own last write.
//
// Every object that this package returns may be shared. Copy it before changing it.
package kube

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Object is an API object with metadata.
type Object interface {
	metav1.Object
	runtime.Object
}

// Key names an object within its kind.
type Key = types.NamespacedName

// KeyOf returns an object's key.
func KeyOf(o metav1.Object) Key { return Key{Namespace: o.GetNamespace(), Name: o.GetName()} }

// Kind ties a resource to its Go type, which is a pointer to a struct.
type Kind[T Object] struct {
	schema.GroupVersionResource
	Name string
}

// NewKind describes a resource.
func NewKind[T Object](version schema.GroupVersion, name, plural string) Kind[T] {
	return Kind[T]{GroupVersionResource: version.WithResource(plural), Name: name}
}

// MetadataKind describes any resource by its metadata alone.
func MetadataKind(resource schema.GroupVersionResource, name string) Kind[*metav1.PartialObjectMetadata] {
	return Kind[*metav1.PartialObjectMetadata]{GroupVersionResource: resource, Name: name}
}

// GVK returns the kind's group, version and name.
func (k Kind[T]) GVK() schema.GroupVersionKind { return k.GroupVersion().WithKind(k.Name) }

// ControllerRef returns the reference that makes owner the controller of another object.
func (k Kind[T]) ControllerRef(owner T) metav1.OwnerReference {
	return *metav1.NewControllerRef(owner, k.GVK())
}

// ControllerOf returns the key of o's controller, if that is of this kind and in o's namespace.
func (k Kind[T]) ControllerOf(o metav1.Object) (Key, bool) {
	ref := metav1.GetControllerOfNoCopy(o)
	if ref == nil || ref.Kind != k.Name || schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group != k.Group {
		return Key{}, false
	}
	return Key{Namespace: o.GetNamespace(), Name: ref.Name}, true
}

// Path returns the URL path of a collection or, with a name, of an object and its subresource.
func (k Kind[T]) Path(key Key, subresource ...string) string {
	return Path(k.GroupVersionResource, key, subresource...)
}

// Path is Kind.Path for a resource that is known only at run time.
func Path(resource schema.GroupVersionResource, key Key, subresource ...string) string {
	path := "/apis/" + resource.Group + "/" + resource.Version
	if resource.Group == "" {
		path = "/api/" + resource.Version
	}
	if key.Namespace != "" {
		path += "/namespaces/" + key.Namespace
	}
	path += "/" + resource.Resource
	if key.Name != "" {
		path += "/" + key.Name
	}
	for _, part := range subresource {
		path += "/" + part
	}
	return path
}

func (k Kind[T]) blank() T { return reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T) }
