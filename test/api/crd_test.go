package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/internal/runtime/wire"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const (
	definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	widgetsV1   = "/apis/example.com/v1/namespaces/default/widgets"
	widgetsV2   = "/apis/example.com/v2/namespaces/default/widgets"
)

// widgets is a definition whose version 2 calls the size a length.
func widgets(shortName, conversion string) string {
	version := func(name, field string) string {
		return fmt.Sprintf(`{name: %s, served: true, storage: %t, subresources: {status: {}}, schema: {openAPIV3Schema:
  {type: object, properties: {spec: {type: object, properties: {%s: {type: integer}}}}}}}`, name, name == "v1", field)
	}
	return fmt.Sprintf(`{metadata: {name: widgets.example.com}, spec: {group: example.com, scope: Namespaced, conversion: %s,
  names: {plural: widgets, kind: Widget, shortNames: [%s]}, versions: [%s, %s]}}`,
		strings.Replace(conversion, "{}", "null", 1), shortName, version("v1", "size"), version("v2", "length"))
}

func widget(name string) string {
	return fmt.Sprintf("{apiVersion: example.com/v1, kind: Widget, metadata: {name: %s}, spec: {size: 3}}", name)
}

func TestCustomObjectsGoWithTheirDefinition(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.post(definitions, widgets("", "{}")).is(t, 201)
	s.post(widgetsV1, widget("a")).is(t, 201)
	s.post(widgetsV1, widget("held, finalizers: [a.io/b]")).is(t, 201)
	s.delete(definitions+"/widgets.example.com").is(t, 200)
	s.Settle()
	s.get(widgetsV1+"/a").is(t, 404)
	s.post(widgetsV1, widget("b")).is(t, 403, "terminating")
	s.apply(widgetsV1+"/b", widget("b")).is(t, 403, "terminating")
	s.patch(widgetsV1+"/held", `{"metadata":{"finalizers":null}}`).is(t, 200)
	s.Settle()
	s.get(definitions+"/widgets.example.com").is(t, 404)
	s.get("/apis").lacks(t, "example.com")

	s.post(definitions, widgets("", "{}")).is(t, 201)
	s.get(widgetsV1).is(t, 200, `"items":[]`)
}

func TestCustomObjectsAreCollectedAndGoWithTheirNamespace(t *testing.T) {
	t.Parallel()
	s := start(t, "garbagecollector", "namespace")
	s.post(definitions, widgets("", "{}")).is(t, 201)
	var owner metav1.PartialObjectMetadata
	_ = json.NewDecoder(strings.NewReader(s.post(widgetsV1, widget("owner")).is(t, 201).text)).Decode(&owner)
	s.post(widgetsV1, widget(fmt.Sprintf("owned, ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: owner, uid: %s}]", owner.UID))).is(t, 201)
	s.post("/api/v1/namespaces", "metadata: {name: x}").is(t, 201)
	s.post("/apis/example.com/v1/namespaces/x/widgets", widget("a")).is(t, 201)
	s.Settle()
	s.get(widgetsV1+"/owned").is(t, 200)

	s.delete(widgetsV1+"/owner").is(t, 200)
	s.delete("/api/v1/namespaces/x").is(t, 200)
	s.Settle()
	s.get("/apis/example.com/v1/widgets").is(t, 200, `"items":[]`)
}

func TestANewDefinitionsObjectsAreCollectedInAVersionThatItServes(t *testing.T) {
	t.Parallel()
	s := start(t, "garbagecollector")
	s.Settle()
	s.post(definitions, strings.Replace(widgets("", "{}"), "v2, served: true", "v2, served: false", 1)).is(t, 201)
	s.post(widgetsV1, widget("owned, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: gone, uid: gone}]")).is(t, 201)
	s.Settle()
	s.get(widgetsV1+"/owned").is(t, 404)
}

