package registry

import (
	"errors"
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

// An updateTarget is the part of an object that an update is aimed at.
type updateTarget interface {
	// show returns the object as the request sees it.
	show(o resource.Object) (resource.Object, error)
	// merge returns the valid object that results from a request, and leaves old as it is.
	merge(requested, old resource.Object, now time.Time) (resource.Object, error)
}

func targetOf(op Op, rules []Rule) updateTarget {
	switch op.Subresource {
	case "status":
		return statusTarget{mainTarget{op, rules}}
	case scale:
		return scaleTarget{mainTarget{op, rules}}
	}
	for _, sub := range op.Resource.Subresources {
		if sub.Name == op.Subresource {
			return subresourceTarget{mainTarget{op, rules}, sub}
		}
	}
	return mainTarget{op, rules}
}

// mainTarget is everything but the status.
type mainTarget struct {
	Op
	rules []Rule
}

func (mainTarget) show(o resource.Object) (resource.Object, error) { return o, nil }

func (t mainTarget) merge(o, old resource.Object, now time.Time) (resource.Object, error) {
	res := t.Resource
	if res.Status != nil {
		res.Status.Copy(o, old)
	}
	res.Trim(o)
	res.PrepareUpdate(o, old, now)
	if err := applyRules(t.rules, res, o, old); err != nil {
		return nil, err
	}
	t.countGeneration(o, old)
	err := t.validate(o, old, func(o, old resource.Object) field.ErrorList {
		return append(res.Validate(o), res.ValidateUpdate(o, old)...)
	})
	if err != nil {
		return nil, err
	}
	t.warn(res.UpdateWarnings(o, old))
	return o, nil
}

func (t mainTarget) countGeneration(o, old resource.Object) {
	if t.Resource.Changed != nil && t.Resource.Changed(o, old) {
		o.SetGeneration(old.GetGeneration() + 1)
	}
}

type statusTarget struct{ mainTarget }

func (t statusTarget) merge(requested, old resource.Object, now time.Time) (resource.Object, error) {
	status, o := t.Resource.Status, shallowCopy(old)
	shareMetadata(o, requested)
	status.Copy(o, requested)
	if status.KeepsLabels {
		o.SetLabels(old.GetLabels())
	}
	status.Prepare(o, old, now)
	if err := t.validate(o, old, status.Validate); err != nil {
		return nil, err
	}
	t.warn(status.Warnings(o))
	return o, nil
}

type subresourceTarget struct {
	mainTarget
	sub resource.Subresource[resource.Object]
}

func (t subresourceTarget) merge(requested, old resource.Object, now time.Time) (resource.Object, error) {
	o := old.DeepCopyObject().(resource.Object)
	o.SetManagedFields(requested.GetManagedFields())
	t.sub.Copy(o, requested, now)
	if err := applyRules(t.rules, t.Resource, o, old); err != nil {
		return nil, err
	}
	t.Resource.Trim(o)
	t.countGeneration(o, old)
	return o, t.validate(o, old, t.sub.Validate)
}

type scaleTarget struct{ mainTarget }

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

func (t scaleTarget) show(o resource.Object) (resource.Object, error) {
	s, err := ScaleOf(t.Resource, o)
	if err == nil || errors.Is(err, resource.ErrNoReplicas) {
		s.ManagedFields, err = t.managedFields(o).ToSubresource()
	}
	return s, err
}

func (t scaleTarget) merge(requested, old resource.Object, now time.Time) (resource.Object, error) {
	s := requested.(*autoscalingv1.Scale)
	if errs := apivalidation.ValidateNonnegativeField(int64(s.Spec.Replicas), field.NewPath("spec", "replicas")); len(errs) > 0 {
		return nil, apierrors.NewInvalid(ScaleKind.GroupKind(), s.Name, errs)
	}
	o := old.DeepCopyObject().(resource.Object)
	if err := t.Resource.Scale.Set(o, s.Spec.Replicas); err != nil {
		return nil, err
	}
	owners, err := t.managedFields(old).ToParent(s.ManagedFields)
	if err != nil {
		return nil, err
	}
	o.SetManagedFields(owners)
	return t.mainTarget.merge(o, old, now)
}

// managedFields maps the ownership of replicas between an object and its Scale.
func (t scaleTarget) managedFields(o resource.Object) *managedfields.ScaleHandler {
	var path fieldpath.Path
	for _, name := range t.Resource.Scale.Path {
		path = append(path, fieldpath.PathElement{FieldName: &name})
	}
	version := t.Resource.GroupVersion()
	paths := managedfields.ResourcePathMappings{version.String(): path}
	for _, entry := range o.GetManagedFields() {
		paths[entry.APIVersion] = path
	}
	return managedfields.NewScaleHandler(o.GetManagedFields(), version, paths)
}
