package openapi

import (
	"k8s.io/kube-openapi/pkg/validation/spec"
	merge "sigs.k8s.io/structured-merge-diff/v6/schema"
)

// addTopology says which of a type's lists and maps are merged, and by which keys.
func addTopology(model *spec.Schema, name string, v2 bool) {
	rules, ok := MergeRules().Schema.FindNamedType(name)
	if !ok || rules.Map == nil {
		return
	}
	if rules.Map.ElementRelationship == merge.Atomic {
		model.AddExtension("x-kubernetes-map-type", "atomic")
	}
	for _, field := range rules.Map.Fields {
		property, ok := model.Properties[field.Name]
		if !ok {
			continue
		}
		switch list, table := field.Type.Inlined.List, field.Type.Inlined.Map; {
		case table != nil && table.ElementRelationship == merge.Atomic:
			property.AddExtension("x-kubernetes-map-type", "atomic")
		case list == nil:
			if !v2 && field.Type.Inlined.Scalar != nil {
				property.Default = field.Default
			}
		case list.ElementRelationship != merge.Associative:
			property.AddExtension("x-kubernetes-list-type", "atomic")
		case len(list.Keys) == 0:
			property.AddExtension("x-kubernetes-list-type", "set")
		default:
			keys := make([]any, len(list.Keys))
			for i, key := range list.Keys {
				keys[i] = key
			}
			property.AddExtension("x-kubernetes-list-type", "map")
			property.AddExtension("x-kubernetes-list-map-keys", keys)
		}
		model.Properties[field.Name] = property
	}
}
