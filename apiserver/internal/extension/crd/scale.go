package crd

import (
	"cmp"
	"fmt"
	"math"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

func scale(paths *apiextensionsv1.CustomResourceSubresourceScale) *resource.Scale[object] {
	if paths == nil {
		return nil
	}
	wantedAt := steps(paths.SpecReplicasPath)
	return &resource.Scale[object]{
		Path: wantedAt,
		Get: func(o object) (int32, int32, string, error) {
			wanted, set, errWanted := unstructured.NestedInt64(o.Object, wantedAt...)
			if !set && errWanted == nil {
				errWanted = fmt.Errorf("the spec replicas field %q %w", paths.SpecReplicasPath, resource.ErrNoReplicas)
			}
			observed, _, errObserved := unstructured.NestedInt64(o.Object, steps(paths.StatusReplicasPath)...)
			var selector string
			var errSelector error
			if paths.LabelSelectorPath != nil {
				selector, _, errSelector = unstructured.NestedString(o.Object, steps(*paths.LabelSelectorPath)...)
			}
			return int32(wanted), int32(observed), selector, cmp.Or(errObserved, errSelector, errWanted)
		},
		Set: func(o object, replicas int32) error {
			return unstructured.SetNestedField(o.Object, int64(replicas), wantedAt...)
		},
	}
}

func validateScale(o object, paths *apiextensionsv1.CustomResourceSubresourceScale) (errs field.ErrorList) {
	if paths == nil {
		return nil
	}
	for _, path := range []string{paths.SpecReplicasPath, paths.StatusReplicasPath} {
		switch replicas, _, err := unstructured.NestedInt64(o.Object, steps(path)...); {
		case err != nil:
			errs = append(errs, field.Invalid(field.NewPath(path), replicas, err.Error()))
		case replicas < 0:
			errs = append(errs, field.Invalid(field.NewPath(path), replicas, "should be a non-negative integer"))
		case replicas > math.MaxInt32:
			errs = append(errs, field.Invalid(field.NewPath(path), replicas, fmt.Sprint("should be less than or equal to ", math.MaxInt32)))
		}
	}
	if path := paths.LabelSelectorPath; path != nil {
		if _, _, err := unstructured.NestedString(o.Object, steps(*path)...); err != nil {
			errs = append(errs, field.Invalid(field.NewPath(*path), "", err.Error()))
		}
	}
	return errs
}
