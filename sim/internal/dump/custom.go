package dump

import (
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

type definition = apiextensionsv1.CustomResourceDefinition

var definitions = kube.NewKind[*definition](apiextensionsv1.SchemeGroupVersion, "CustomResourceDefinition", "customresourcedefinitions")

// prepareCustomResources has a definition serve each custom object, and none call a webhook.
func (c *cluster) prepareCustomResources() {
	defined := map[schema.GroupKind]*definition{}
	for _, crd := range all(c, definitions) {
		kind := schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
		if _, builtIn := c.kinds.stored[kind]; builtIn || len(crd.Spec.Versions) == 0 {
			c.drop("that is built in here, or has no versions", crd)
			continue
		}
		defined[kind] = crd
		if crd.Spec.Conversion.Strategy != apiextensionsv1.NoneConverter {
			crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}
			c.account.change("without its conversion webhook", crd)
		}
	}
	for _, kind := range c.sortedKinds() {
		if _, builtIn := c.kinds.stored[kind]; builtIn {
			continue
		}
		objects := c.sorted(kind)
		if defined[kind] == nil {
			defined[kind] = makeUp(c, definitions, "without a schema, for the objects of its kind", definitionOf(objects))
		}
		crd := defined[kind]
		c.plurals[kind] = crd.Spec.Names.Plural
		for _, o := range objects {
			if !apihelpers.HasVersionServed(crd, o.GetObjectKind().GroupVersionKind().Version) || (o.GetNamespace() == "") != (crd.Spec.Scope == apiextensionsv1.ClusterScoped) {
				c.drop("that its definition does not serve", o)
			}
		}
	}
	for _, crd := range defined {
		crd.Status.AcceptedNames = crd.Spec.Names
		for _, condition := range []apiextensionsv1.CustomResourceDefinitionConditionType{apiextensionsv1.NamesAccepted, apiextensionsv1.Established} {
			if !apihelpers.IsCRDConditionTrue(crd, condition) {
				apihelpers.RemoveCRDCondition(crd, condition)
				crd.Status.Conditions = append(crd.Status.Conditions, apiextensionsv1.CustomResourceDefinitionCondition{
					Type: condition, Status: apiextensionsv1.ConditionTrue, LastTransitionTime: metav1.NewTime(c.now),
				})
			}
		}
	}
}

func definitionOf(objects []kube.Object) *definition {
	kind := objects[0].GetObjectKind().GroupVersionKind()
	plural, singular := meta.UnsafeGuessKindToResource(kind)
	crd := &definition{ObjectMeta: named("", plural.GroupResource().String()), Spec: apiextensionsv1.CustomResourceDefinitionSpec{
		Group: kind.Group, Scope: apiextensionsv1.NamespaceScoped,
		Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind.Kind, Plural: plural.Resource, Singular: singular.Resource},
	}}
	if objects[len(objects)-1].GetNamespace() == "" {
		crd.Spec.Scope = apiextensionsv1.ClusterScoped
	}
	for _, o := range objects {
		if version := o.GetObjectKind().GroupVersionKind().Version; !apihelpers.HasVersionServed(crd, version) {
			crd.Spec.Versions = append(crd.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{
				Name: version, Served: true, Storage: version == kind.Version,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}},
			})
		}
	}
	return crd
}
