package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/admission/match"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/store"
)

// resolve returns the resource whose objects are a policy's params.
func resolve(catalog *rest.Catalog, paramKind *registrationv1.ParamKind) (*resource.Resource, error) {
	kind := schema.FromAPIVersionAndKind(paramKind.APIVersion, paramKind.Kind)
	for _, res := range catalog.Resources() {
		if res.GVK() == kind {
			return res, nil
		}
	}
	return nil, fmt.Errorf("failed to find resource referenced by paramKind: '%v'", kind)
}

// collectParams returns the params of a binding, for a request in a namespace. A policy that takes none,
// or is given none, runs once with nil.
func collectParams(ctx context.Context, r *registry.Registry, kind *resource.Resource, ref *registrationv1.ParamRef, namespace string) (params []runtime.Object, _ error) {
	if kind == nil || ref == nil {
		return []runtime.Object{nil}, nil
	}
	namespace = cmp.Or(ref.Namespace, namespace)
	switch {
	case kind.Namespaced && namespace == "":
		return nil, errors.New("cannot use namespaced paramRef in policy binding that matches cluster-scoped resources")
	case !kind.Namespaced && ref.Namespace != "":
		return nil, errors.New("paramRef.namespace must not be provided for a cluster-scoped `paramKind`")
	case !kind.Namespaced:
		namespace = ""
	}
	found, err := referredTo(ctx, r, kind, ref, namespace)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 && ptr.Deref(ref.ParameterNotFoundAction, "") == registrationv1.DenyAction {
		return nil, errors.New("no params found for policy binding with `Deny` parameterNotFoundAction")
	}
	for _, o := range found {
		param, err := match.Value(o.DeepCopyObject(), kind.GVK()) // encoding a Quantity writes to it
		if err != nil {
			return nil, err
		}
		params = append(params, param)
	}
	return params, nil
}

// referredTo returns the objects that a reference names or selects. One that can't be read is an error,
// since it might forbid the write.
func referredTo(ctx context.Context, r *registry.Registry, kind *resource.Resource, ref *registrationv1.ParamRef, namespace string) (found []resource.Object, err error) {
	if ref.Name != "" {
		o, err := registry.Find[resource.Object](ctx, r, kind, kube.Key{Namespace: namespace, Name: ref.Name})
		if apierrors.IsNotFound(err) {
			return nil, nil
		}
		return []resource.Object{o}, err
	}
	selector, err := metav1.LabelSelectorAsSelector(ref.Selector)
	if err != nil {
		return nil, err
	}
	r.Table(kind).Now().Range(namespace, "", func(record *store.Record) bool {
		var o resource.Object
		if o, err = registry.Shared[resource.Object](ctx, kind, record); err == nil && selector.Matches(labels.Set(o.GetLabels())) {
			found = append(found, o)
		}
		return err == nil
	})
	return found, err
}
