package crd

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/extension/backend"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/rest/openapi"
	"github.com/miniplane/miniplane/store"
)

type object = *unstructured.Unstructured

func namesOf(crd *definition, version string) resource.Names {
	accepted := crd.Status.AcceptedNames
	return resource.Names{
		Group: crd.Spec.Group, Version: version, Plural: crd.Spec.Names.Plural, Namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped,
		Kind: accepted.Kind, ListKind: accepted.ListKind, Singular: accepted.Singular, ShortNames: accepted.ShortNames, Categories: accepted.Categories,
	}
}

// storedAs declares a definition's objects as they lie in the store, each in the version that was
// the storage version when it was written.
func storedAs(crd *definition) *resource.Resource {
	version, _ := apihelpers.GetCRDStorageVersion(crd) // validation sees to it that there is one
	return resource.Declare(resource.Spec[object]{Names: namesOf(crd, version)})
}

// asInRecord is storedAs in the version of one stored object, which can so be written back unconverted.
func asInRecord(crd *definition, record *store.Record) *resource.Resource {
	var kind metav1.TypeMeta
	if json.Unmarshal(record.Object, &kind) != nil {
		return storedAs(crd)
	}
	return resource.Declare(resource.Spec[object]{Names: namesOf(crd, kind.GroupVersionKind().Version)})
}

// declare returns a resource for each version that a definition serves.
func declare(crd *definition, caller *backend.Caller, skips bool) (served []*resource.Resource) {
	c := &converter{crd: crd, caller: caller, shapes: map[string]func() *versionSchema{}, stored: storedAs(crd), webhook: webhookOf(crd), skips: skips}
	var all []*resource.Resource
	types := sync.OnceValues(func() (managedfields.TypeConverter, error) { return openapi.Types(all...) })
	for _, version := range crd.Spec.Versions {
		c.shapes[version.Name] = sync.OnceValue(func() *versionSchema { return newVersionSchema(version.Schema) })
		res := declareVersion(c, version, types, func() []*resource.Resource { return all })
		all = append(all, res)
		if version.Served {
			served = append(served, res)
		}
	}
	return served
}

func declareVersion(c *converter, version apiextensionsv1.CustomResourceDefinitionVersion, types func() (managedfields.TypeConverter, error), all func() []*resource.Resource) *resource.Resource {
	shape := c.shapes[version.Name]
	subresources := ptr.Deref(version.Subresources, apiextensionsv1.CustomResourceSubresources{})
	check := func(o, old object) field.ErrorList {
		return append(shape().validate(o, old), validateScale(o, subresources.Scale)...)
	}
	s := resource.Spec[object]{
		Names:   namesOf(c.crd, version.Name),
		Rules:   resource.Rules{RequireVersion: true},
		Default: func(o object) { shape().fill(o) },
		// The status that was sent has been dropped by now, and may have a default.
		PrepareCreate:  func(o object, _ time.Time) { shape().fill(o) },
		ValidateCreate: func(o object) field.ErrorList { return check(o, nil) },
		ValidateUpdate: check,
		Warnings:       func(o object) []string { return append(finalizerWarnings(o.GetFinalizers(), nil), c.warnings()...) },
		UpdateWarnings: func(o, old object) []string {
			warnings := finalizerWarnings(o.GetFinalizers(), old.GetFinalizers())
			if o.GetGeneration() != old.GetGeneration() {
				warnings = append(warnings, c.warnings()...)
			}
			return warnings
		},
		Changed: func(o, old object) bool { return !resource.SemanticEqual(withoutMetadata(o), withoutMetadata(old)) },
		Fields:  map[string]func(object) string{},
		Columns: columns(version.AdditionalPrinterColumns),
		Scale:   scale(subresources.Scale),
		View: &resource.View[object]{
			Of: c.stored,
			FromStored: func(ctx context.Context, o resource.Object) (object, error) {
				return c.read(ctx, o.(object), version.Name)
			},
			ToStored: func(ctx context.Context, o object) (resource.Object, error) { return c.write(ctx, o) },
		},
		Custom: &resource.Custom{
			Prune:         func(o resource.Object) ([]string, error) { return shape().prune(o.(object)) },
			DropNulls:     func(o resource.Object) { shape().dropNulls(o.(object)) },
			Schema:        func(v2 bool) *spec.Schema { return shape().openAPI(v2) },
			TypeConverter: types,
			Versions:      all,
			Convert: func(o resource.Object, to schema.GroupVersion) (resource.Object, error) {
				return c.translate(o.(object).DeepCopy(), to)
			},
			Terminating: c.crd.DeletionTimestamp != nil,
		},
	}
	s.Deprecation = deprecation(c.crd, version)
	if subresources.Status != nil {
		s.Status = &resource.Status[object]{Copy: copyStatus, Prepare: keepMetadata, Validate: func(o, old object) field.ErrorList { return withinStatus(check(o, old)) }}
	}
	for _, selectable := range version.SelectableFields {
		s.Fields[strings.TrimPrefix(selectable.JSONPath, ".")] = func(o object) string {
			if value, _, _ := unstructured.NestedFieldNoCopy(o.Object, steps(selectable.JSONPath)...); value != nil {
				return fmt.Sprint(value)
			}
			return ""
		}
	}
	return resource.Declare(s)
}

// steps splits a simple JSONPath, such as .spec.replicas.
func steps(path string) []string { return strings.Split(strings.TrimPrefix(path, "."), ".") }

func withoutMetadata(o object) map[string]any {
	rest := maps.Clone(o.Object)
	delete(rest, "metadata")
	return rest
}

func copyStatus(dst, src object) {
	if status, ok := src.Object["status"]; ok {
		dst.Object["status"] = status
	} else {
		delete(dst.Object, "status")
	}
}

// keepMetadata lets a write to the status change nothing of the metadata but the owners of fields.
func keepMetadata(o, old object, _ time.Time) {
	owners := o.GetManagedFields()
	o.Object["metadata"] = runtime.DeepCopyJSONValue(old.Object["metadata"])
	o.SetManagedFields(owners)
}
