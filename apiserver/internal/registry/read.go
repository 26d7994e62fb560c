package registry

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/store"
)

// The functions here are how the apiserver reads for itself. What they return is shared, and must
// be copied before it is changed.

// Shared returns a record's object.
func Shared[T resource.Object](ctx context.Context, res *resource.Resource, record *store.Record) (T, error) {
	o, err := store.Remember(&record.Decoded, res.ID, func() (resource.Object, error) { return Decode(ctx, res, record) })
	typed, _ := o.(T)
	return typed, err
}

// Cached returns an object as the cache has it, which includes every write that this apiserver
// has answered.
func Cached[T resource.Object](r *Registry, res *resource.Resource, key kube.Key) (o T, ok bool) {
	record := r.Table(res).Get(store.Name(key))
	if record == nil {
		return o, false
	}
	o, err := Shared[T](context.Background(), res, record)
	return o, err == nil
}

// Find is Cached, but makes sure before it says that the object is missing, with a NotFound error.
func Find[T resource.Object](ctx context.Context, r *Registry, res *resource.Resource, key kube.Key) (T, error) {
	if o, ok := Cached[T](r, res, key); ok {
		return o, nil
	}
	return Get[T](ctx, r, res, key)
}

// Get returns the current version of an object.
func Get[T resource.Object](ctx context.Context, r *Registry, res *resource.Resource, key kube.Key) (o T, err error) {
	if err := r.Sync(ctx); err != nil {
		return o, err
	}
	record := r.Table(res).Get(store.Name(key))
	if record == nil {
		return o, apierrors.NewNotFound(res.GroupResource(), key.Name)
	}
	return Shared[T](ctx, res, record)
}

// List returns the cached objects of a namespace, or of all with "", in key order.
func List[T resource.Object](r *Registry, res *resource.Resource, namespace string) []T {
	table := r.Table(res)
	if table.Len() == 0 {
		return nil
	}
	var objects []T
	table.Now().Range(namespace, "", func(record *store.Record) bool {
		if o, err := Shared[T](context.Background(), res, record); err == nil {
			objects = append(objects, o)
		}
		return true
	})
	return objects
}

// Derive returns a function that gives what build makes of all objects of a resource. It builds
// on first use, and again only after one of them has changed.
func Derive[T resource.Object, D any](r *Registry, res *resource.Resource, build func([]T) D) func() D {
	table := r.Table(res)
	var mu sync.Mutex
	var derived D
	builtAt := int64(-1)
	return func() D {
		mu.Lock()
		defer mu.Unlock()
		if changes := table.Changes(); changes != builtAt {
			derived, builtAt = build(List[T](r, res, "")), changes
		}
		return derived
	}
}
