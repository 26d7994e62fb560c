package registry

import (
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

const scale = "scale"

// ScaleKind is the kind of every scale subresource.
var ScaleKind = autoscalingv1.SchemeGroupVersion.WithKind("Scale")

// A lens is the part of an object that an update is aimed at.
type lens interface {
	// show returns the object as the request sees it.
	show(o resource.Object) (resource.Object, error)
	// merge returns the valid object that results from a request, and leaves old as it is.
	merge(requested, old resource.Object, now time.Time) (resource.Object, error)
}

func lensFor(op Op) lens {
	switch op.Subresource {
	case "status":
		return statusLens{whole{op}}
	case scale:
		return scaleLens{whole{op}}
	}
	for _, facet := range op.Resource.Facets {
		if facet.Name == op.Subresource {
			return facetLens{whole{op}, facet}
		}
	}
	return whole{op}
}

// whole is everything but the status.
type whole struct{ Op }

func (whole) show(o resource.Object) (resource.Object, error) { return o, nil }

func (l whole) merge(o, old resource.Object, now time.Time) (resource.Object, error) {
	res := l.Resource
	if res.Status != nil {
		res.Status.Copy(o, old)
	}
	res.Trim(o)
	res.PrepareUpdate(o, old, now)
	l.countGeneration(o, old)
	errs := append(validateMetadataUpdate(res, o, old), res.Validate(o)...)
	if err := invalid(res, o, append(errs, res.ValidateUpdate(o, old)...)); err != nil {
		return nil, err
	}
	if res.Changed == nil || o.GetGeneration() != old.GetGeneration() {
		for _, warning := range res.Warnings(o) {
			l.Caller.Warn(warning)
		}
	}
	return o, nil
}

func (l whole) countGeneration(o, old resource.Object) {
	if l.Resource.Changed != nil && l.Resource.Changed(o, old) {
		o.SetGeneration(old.GetGeneration() + 1)
	}
}

type statusLens struct{ whole }

func (l statusLens) merge(requested, old resource.Object, now time.Time) (resource.Object, error) {
	status, o := l.Resource.Status, shallowCopy(old)
	shareMetadata(o, requested)
	status.Copy(o, requested)
	if status.KeepsLabels {
		o.SetLabels(old.GetLabels())
	}
	status.Prepare(o, old, now)
	return o, invalid(l.Resource, o, append(validateMetadataUpdate(l.Resource, o, old), status.Validate(o, old)...))
}

type facetLens struct {
	whole
	facet resource.Facet[resource.Object]
}

func (l facetLens) merge(requested, old resource.Object, now time.Time) (resource.Object, error) {
	o := old.DeepCopyObject().(resource.Object)
	o.SetManagedFields(requested.GetManagedFields())
	l.facet.Take(o, requested, now)
	l.countGeneration(o, old)
	return o, invalid(l.Resource, o, l.facet.Validate(o, old))
}

type scaleLens struct{ whole }

// ScaleOf returns an object's scale subresource.
func ScaleOf(res *resource.Resource, o resource.Object) (*autoscalingv1.Scale, error) {
	wanted, observed, selector, err := res.Scale.Get(o)
	s := &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: o.GetNamespace(), Name: o.GetName(), UID: o.GetUID(),
			ResourceVersion: o.GetResourceVersion(), CreationTimestamp: o.GetCreationTimestamp(),
		},
		Spec:   autoscalingv1.ScaleSpec{Replicas: wanted},
		Status: autoscalingv1.ScaleStatus{Replicas: observed, Selector: selector},
	}
	s.SetGroupVersionKind(ScaleKind)
	return s, err
}

func (l scaleLens) show(o resource.Object) (resource.Object, error) {
	s, err := ScaleOf(l.Resource, o)
	if err == nil {
		s.ManagedFields, err = l.owners(o).ToSubresource()
	}
	return s, err
}

func (l scaleLens) merge(requested, old resource.Object, now time.Time) (resource.Object, error) {
	s := requested.(*autoscalingv1.Scale)
	if errs := apivalidation.ValidateNonnegativeField(int64(s.Spec.Replicas), field.NewPath("spec", "replicas")); len(errs) > 0 {
		return nil, apierrors.NewInvalid(ScaleKind.GroupKind(), s.Name, errs)
	}
	o := old.DeepCopyObject().(resource.Object)
	if err := l.Resource.Scale.Set(o, s.Spec.Replicas); err != nil {
		return nil, err
	}
	owners, err := l.owners(old).ToParent(s.ManagedFields)
	if err != nil {
		return nil, err
	}
	o.SetManagedFields(owners)
	return l.whole.merge(o, old, now)
}

// owners maps the ownership of replicas between an object and its Scale.
func (l scaleLens) owners(o resource.Object) *managedfields.ScaleHandler {
	var path fieldpath.Path
	for _, name := range l.Resource.Scale.Path {
		path = append(path, fieldpath.PathElement{FieldName: &name})
	}
	version := l.Resource.GroupVersion()
	paths := managedfields.ResourcePathMappings{version.String(): path}
	for _, entry := range o.GetManagedFields() {
		paths[entry.APIVersion] = path
	}
	return managedfields.NewScaleHandler(o.GetManagedFields(), version, paths)
}
