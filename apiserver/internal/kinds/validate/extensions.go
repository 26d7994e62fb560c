package validate

import (
	"context"
	"fmt"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdvalidation "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	schemavalidation "k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

type definitionCheck func(ctx context.Context, crd, old *apiextensions.CustomResourceDefinition) field.ErrorList

// checkDefinition runs one of the library's checks, which work on its internal form.
func checkDefinition(crd, old *apiextensionsv1.CustomResourceDefinition, rules definitionCheck) field.ErrorList {
	var converted [2]apiextensions.CustomResourceDefinition
	for i, from := range []*apiextensionsv1.CustomResourceDefinition{crd, old} {
		if from == nil {
			continue
		}
		// The conversion writes to memory that it shares with its input.
		err := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(from.DeepCopy(), &converted[i], nil)
		if err != nil {
			return field.ErrorList{field.Invalid(specPath, field.OmitValueType{}, err.Error())}
		}
	}
	return rules(context.Background(), &converted[0], &converted[1])
}

// Definition checks a new CustomResourceDefinition, and compiles its rules.
func Definition(crd *apiextensionsv1.CustomResourceDefinition) field.ErrorList {
	if crd.ResourceVersion != "" {
		return nil // DefinitionUpdate checks all of it
	}
	return checkDefinition(crd, nil, func(ctx context.Context, crd, _ *apiextensions.CustomResourceDefinition) field.ErrorList {
		return crdvalidation.ValidateCustomResourceDefinition(ctx, crd)
	})
}

// DefinitionUpdate checks a changed CustomResourceDefinition.
func DefinitionUpdate(crd, old *apiextensionsv1.CustomResourceDefinition) field.ErrorList {
	return checkDefinition(crd, old, crdvalidation.ValidateCustomResourceDefinitionUpdate)
}

// DefinitionStatus checks a write to the status of a CustomResourceDefinition.
func DefinitionStatus(crd, _ *apiextensionsv1.CustomResourceDefinition) field.ErrorList {
	status := apiextensions.CustomResourceDefinitionStatus{AcceptedNames: apiextensions.CustomResourceDefinitionNames(crd.Status.AcceptedNames)}
	return crdvalidation.ValidateCustomResourceDefinitionStatus(&status, statusPath)
}

// DefinitionWarnings names the formats in a definition's schemas that no value is held to.
func DefinitionWarnings(crd *apiextensionsv1.CustomResourceDefinition) (warnings []string) {
	for _, version := range crd.Spec.Versions {
		var root apiextensions.JSONSchemaProps
		if version.Schema == nil || version.Schema.OpenAPIV3Schema == nil ||
			apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(version.Schema.OpenAPIV3Schema.DeepCopy(), &root, nil) != nil {
			continue
		}
		crdvalidation.SchemaHas(&root, func(s *apiextensions.JSONSchemaProps) (stop bool) {
			typed := new(spec.Schema).Typed(s.Type, s.Format)
			for _, format := range schemavalidation.GetUnrecognizedFormats(typed, environment.DefaultCompatibilityVersion()) {
				warnings = append(warnings, fmt.Sprintf("unrecognized format %q", format))
			}
			return false
		})
	}
	return warnings
}
