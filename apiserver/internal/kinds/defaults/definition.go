package defaults

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// Definition fills in a CustomResourceDefinition, and makes its schemas what they are in JSON, which is how
// upstream stores them. A client that speaks protobuf can send what JSON has no form for.
func Definition(crd *apiextensionsv1.CustomResourceDefinition) {
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(crd)
	for _, version := range crd.Spec.Versions {
		if version.Schema != nil {
			asInJSON(version.Schema.OpenAPIV3Schema)
		}
	}
}

func asInJSON(schema *apiextensionsv1.JSONSchemaProps) {
	if schema == nil {
		return
	}
	if value := schema.Default; value != nil && (len(value.Raw) == 0 || string(value.Raw) == "null") {
		schema.Default = nil
	}
	if more := schema.AdditionalProperties; more != nil && more.Schema != nil {
		more.Allows = true
		asInJSON(more.Schema)
	}
	if schema.Items != nil {
		asInJSON(schema.Items.Schema)
	}
	for name, property := range schema.Properties {
		asInJSON(&property)
		schema.Properties[name] = property
	}
}
