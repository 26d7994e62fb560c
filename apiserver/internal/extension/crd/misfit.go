package crd

import (
	"math"
	"slices"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Two versions may have a field of one name that differs in its type, or in the values that it takes.

// dropMistyped removes the fields of a JSON value that have another type than the schema's, and
// returns their paths. If the value itself does not fit, as when an item of a list does not, it is
// for the caller to remove.
func dropMistyped(value any, schema *structural.Structural, path *field.Path) (dropped []string, fits bool) {
	if schema == nil || !hasType(value, schema) {
		return nil, schema == nil
	}
	switch value := value.(type) {
	case map[string]any:
		for name, inner := range value {
			below, fits := dropMistyped(inner, schemaOfField(schema, name), path.Child(name))
			if !fits {
				delete(value, name)
				below = []string{path.Child(name).String()}
			}
			dropped = append(dropped, below...)
		}
	case []any:
		for i, item := range value {
			below, fits := dropMistyped(item, schema.Items, path.Index(i))
			if !fits {
				return nil, false
			}
			dropped = append(dropped, below...)
		}
	}
	slices.Sort(dropped)
	return dropped, true
}

func schemaOfField(schema *structural.Structural, name string) *structural.Structural {
	if property, ok := schema.Properties[name]; ok {
		return &property
	}
	if schema.AdditionalProperties != nil {
		return schema.AdditionalProperties.Structural
	}
	return nil
}

func hasType(value any, schema *structural.Structural) bool {
	var types []string
	switch value := value.(type) {
	case nil:
		return true
	case map[string]any:
		types = []string{"object"}
	case []any:
		types = []string{"array"}
	case string:
		types = []string{"string"}
	case bool:
		types = []string{"boolean"}
	case int64:
		types = []string{"integer", "number"}
	case float64:
		types = []string{"number"}
		if value == math.Trunc(value) {
			types = append(types, "integer")
		}
	}
	if schema.XIntOrString {
		return slices.Contains(types, "integer") || slices.Contains(types, "string")
	}
	return schema.Type == "" || slices.Contains(types, schema.Type)
}

// refused returns the paths of the values that the schema does not take. A missing field is not among them.
func (s *versionSchema) refused(o object) (paths []string) {
	if s.broken != nil {
		return nil
	}
	for _, err := range validation.ValidateCustomResource(nil, o.Object, s.values) {
		if err.Type != field.ErrorTypeRequired {
			paths = append(paths, err.Field)
		}
	}
	return paths
}
