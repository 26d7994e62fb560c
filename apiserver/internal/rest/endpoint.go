package rest

import (
	"net/http"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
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

// Review returns a resource whose objects are questions: each is sent back with the answer filled in.
func Review[T resource.Object](names resource.Names, answer func(*Call, T) error) Endpoint {
	return Post(names, "", names.GVK(), func(c *Call, review T) error {
		if err := answer(c, review); err != nil {
			return err
		}
		return c.Reply(http.StatusCreated, review)
	})
}
