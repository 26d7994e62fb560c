package apiserver

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/control/bootstrap"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Dump is what a new cluster can start as.
type Dump = bootstrap.Dump

// DumpItem is one of its objects.
type DumpItem = bootstrap.Item

// Kind is a built-in kind in one of its versions, for those who prepare a Dump.
type Kind struct {
	resource.Names
	declared *resource.Resource
}

// Kinds returns the built-in kinds.
func Kinds() (all []Kind) {
	for _, declared := range kinds.All() {
		all = append(all, Kind{declared.Names, declared})
	}
	return all
}

// New returns an empty object of the kind.
func (k Kind) New() kube.Object { return k.declared.New() }

// Stored returns an object of the kind as it would be stored, with its defaults. It may change or return o.
func (k Kind) Stored(o kube.Object) (_ kube.Object, err error) {
	k.declared.Default(o)
	if view := k.declared.View; view != nil {
		if o, err = view.ToStored(context.Background(), o); err != nil {
			return nil, err
		}
		view.Of.Default(o)
	}
	k.declared.Stored().Trim(o)
	o.GetObjectKind().SetGroupVersionKind(k.declared.Stored().GVK())
	return o, nil
}

// CheckNew returns the error that creating an object in its stored form would get, admission aside.
func (k Kind) CheckNew(o kube.Object, now time.Time) error {
	return registry.CheckNew(k.declared.Stored(), o, now)
}

// ItemOf encodes an object that is in its stored form, or a custom one.
func ItemOf(of schema.GroupResource, o kube.Object) (item DumpItem, err error) {
	o.SetResourceVersion("")
	item = DumpItem{Resource: of, Key: kube.KeyOf(o)}
	if service, ok := o.(*corev1.Service); ok {
		item.Reserve = slices.Compact(slices.Sorted(slices.Values(kinds.Services.Reservations(service))))
	}
	item.Data, err = registry.Marshal(o)
	return item, err
}
