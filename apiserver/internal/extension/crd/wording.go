package crd

import (
	"slices"
	"strings"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The libraries have since come to word some faults otherwise than Kubernetes 1.34, and operators' test
// suites match on the words.

// withoutRangeFaults drops a second complaint about a number of the wrong type.
func withoutRangeFaults(errs field.ErrorList) field.ErrorList {
	return slices.DeleteFunc(errs, func(err *field.Error) bool { return strings.HasPrefix(err.Detail, "Checked value must be of type") })
}

// showTypes has the faults that rules have found show the type of the rule's field in place of its value.
func showTypes(errs field.ErrorList, root *structural.Structural) field.ErrorList {
	for _, err := range errs {
		_, composite := err.BadValue.(field.OmitValueType)
		switch node := schemaAt(root, "."+err.Field); {
		case composite && (node == nil || len(node.XValidations) == 0 || node.Type != "array"):
			err.BadValue = "object" // perhaps one whose rule names a field within it
		case node != nil:
			err.BadValue = node.Type
		}
	}
	return errs
}

// schemaAt returns the schema of the field at a path such as .spec.ports[0].name, or nil.
func schemaAt(s *structural.Structural, path string) *structural.Structural {
	if s == nil || path == "" {
		return s
	}
	if path[0] == '[' {
		_, rest, _ := strings.Cut(path, "]")
		if s.AdditionalProperties != nil {
			return schemaAt(s.AdditionalProperties.Structural, rest)
		}
		return schemaAt(s.Items, rest)
	}
	for name, property := range s.Properties { // a name may have dots
		if rest, ok := strings.CutPrefix(path, "."+name); ok && (rest == "" || rest[0] == '.' || rest[0] == '[') {
			if found := schemaAt(&property, rest); found != nil {
				return found
			}
		}
	}
	return nil
}

// withinStatus words the faults of a write to the status, which upstream checks as a document of its own.
func withinStatus(errs field.ErrorList) field.ErrorList {
	for _, err := range errs {
		if rest, ok := strings.CutPrefix(err.Detail, "status"); ok && strings.HasPrefix(err.Detail, err.Field+" in body ") {
			err.Detail = strings.TrimPrefix(rest, ".")
		}
	}
	return errs
}
