package openapi

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/later"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

type definitions = map[string]*spec.Schema

// models collects the named schemas of one document.
type models struct {
	v2    bool
	named definitions
}

func newModels(v2 bool) *models { return &models{v2: v2, named: definitions{}} }

func typed(kind, format string) *spec.Schema {
	return &spec.Schema{SchemaProps: spec.SchemaProps{Type: []string{kind}, Format: format}}
}

func (m *models) ref(name string) *spec.Schema {
	if m.v2 {
		return spec.RefSchema("#/definitions/" + name)
	}
	return spec.RefSchema("#/components/schemas/" + name)
}

// kind describes a resource's objects, and returns a reference to that.
func (m *models) kind(res *resource.Resource) *spec.Schema {
	if res.Custom == nil {
		return m.topLevel(reflect.TypeOf(res.New()).Elem(), res.GVK())
	}
	model := res.Custom.Schema(m.v2)
	m.addMetadata(model, true)
	return m.define(customName(res, res.Kind), model, res.GVK())
}

// addMetadata gives a custom schema, and each resource embedded in it, the fields that all objects have.
func (m *models) addMetadata(model *spec.Schema, isResource bool) {
	for name, property := range model.Properties {
		m.addMetadata(&property, false)
		model.Properties[name] = property
	}
	if model.Items != nil && model.Items.Schema != nil {
		m.addMetadata(model.Items.Schema, false)
	}
	if more := model.AdditionalProperties; more != nil && more.Schema != nil {
		m.addMetadata(more.Schema, false)
	}
	embedded, _ := model.Extensions.GetBool("x-kubernetes-embedded-resource")
	// In version 2, a schema that lists any field allows no others.
	if (isResource || embedded) && (!m.v2 || len(model.Properties) > 0) {
		m.addFields(model, reflect.TypeFor[metav1.PartialObjectMetadata]())
	}
}

func (m *models) topLevel(t reflect.Type, kind schema.GroupVersionKind) *spec.Schema {
	m.of(t)
	return m.define(modelName(t), m.named[modelName(t)], kind)
}

func (m *models) list(res *resource.Resource, item *spec.Schema) *spec.Schema {
	model := typed("object", "").WithDescription(res.ListKind + " is a list of " + res.Plural + ".").WithRequired("items")
	m.addFields(model, reflect.TypeFor[metav1.TypeMeta]())
	model.SetProperty("metadata", *m.of(reflect.TypeFor[metav1.ListMeta]())).SetProperty("items", *spec.ArrayProperty(item))
	name := customName(res, res.ListKind)
	if res.Custom == nil {
		name = modelName(reflect.TypeOf(res.New()).Elem()) + "List"
	}
	return m.define(name, model, res.GroupVersion().WithKind(res.ListKind))
}

func (m *models) define(name string, model *spec.Schema, kind schema.GroupVersionKind) *spec.Schema {
	model.AddExtension("x-kubernetes-group-version-kind", []any{map[string]any{"group": kind.Group, "version": kind.Version, "kind": kind.Kind}})
	m.named[name] = model
	return m.ref(name)
}

func customName(res *resource.Resource, kind string) string {
	return util.ToRESTFriendlyName(res.Group + "/" + res.Version + "." + kind)
}

func modelName(t reflect.Type) string { return util.ToRESTFriendlyName(t.PkgPath() + "." + t.Name()) }

// of describes a Go type. A struct is described once, and referred to.
func (m *models) of(t reflect.Type) *spec.Schema {
	switch t.Kind() {
	case reflect.Pointer:
		return m.of(t.Elem())
	case reflect.String:
		return typed("string", "")
	case reflect.Bool:
		return typed("boolean", "")
	case reflect.Int32:
		return typed("integer", "int32")
	case reflect.Float32, reflect.Float64:
		return typed("number", "double")
	case reflect.Map:
		return spec.MapProperty(m.of(t.Elem()))
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return typed("string", "byte")
		}
		return spec.ArrayProperty(m.of(t.Elem()))
	case reflect.Struct:
		name := modelName(t)
		if m.named[name] == nil {
			m.named[name] = typed("object", "") // set first, for a type that contains itself
			m.describe(m.named[name], t)
		}
		return m.ref(name)
	}
	return typed("integer", "int64")
}

