package validate

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdvalidation "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	schemavalidation "k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/miniplane/miniplane/internal/model/expression"
	"github.com/miniplane/miniplane/internal/runtime/panics"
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
	var errs field.ErrorList
	run := func() error {
		errs = rules(context.Background(), &converted[0], &converted[1])
		return nil
	}
	if err := panics.Catch(run); err != nil {
		// The library looks for selectable fields in a schema that it has found unusable. Upstream hangs up.
		converted[0].Spec.SelectableFields = nil
		for i := range converted[0].Spec.Versions {
			converted[0].Spec.Versions[i].SelectableFields = nil
		}
		if panics.Catch(run) != nil || len(errs) == 0 {
			return field.ErrorList{field.InternalError(specPath, err)}
		}
	}
	return append(errs, laterSyntax(&converted[0].Spec, &converted[1].Spec)...)
}

// laterSyntax finds the rules that the library compiles, and 1.34 does not. One that is stored may stay.
func laterSyntax(spec, old *apiextensions.CustomResourceDefinitionSpec) (errs field.ErrorList) {
	stored := seen[string]{}
	eachRule(old, func(_ *field.Path, rule apiextensions.ValidationRule) {
		stored.again(rule.Rule + rule.MessageExpression)
	})
	eachRule(spec, func(at *field.Path, rule apiextensions.ValidationRule) {
		if _, ok := stored[rule.Rule+rule.MessageExpression]; ok {
			return
		}
		if complaint := expression.LaterSyntax(rule.Rule); complaint != "" {
			errs = append(errs, field.Invalid(at.Child("rule"), rule, complaint))
		} else if complaint := expression.LaterSyntax(rule.MessageExpression); complaint != "" {
			errs = append(errs, field.Invalid(at.Child("messageExpression"), rule, "messageExpression "+complaint))
		}
	})
	return errs
}

func eachRule(spec *apiextensions.CustomResourceDefinitionSpec, visit func(*field.Path, apiextensions.ValidationRule)) {
	var walk func(at *field.Path, s *apiextensions.JSONSchemaProps)
	walk = func(at *field.Path, s *apiextensions.JSONSchemaProps) {
		if s == nil {
			return
		}
		for i, rule := range s.XValidations {
			visit(at.Child("x-kubernetes-validations").Index(i), rule)
		}
		for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
			walk(at.Child("properties").Key(name), new(s.Properties[name]))
		}
		if s.Items != nil {
			walk(at.Child("items"), s.Items.Schema)
		}
		if s.AdditionalProperties != nil {
			walk(at.Child("additionalProperties"), s.AdditionalProperties.Schema)
		}
	}
	if spec.Validation != nil {
		walk(specPath.Child("validation", "openAPIV3Schema"), spec.Validation.OpenAPIV3Schema)
	}
	for i, version := range spec.Versions {
		if version.Schema != nil {
			walk(specPath.Child("versions").Index(i).Child("schema", "openAPIV3Schema"), version.Schema.OpenAPIV3Schema)
		}
	}
}

// Definition checks a new CustomResourceDefinition, and compiles its rules.
func Definition(crd *apiextensionsv1.CustomResourceDefinition) field.ErrorList {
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

// DefinitionWarnings names the formats of strings in a definition's schemas that no value is held to.
func DefinitionWarnings(crd *apiextensionsv1.CustomResourceDefinition) (warnings []string) {
	for _, version := range crd.Spec.Versions {
		var root apiextensions.JSONSchemaProps
		if version.Schema == nil || version.Schema.OpenAPIV3Schema == nil ||
			apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(version.Schema.OpenAPIV3Schema.DeepCopy(), &root, nil) != nil {
			continue
		}
		crdvalidation.SchemaHas(&root, func(s *apiextensions.JSONSchemaProps) (stop bool) {
			if s.Type != "string" {
				return false
			}
			typed := new(spec.Schema).Typed(s.Type, s.Format)
			for _, format := range schemavalidation.GetUnrecognizedFormats(typed, environment.DefaultCompatibilityVersion()) {
				warnings = append(warnings, fmt.Sprintf("unrecognized format %q", format))
			}
			return false
		})
	}
	return warnings
}

// DefinitionUpdateWarnings are those of DefinitionWarnings that an update brings.
func DefinitionUpdateWarnings(crd, old *apiextensionsv1.CustomResourceDefinition) []string {
	had := DefinitionWarnings(old)
	return slices.DeleteFunc(DefinitionWarnings(crd), func(warning string) bool { return slices.Contains(had, warning) })
}
