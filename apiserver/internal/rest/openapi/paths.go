package openapi

import (
	"reflect"
	"slices"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

// These types have the fields of both versions of OpenAPI; each version fills in its own.
type (
	pathItem struct {
		Get        *operation  `json:"get,omitempty"`
		Put        *operation  `json:"put,omitempty"`
		Post       *operation  `json:"post,omitempty"`
		Patch      *operation  `json:"patch,omitempty"`
		Delete     *operation  `json:"delete,omitempty"`
		Parameters []parameter `json:"parameters,omitempty"`
	}
	operation struct {
		Parameters  []parameter             `json:"parameters,omitempty"`
		Consumes    []string                `json:"consumes,omitempty"`
		RequestBody *body                   `json:"requestBody,omitempty"`
		Responses   map[string]*body        `json:"responses"`
		Action      string                  `json:"x-kubernetes-action"`
		Kind        metav1.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
	}
	parameter struct {
		Name     string       `json:"name"`
		In       string       `json:"in"`
		Required bool         `json:"required,omitempty"`
		Type     string       `json:"type,omitempty"`
		Schema   *spec.Schema `json:"schema,omitempty"`
	}
	body struct {
		Description string           `json:"description,omitempty"`
		Content     map[string]*body `json:"content,omitempty"`
		Schema      *spec.Schema     `json:"schema,omitempty"`
	}
)

// route is what one path reads and writes.
type route struct {
	*resource.Resource
	kind  schema.GroupVersionKind
	model *spec.Schema
	verbs []string
}

func (m *models) paths(resources []*resource.Resource) map[string]*pathItem {
	paths := map[string]*pathItem{}
	for _, res := range resources {
		whole := route{res, res.GVK(), m.kind(res), res.Verbs}
		collection := root(res) + "/" + res.Plural
		if res.Namespaced {
			paths[collection] = &pathItem{Get: m.collection(whole).Get}
			collection = root(res) + "/namespaces/{namespace}/" + res.Plural
		}
		object := collection + "/{name}"
		paths[collection], paths[object] = m.collection(whole), m.object(whole)
		part := route{res, whole.kind, whole.model, []string{"get", "patch", "update"}}
		if res.Status != nil {
			paths[object+"/status"] = m.object(part)
		}
		if res.Scale != nil {
			kind := autoscalingv1.SchemeGroupVersion.WithKind("Scale")
			paths[object+"/scale"] = m.object(route{res, kind, m.topLevel(reflect.TypeFor[autoscalingv1.Scale](), kind), part.verbs})
		}
		for _, sub := range res.Subresources {
			part.verbs = sub.Verbs
			paths[object+"/"+sub.Name] = m.object(part)
		}
	}
	for path, item := range paths {
		for _, name := range []string{"name", "namespace"} {
			if strings.Contains(path, "{"+name+"}") {
				p := m.query(name)[0]
				p.In, p.Required = "path", true
				item.Parameters = append(item.Parameters, p)
			}
		}
	}
	return paths
}

const (
	selectQuery = "labelSelector fieldSelector limit:integer continue resourceVersion resourceVersionMatch timeoutSeconds:integer "
	watchQuery  = "watch:boolean allowWatchBookmarks:boolean sendInitialEvents:boolean"
	writeQuery  = "dryRun fieldManager fieldValidation "
	deleteQuery = "dryRun gracePeriodSeconds:integer propagationPolicy"
)

func (m *models) collection(r route) *pathItem {
	list := m.list(r.Resource, r.model)
	return &pathItem{
		Get:    m.operation(r, "list", "list", selectQuery+watchQuery, list),
		Post:   m.taking(m.operation(r, "create", "post", writeQuery, r.model), r.model, runtime.ContentTypeJSON, runtime.ContentTypeYAML),
		Delete: m.operation(r, "deletecollection", "deletecollection", selectQuery+deleteQuery, list),
	}
}

func (m *models) object(r route) *pathItem {
	patches := []string{string(types.JSONPatchType), string(types.MergePatchType), string(types.ApplyPatchType)}
	if r.Protobuf {
		patches = append(patches, string(types.StrategicMergePatchType))
	}
	deleted := r.model
	if !r.ReturnDeleted {
		deleted = m.of(reflect.TypeFor[metav1.Status]())
	}
	return &pathItem{
		Get:    m.operation(r, "get", "get", "", r.model),
		Put:    m.taking(m.operation(r, "update", "put", writeQuery, r.model), r.model, runtime.ContentTypeJSON, runtime.ContentTypeYAML),
		Patch:  m.taking(m.operation(r, "patch", "patch", writeQuery+"force:boolean", r.model), typed("object", ""), patches...),
		Delete: m.operation(r, "delete", "delete", deleteQuery, deleted),
	}
}

// operation returns nil for a verb that the route lacks.
func (m *models) operation(r route, verb, action, query string, reply *spec.Schema) *operation {
	if !slices.Contains(r.verbs, verb) {
		return nil
	}
	answer := &body{Description: "OK", Schema: reply}
	if !m.v2 {
		answer = &body{Description: "OK", Content: map[string]*body{runtime.ContentTypeJSON: {Schema: reply}}}
	}
	code := "200"
	if verb == "create" {
		code = "201"
	}
	return &operation{Action: action, Kind: metav1.GroupVersionKind(r.kind), Parameters: m.query(query), Responses: map[string]*body{code: answer}}
}

// taking gives an operation its request body.
func (m *models) taking(op *operation, model *spec.Schema, media ...string) *operation {
	switch {
	case op == nil:
	case m.v2:
		op.Consumes = media
		op.Parameters = append(op.Parameters, parameter{Name: "body", In: "body", Required: true, Schema: model})
	default:
		op.RequestBody = &body{Content: map[string]*body{}}
		for _, name := range media {
			op.RequestBody.Content[name] = &body{Schema: model}
		}
	}
	return op
}

// query turns words of the form name or name:type into parameters.
func (m *models) query(words string) (parameters []parameter) {
	for word := range strings.FieldsSeq(words) {
		name, kind, explicit := strings.Cut(word, ":")
		if !explicit {
			kind = "string"
		}
		p := parameter{Name: name, In: "query", Type: kind}
		if !m.v2 {
			p.Type, p.Schema = "", typed(kind, "")
		}
		parameters = append(parameters, p)
	}
	return parameters
}