func (m *models) describe(model *spec.Schema, t reflect.Type) {
	value := reflect.New(t).Interface()
	model.Description = docs(t)[""]
	if own, ok := value.(interface {
		OpenAPISchemaType() []string
		OpenAPISchemaFormat() string
	}); ok {
		model.Type, model.Format = own.OpenAPISchemaType(), own.OpenAPISchemaFormat()
		if union, ok := value.(interface{ OpenAPIV3OneOfTypes() []string }); ok && !m.v2 {
			model.Type = nil
			for _, kind := range union.OpenAPIV3OneOfTypes() {
				model.OneOf = append(model.OneOf, *typed(kind, ""))
			}
		}
	} else if _, opaque := value.(json.Marshaler); !opaque {
		m.addFields(model, t)
		addTopology(model, modelName(t), m.v2)
	}
}

func (m *models) addFields(model *spec.Schema, t reflect.Type) {
	owner := modelName(t)
	for i := range t.NumField() {
		field := t.Field(i)
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous && name == "" {
			m.addFields(model, field.Type)
		}
		if name == "" || name == "-" || later.Added(t, field) {
			continue
		}
		property := m.of(field.Type)
		if property.Ref.String() != "" && !m.v2 {
			// Version 3 ignores whatever stands beside a reference.
			property = spec.ComposedSchema(*property)
		}
		if strategy := field.Tag.Get("patchStrategy"); strategy != "" {
			property.AddExtension("x-kubernetes-patch-strategy", strategy)
		}
		if key := field.Tag.Get("patchMergeKey"); key != "" {
			property.AddExtension("x-kubernetes-patch-merge-key", key)
		}
		model.SetProperty(name, *property.WithDescription(docs(t)[name]))
		named := func(entry string) bool { return strings.HasSuffix(owner+"."+name, "."+entry) }
		if !strings.Contains(options, "omit") && !slices.ContainsFunc(optional, named) || slices.ContainsFunc(required, named) {
			model.Required = append(model.Required, name)
		}
	}
}

// required are the fields that a client must give, though the server may leave them out.
var required = strings.Fields(`CapacityRequestPolicyRange.min ContainerRestartRule.action ContainerRestartRuleOnExitCodes.operator
	CounterSet.counters DeviceCounterConsumption.counters IPAddressSpec.parentRef ParentReference.name ParentReference.resource
	PodCertificateProjection.keyType PodCertificateProjection.signerName`)

// optional are the fields that a client may leave out, though the server always writes them.
var optional = strings.Fields(`AllocatedDeviceStatus.conditions AzureFilePersistentVolumeSource.secretNamespace
	CSINodeDriver.topologyKeys CapacityRequestPolicy.default ClusterRole.rules ContainerImage.names ControllerRevision.data
	CustomResourceDefinitionStatus.acceptedNames CustomResourceDefinitionStatus.conditions
	CustomResourceDefinitionStatus.storedVersions DeviceClaim.requests EndpointSlice.ports events.v1.Event.metadata
	Event.reportingComponent Event.reportingInstance FlowSchemaSpec.matchingPrecedence GRPCAction.service HorizontalPodAutoscalerStatus.currentMetrics
	IngressClassParametersReference.scope LimitedPriorityLevelConfiguration.nominalConcurrencyShares LoadPoint.at
	NetworkPolicySpec.podSelector NodeGroupSpec.replicas NodeGroupAutoscaling.min NodeRuntimeHandler.name
	ProjectedVolumeSource.sources QueuingConfiguration.handSize QueuingConfiguration.queueLengthLimit
	QueuingConfiguration.queues ResourceClaimSpec.devices ResourcePolicyRule.namespaces Role.rules StatefulSetOrdinals.start
	StatefulSetSpec.serviceName StatefulSetStatus.availableReplicas TypedLocalObjectReference.apiGroup TypedObjectReference.apiGroup`)
