package inventory

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// A discovery costs as much as there are kinds. So a new definition's kind is read from the definition
// itself, wherever nothing else can have a say in how it is served.

type definition = apiextensionsv1.CustomResourceDefinition

var definitionKind = kube.NewKind[*definition](apiextensionsv1.SchemeGroupVersion, definitions.Kind, "customresourcedefinitions")

// extend returns a view that also has the kinds of new definitions, and those kinds. If it takes a
// discovery to know them, the view is nil.
func (i *Inventory) extend(ctx context.Context, before *view, names []string) (after *view, added []*Kind) {
	after = &view{kinds: maps.Clone(before.kinds), sorted: slices.Clone(before.sorted)}
	for _, name := range names {
		resource := schema.ParseGroupResource(name)
		if slices.ContainsFunc(before.sorted, func(kind *Kind) bool { return kind.GroupResource() == resource }) {
			continue
		}
		crd, err := kube.For(i.runner.Client, definitionKind).Get(ctx, kube.Key{Name: name})
		if err != nil {
			return nil, nil
		}
		kind := before.declaredBy(crd)
		if kind == nil || after.kinds[kind.GVK().GroupKind()] != nil {
			return nil, nil
		}
		at, _ := slices.BinarySearchFunc(after.sorted, kind, byResource)
		after.kinds[kind.GVK().GroupKind()], after.sorted, added = kind, slices.Insert(after.sorted, at, kind), append(added, kind)
	}
	return after, added
}

// declaredBy returns the kind that discovery would give for a definition, or nil if that is in doubt.
func (v *view) declaredBy(crd *definition) *Kind {
	// The Kubernetes project's groups have built-in resources that are no kinds of ours.
	if !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) || apihelpers.IsProtectedCommunityGroup(crd.Spec.Group) {
		return nil
	}
	var served []string
	for _, declared := range crd.Spec.Versions {
		if v.isAggregated(declared.Name + "." + crd.Spec.Group) {
			return nil
		} else if declared.Served {
			served = append(served, declared.Name)
		}
	}
	if len(served) == 0 {
		return nil
	}
	preferred := schema.GroupVersion{Group: crd.Spec.Group, Version: slices.MaxFunc(served, version.CompareKubeAwareVersionStrings)}
	return &Kind{
		Kind:       kube.MetadataKind(preferred.WithResource(crd.Spec.Names.Plural), crd.Status.AcceptedNames.Kind),
		Namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped,
	}
}

// isAggregated reports whether someone has made an APIService of that name.
func (v *view) isAggregated(name string) bool {
	services, ok := v.kinds[apiServices]
	if !ok {
		return false
	}
	service, ok := services.Cache.Lookup(kube.Key{Name: name})
	return ok && service.GetLabels()[automanaged] == ""
}