func TestADefinitionWaitsForANameThatIsTaken(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.post(definitions, widgets("w", "{}")).is(t, 201)
	s.post(definitions, strings.NewReplacer("widgets", "gadgets", "Widget", "Gadget").Replace(widgets("w", "{}"))).is(t, 201, "ShortNamesConflict")
	s.get("/apis/example.com/v1/gadgets").is(t, 404)
	s.delete(definitions+"/widgets.example.com").is(t, 200)
	s.Settle()
	s.get("/apis/example.com/v1/gadgets").is(t, 200)
}

func TestAChangedSchemaAppliesToStoredObjects(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.post(definitions, widgets("", "{}")).is(t, 201)
	s.post(widgetsV1, widget("a")).is(t, 201)
	s.get("/openapi/v3/apis/example.com/v1").is(t, 200).lacks(t, "color")
	s.try(http.MethodPatch, definitions+"/widgets.example.com", "application/json-patch+json",
		`[{"op":"add","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/color","value":{"type":"string","default":"red"}}]`).is(t, 200)
	s.get(widgetsV1+"/a").is(t, 200, `"color":"red"`)
	s.get("/openapi/v3/apis/example.com/v1").is(t, 200, "color")
}

func TestADefinitionOfABuiltInKindServesAndDeletesNothing(t *testing.T) {
	t.Parallel()
	s := start(t)
	const loads = "/apis/miniplane.dev/v1/namespaces/default/loads"
	s.post(definitions, strings.NewReplacer("widgets", "loads", "Widget", "Load", "example.com", "miniplane.dev").Replace(widgets("", "{}"))).is(t, 201, "Established")
	s.post(loads, "{metadata: {name: a}, spec: {selector: {}, points: [{at: 0s}]}}").is(t, 201, "points")
	s.get("/apis/miniplane.dev/v2/loads").is(t, 404)
	s.delete(definitions+"/loads.miniplane.dev").is(t, 200)
	s.Settle()
	s.get(definitions+"/loads.miniplane.dev").is(t, 404)
	s.get(loads+"/a").is(t, 200)
}

// converting is the conversion webhook of widgets.
func converting(w http.ResponseWriter, r *http.Request) {
	var review apiextensionsv1.ConversionReview
	if json.NewDecoder(r.Body).Decode(&review) != nil {
		return
	}
	from, to := []string{`"size"`, `{"apiVersion":"example.com/v1","kind"`}, []string{`"length"`, `{"apiVersion":"example.com/v2","kind"`}
	if review.Request.DesiredAPIVersion == "example.com/v1" {
		from, to = to, from
	}
	objects := review.Request.Objects
	for i := range from {
		objects[0].Raw = bytes.ReplaceAll(objects[0].Raw, []byte(from[i]), []byte(to[i]))
	}
	review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, ConvertedObjects: objects, Result: metav1.Status{Status: "Success"}}
	_ = json.NewEncoder(w).Encode(review)
}

func TestAWebhookConvertsBetweenVersions(t *testing.T) {
	t.Parallel()
	s := start(t)
	var broken atomic.Bool
	config := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if broken.Load() {
			fmt.Fprint(w, "<html>")
			return
		}
		converting(w, r)
	})
	s.post(definitions, widgets("", "{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: "+config+"}}")).is(t, 201)
	s.post(widgetsV1, widget("a")).is(t, 201)
	s.get(widgetsV2).is(t, 200, `"length":3`)
	s.patch(widgetsV2+"/a", `{"spec":{"length":4}}`).is(t, 200)
	s.get(widgetsV1+"/a").is(t, 200, `"size":4`)

	broken.Store(true)
	s.patch(widgetsV1+"/a", `{"metadata":{"labels":{"a":"b"}}}`).is(t, 200)
	s.get(widgetsV2+"/a").is(t, 500, "conversion webhook for example.com/v1, Kind=Widget failed")
}

