package crd

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	openapiv2 "k8s.io/apiextensions-apiserver/pkg/controller/openapi/v2"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// versionSchema is the schema of one version, in the forms that the libraries work on.
type versionSchema struct {
	structure *structural.Structural
	values    validation.SchemaValidator
	rules     func() *cel.Validator
	// broken is set for a stored schema that can't be used. Every write then fails with it.
	broken error
}

func newVersionSchema(declared *apiextensionsv1.CustomResourceValidation) *versionSchema {
	s := &versionSchema{}
	var props apiextensions.JSONSchemaProps
	s.broken = apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(declared.OpenAPIV3Schema.DeepCopy(), &props, nil)
	if s.broken == nil {
		s.values, s.broken = valueValidator(&props)
	}
	if s.broken == nil {
		s.structure, s.broken = structural.NewStructural(&props)
	}
	if s.broken == nil {
		s.structure = s.structure.DeepCopy() // its defaults are shared with the validator's
		s.broken = defaulting.PruneDefaults(s.structure)
	}
	if s.broken != nil {
		s.structure = &structural.Structural{Generic: structural.Generic{Type: "object"}, Extensions: structural.Extensions{XPreserveUnknownFields: true}}
	}
	s.rules = sync.OnceValue(func() *cel.Validator { return cel.NewValidator(s.structure, true, celconfig.PerCallLimit) })
	return s
}

// valueValidator checks the formats of strings alone, as 1.34 does: an int32 may be out of range.
func valueValidator(props *apiextensions.JSONSchemaProps) (validation.SchemaValidator, error) {
	strip := validation.StripUnsupportedFormatsPostProcessorForVersion(environment.DefaultCompatibilityVersion())
	var converted spec.Schema
	err := validation.ConvertJSONSchemaPropsWithPostProcess(props, &converted, func(s *spec.Schema) error {
		if len(s.Type) == 1 && s.Type[0] != "string" {
			s.Format = ""
		}
		return strip(s)
	})
	return validation.NewSchemaValidatorFromOpenAPI(&converted), err
}

// prune drops the fields that neither the schema nor metadata has, and returns their paths.
func (s *versionSchema) prune(o object) ([]string, error) {
	metadata, hasMetadata, unknown, err := objectmeta.GetObjectMetaWithOptions(o.Object, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		return nil, err
	}
	unknown = append(unknown, pruning.PruneWithOptions(o.Object, s.structure, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})...)
	malformed, embedded := objectmeta.CoerceWithOptions(nil, o.Object, s.structure, false, objectmeta.CoerceOptions{ReturnUnknownFieldPaths: true})
	if malformed != nil {
		return nil, malformed
	}
	if hasMetadata {
		err = objectmeta.SetObjectMeta(o.Object, metadata)
	}
	return append(unknown, embedded...), err
}

func (s *versionSchema) dropNulls(o object) {
	defaulting.PruneNonNullableNullsWithoutDefaults(o.Object, s.structure)
}

func (s *versionSchema) fill(o object) { defaulting.Default(o.Object, s.structure) }

// validate checks an object. In an update, what was wrong before and has not changed is let be.
func (s *versionSchema) validate(o, old object) (errs field.ErrorList) {
	if s.broken != nil {
		return field.ErrorList{field.InternalError(nil, s.broken)}
	}
	ctx := context.Background()
	var before any
	var options []cel.Option
	if old == nil {
		errs = validation.ValidateCustomResource(nil, o.Object, s.values)
	} else {
		pair := common.NewCorrelatedObject(o.Object, old.Object, &model.Structural{Structural: s.structure})
		errs = validation.ValidateCustomResourceUpdate(nil, o.Object, old.Object, s.values, validation.WithRatcheting(pair))
		before, options = old.Object, []cel.Option{cel.WithRatcheting(pair)}
	}
	errs = append(withoutRangeFaults(errs), objectmeta.Validate(ctx, nil, o.Object, s.structure, false)...)
	if old == nil || len(listtype.ValidateListSetsAndMaps(nil, s.structure, old.Object)) == 0 {
		errs = append(errs, listtype.ValidateListSetsAndMaps(nil, s.structure, o.Object)...)
	}
	if s.rules() == nil {
		return errs
	}
	if slices.ContainsFunc(errs, breaksRules) {
		return append(errs, field.Invalid(nil, nil,
			"some validation rules were not checked because the object was invalid; correct the existing errors to complete validation"))
	}
	broken, _ := s.rules().Validate(ctx, nil, s.structure, o.Object, before, celconfig.RuntimeCELCostBudget, options...)
	return append(errs, showTypes(broken, s.structure)...)
}

// breaksRules reports whether a fault undoes what the rules, and the estimate of their cost, rely on.
func breaksRules(err *field.Error) bool {
	return slices.Contains([]field.ErrorType{
		field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong, field.ErrorTypeTooMany, field.ErrorTypeTypeInvalid,
	}, err.Type)
}

func (s *versionSchema) openAPI(v2 bool) *spec.Schema {
	if v2 {
		return openapiv2.ToStructuralOpenAPIV2(s.structure).ToKubeOpenAPI()
	}
	return s.structure.ToKubeOpenAPI()
}
