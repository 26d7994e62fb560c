package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/internal/runtime/wire"
	"github.com/miniplane/miniplane/store"
)

// Decode returns a stored object in the resource's form, for the caller to keep or change.
func Decode(ctx context.Context, res *resource.Resource, record *store.Record) (resource.Object, error) {
	stored := res.Stored()
	o, err := unmarshal(stored, record)
	if err != nil {
		return nil, err
	}
	stored.Restore(o)
	o.SetResourceVersion(Version(record.Revision))
	if res.View != nil {
		if o, err = res.View.FromStored(ctx, o); err != nil {
			return nil, err
		}
	}
	o.GetObjectKind().SetGroupVersionKind(res.GVK())
	return o, nil
}

// encode returns the bytes to store for an object, which it leaves as it found it.
func encode(ctx context.Context, res *resource.Resource, o resource.Object) ([]byte, error) {
	if res.View != nil {
		var err error
		if o, err = res.View.ToStored(ctx, o.DeepCopyObject().(resource.Object)); err != nil {
			return nil, err
		}
	}
	defer o.SetResourceVersion(o.GetResourceVersion())
	o.SetResourceVersion("")
	return Marshal(o)
}

// Version returns a revision as a resourceVersion.
func Version(revision int64) string { return strconv.FormatInt(revision, 10) }

// shallowCopy returns an object whose top-level fields can be replaced without changing o.
func shallowCopy(o resource.Object) resource.Object {
	if u, ok := o.(*unstructured.Unstructured); ok {
		return &unstructured.Unstructured{Object: maps.Clone(u.Object)}
	}
	copied := reflect.New(reflect.TypeOf(o).Elem())
	copied.Elem().Set(reflect.ValueOf(o).Elem())
	return copied.Interface().(resource.Object)
}

// shareMetadata gives dst the metadata of src.
func shareMetadata(dst, src resource.Object) {
	if u, ok := dst.(*unstructured.Unstructured); ok {
		u.Object["metadata"] = src.(*unstructured.Unstructured).Object["metadata"]
		return
	}
	*objectMeta(dst) = *objectMeta(src)
}

func objectMeta(o resource.Object) *metav1.ObjectMeta {
	return o.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta)
}

// equalObjects reports whether two objects of one kind would be stored alike.
func equalObjects(a, b resource.Object) bool {
	if message, ok := a.(wire.Message); ok {
		return wire.Equal(message, b.(wire.Message))
	}
	first, errFirst := Marshal(a)
	second, errSecond := Marshal(b)
	return errFirst == nil && errSecond == nil && bytes.Equal(first, second)
}

// equalMetadata reports whether two objects of a Go type of their own have the same metadata.
func equalMetadata(a, b resource.Object) bool {
	_, typed := a.(metav1.ObjectMetaAccessor)
	return typed && wire.Equal(objectMeta(a), objectMeta(b))
}

// Marshal returns the bytes of an object that is in its stored form, and has no resourceVersion.
func Marshal(o resource.Object) ([]byte, error) {
	if message, ok := o.(wire.Message); ok {
		return message.Marshal()
	}
	return json.Marshal(o)
}