func TestAnApplyGoesByWayOfEachOwnersVersion(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.post(definitions, widgets("", "{}")).is(t, 201)
	s.post(widgetsV2, "{apiVersion: example.com/v2, kind: Widget, metadata: {name: a, labels: {a: b}}}").is(t, 201)
	s.apply(widgetsV1+"/a", widget("a")).is(t, 500, ".spec.size: field not declared in schema")
	s.try(http.MethodPatch, definitions+"/widgets.example.com", "application/json-patch+json", `[{"op":"remove","path":"/spec/versions/1"}]`).is(t, 200)
	s.apply(widgetsV1+"/a", widget("a")).is(t, 500, "request to convert CR to an invalid group/version: example.com/v2")
	s.patch(widgetsV1+"/a", `{"metadata":{"managedFields":[{}]}}`).is(t, 200)
	s.apply(widgetsV1+"/a", widget("a")).is(t, 200, `"size":3`)
}

func TestADefinitionSentAsProtobufMeansWhatItDoesInJSON(t *testing.T) {
	t.Parallel()
	s := start(t)
	var crd apiextensionsv1.CustomResourceDefinition
	testkit.Check(t, yaml.Unmarshal([]byte(widgets("", "{}")), &crd))
	crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"] = apiextensionsv1.JSONSchemaProps{
		Type: "object", Default: &apiextensionsv1.JSON{},
		AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Allows: false, Schema: &apiextensionsv1.JSONSchemaProps{Type: "integer"}},
	}
	body := wire.AppendEnvelope(nil, "apiextensions.k8s.io/v1", "CustomResourceDefinition", testkit.Must(crd.Marshal())(t))
	s.try(http.MethodPost, definitions, "application/vnd.kubernetes.protobuf", string(body)).is(t, 201).lacks(t, `"default"`)
	s.post(widgetsV1, widget("a")).is(t, 201, `"size":3`)
}

func TestAConversionMayNotSpoilLabels(t *testing.T) {
	t.Parallel()
	s := start(t)
	config := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte("fine"), []byte("not fine"))))
		converting(w, r)
	})
	s.post(definitions, widgets("", "{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: "+config+"}}")).is(t, 201)
	s.post(widgetsV1, widget("a, labels: {a: fine}")).is(t, 201)
	s.get(widgetsV2+"/a").is(t, 500, "returned invalid metadata: metadata.labels")
}

func TestADefinitionWaitsForABundleThatCanBeUsed(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.post(definitions, widgets("", "{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: 'https://127.0.0.1:1', caBundle: Cg==}}}")).
		is(t, 201, "InvalidCABundle")
	s.get(widgetsV1).is(t, 404)
	s.patch(definitions+"/widgets.example.com", `{"spec":{"conversion":null}}`).is(t, 200, "InitialNamesAccepted")
	s.get(widgetsV1).is(t, 200)
	// Upstream has no Status for this, and so a client puts the resource's name in its error.
	s.get("/apis/example.com/v1/gadgets").is(t, 404, "404 page not found")
}

func TestADefinitionInTheProjectsGroupsSaysIfItIsApproved(t *testing.T) {
	t.Parallel()
	s := start(t)
	const name, patch = "widgets.x.k8s.io", `{"metadata":{"annotations":{"api-approved.kubernetes.io":"https://example.com/1"}}}`
	s.post(definitions, strings.NewReplacer("widgets.example.com", name+", annotations: {api-approved.kubernetes.io: unapproved}", "example.com", "x.k8s.io").
		Replace(widgets("", "{}"))).is(t, 201, `"KubernetesAPIApprovalPolicyConformant","status":"False"`)
	s.patch(definitions+"/"+name, patch).is(t, 200, `"KubernetesAPIApprovalPolicyConformant","status":"True"`)
}

func TestADefinitionWithSelectableFieldsHearsWhatIsWrongWithItsSchema(t *testing.T) {
	t.Parallel()
	broken := strings.NewReplacer("subresources:", "selectableFields: [{jsonPath: .spec.size}], subresources:", "type: integer", "$ref: a")
	start(t).post(definitions, broken.Replace(widgets("", "{}"))).is(t, 422, "$ref is not supported")
}
