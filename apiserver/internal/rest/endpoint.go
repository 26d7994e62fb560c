package rest

import (
	"net/http"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
)

// Post returns an endpoint that takes a T by POST. handle sends the reply.
func Post[T resource.Object](names resource.Names, subresource string, body schema.GroupVersionKind, handle func(*Call, T) error) Endpoint {
	blank := resource.Declare(resource.Spec[T]{}).New
	names.Verbs = []string{"create"}
	return Endpoint{Names: names, Subresource: subresource, Body: body, New: blank, Handle: func(c *Call) error {
		o := blank()
		if err := c.Decode(body, o); err != nil {
			return err
		}
		return handle(c, o.(T))
	}}
}

// Action returns a subresource that takes a T by POST, such as pods/binding.
func Action[T resource.Object](of *resource.Resource, subresource string, body schema.GroupVersionKind, handle func(*Call, T) error) Endpoint {
	return Post(of.Names, subresource, body, handle)
}

// Review returns a resource whose objects are questions: each passes admission, and is sent back with
// the answer filled in.
func Review[T resource.Object](r *registry.Registry, names resource.Names, answer func(*Call, T) error) Endpoint {
	unstored := resource.Declare(resource.Spec[T]{Names: names})
	return Post(names, "", names.GVK(), func(c *Call, review T) error {
		review, err := registry.Review(c.Context(), r, c.Op(unstored), review, nil)
		if err == nil {
			err = answer(c, review)
		}
		if err != nil {
			return err
		}
		return c.Reply(http.StatusCreated, review)
	})
}
