package kube

import (
	"context"
	"net/http"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Resource makes the calls for one kind. Each goes to the apiserver.
type Resource[T Object] struct {
	client *Client
	kind   Kind[T]
}

// For returns the calls for a kind.
func For[T Object](c *Client, kind Kind[T]) Resource[T] { return Resource[T]{client: c, kind: kind} }

// Get reads an object.
func (r Resource[T]) Get(ctx context.Context, key Key) (T, error) {
	return r.call(ctx, Request{Path: r.kind.Path(key)})
}

// List reads the objects of one namespace, or of all with "". Of the options it sends the selectors.
func (r Resource[T]) List(ctx context.Context, namespace string, options metav1.ListOptions) ([]T, error) {
	data, err := r.client.Bytes(ctx, Request{
		Path:   r.kind.Path(Key{Namespace: namespace}),
		Query:  selectors(options),
		Accept: acceptFor(r.kind.blank(), true),
	})
	if err != nil {
		return nil, err
	}
	return decodeItems(r.kind, data)
}

// Create stores a new object.
func (r Resource[T]) Create(ctx context.Context, o T) (T, error) {
	return r.call(ctx, r.creation(o))
}

// Submit is Create for a caller that has no use for the stored object.
func (r Resource[T]) Submit(ctx context.Context, o T) error {
	return r.client.Do(ctx, r.creation(o), nil)
}

func (r Resource[T]) creation(o T) Request {
	return Request{Method: http.MethodPost, Path: r.kind.Path(Key{Namespace: o.GetNamespace()}), Object: r.typed(o), Accept: acceptFor(o, false)}
}

// Update replaces an object, or what one of its subresources covers.
func (r Resource[T]) Update(ctx context.Context, o T, subresource ...string) (T, error) {
	return r.call(ctx, r.replacement(o, subresource))
}

func (r Resource[T]) replacement(o T, subresource []string) Request {
	return Request{Method: http.MethodPut, Path: r.kind.Path(KeyOf(o), subresource...), Object: r.typed(o), Accept: acceptFor(o, false)}
}

// Patch changes an object, or what one of its subresources covers.
func (r Resource[T]) Patch(ctx context.Context, key Key, patchType types.PatchType, patch []byte, subresource ...string) (T, error) {
	return r.call(ctx, Request{
		Method: http.MethodPatch, Path: r.kind.Path(key, subresource...), Body: patch, ContentType: string(patchType),
	})
}

// Delete deletes an object.
func (r Resource[T]) Delete(ctx context.Context, key Key, options metav1.DeleteOptions) error {
	return r.client.Do(ctx, r.deletion(key, options), nil)
}

// DeleteCollection deletes the objects of a namespace that match the selectors.
func (r Resource[T]) DeleteCollection(ctx context.Context, namespace string, matching metav1.ListOptions, options metav1.DeleteOptions) error {
	request := r.deletion(Key{Namespace: namespace}, options)
	request.Query = selectors(matching)
	return r.client.Do(ctx, request, nil)
}

func (r Resource[T]) deletion(key Key, options metav1.DeleteOptions) Request {
	request := Request{Method: http.MethodDelete, Path: r.kind.Path(key), Accept: runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON}
	request.Object = &options
	return request
}

// typed names the kind in a body that goes as JSON, as custom resources require.
func (r Resource[T]) typed(o T) runtime.Object {
	if acceptFor(o, false) != runtime.ContentTypeJSON || !o.GetObjectKind().GroupVersionKind().Empty() {
		return o
	}
	named := o.DeepCopyObject()
	named.GetObjectKind().SetGroupVersionKind(r.kind.GVK())
	return named
}

func (r Resource[T]) call(ctx context.Context, request Request) (T, error) {
	o := r.kind.blank()
	if err := r.client.Do(ctx, request, o); err != nil {
		var none T
		return none, err
	}
	return o, nil
}

func selectors(options metav1.ListOptions) url.Values {
	query := url.Values{}
	if options.LabelSelector != "" {
		query.Set("labelSelector", options.LabelSelector)
	}
	if options.FieldSelector != "" {
		query.Set("fieldSelector", options.FieldSelector)
	}
	return query
}
