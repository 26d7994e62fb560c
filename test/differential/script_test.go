package differential

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

// document is a JSON object of any kind.
type document = map[string]any

// kind is an entry of kinds.yaml.
type kind struct {
	Plural  string   `json:"plural"`
	Cluster bool     `json:"cluster"`
	Name    string   `json:"name"`
	Object  document `json:"object"`
}

// step is one parsed request.
type step struct {
	verb, name, subresource, query, path, text string
	kind                                       kind
}

func parseStep(text string, kinds map[string]kind, namespace string) (step, error) {
	var s step
	text = strings.ReplaceAll(text, "$ns", namespace)
	if rest, short := strings.CutPrefix(text, "+"); short {
		text = "create " + rest
	}
	s.verb, text, _ = strings.Cut(text, " ")
	target, text, _ := strings.Cut(text, " ")
	s.text = text
	if text != "" && text[0] != '{' && text[0] != '[' {
		s.path, s.text, _ = strings.Cut(text, " ")
	}
	target, s.query, _ = strings.Cut(target, "?")
	target, s.subresource, _ = strings.Cut(target, "/")
	target, s.name, _ = strings.Cut(target, ":")
	known, ok := kinds[target]
	if !ok {
		return s, fmt.Errorf("kinds.yaml has no %q", target)
	}
	encoded, _ := json.Marshal(known)
	if err := json.Unmarshal([]byte(strings.ReplaceAll(string(encoded), "$ns", namespace)), &s.kind); err != nil {
		return s, err
	}
	if s.kind.Cluster {
		s.kind.Name = cmp.Or(s.kind.Name, namespace+"-a")
	}
	s.name = cmp.Or(s.name, s.kind.Name, "a")
	return s, nil
}

func (k kind) collection(namespace string) string {
	path := "/apis/" + k.Object["apiVersion"].(string)
	if path == "/apis/v1" {
		path = "/api/v1"
	}
	if !k.Cluster {
		path += "/namespaces/" + namespace
	}
	return path + "/" + k.Plural
}

// request is a step, ready to send.
type request struct {
	method, path, media, accept string
	body                        []byte
}

// request builds the step's request. get fetches what a put starts from.
func (s step) request(namespace string, get func(path string) document) (r request, err error) {
	collection := s.kind.collection(namespace)
	r = request{path: strings.TrimSuffix(collection+"/"+s.name+"/"+s.subresource, "/"), media: runtime.ContentTypeJSON}
	base := merged(s.kind.Object, document{"metadata": document{"name": s.name}})
	if s.text != "" && s.verb == strings.ToLower(s.verb) {
		if r.body, err = yaml.YAMLToJSON([]byte(s.text)); err != nil {
			return r, err
		}
	}
	switch s.verb {
	case "create":
		r.method, r.path = http.MethodPost, collection
	case "replace":
		r.method = http.MethodPut
	case "put":
		r.method, base = http.MethodPut, get(r.path)
	case "only":
		base = document{"apiVersion": base["apiVersion"], "kind": base["kind"], "metadata": document{"name": s.name}}
		fallthrough
	case "apply":
		r.method, r.media = http.MethodPatch, string(types.ApplyPatchType)
	default:
		base = nil
		s.plain(&r, collection)
	}
	if base != nil {
		r.body, err = overlay(base, s.path, r.body)
	}
	r.path += "?" + s.query
	return r, err
}

// plain completes a request whose body, if any, is sent as written.
func (s step) plain(r *request, collection string) {
	patches := map[string]types.PatchType{"merge": types.MergePatchType, "strategic": types.StrategicMergePatchType, "json": types.JSONPatchType}
	r.method = http.MethodGet
	switch s.verb {
	case "merge", "strategic", "json":
		r.method, r.media = http.MethodPatch, string(patches[s.verb])
	case "post":
		r.method = http.MethodPost
	case "delete":
		r.method = http.MethodDelete
	case "clear":
		r.method, r.path = http.MethodDelete, collection
	case "list":
		r.path = collection
	case "get":
	case "table":
		r.accept = "application/json;as=Table;v=v1;g=meta.k8s.io"
	case "meta":
		r.accept = "application/json;as=PartialObjectMetadata;v=v1;g=meta.k8s.io"
	default:
		r.method, r.media, r.body = s.verb, s.path, []byte(s.text)
		if s.verb == http.MethodPost {
			r.path = collection
		}
	}
}

func merged(base, patch document) (result document) {
	first, _ := json.Marshal(base)
	second, _ := json.Marshal(patch)
	both, _ := jsonpatch.MergePatch(first, second)
	_ = json.Unmarshal(both, &result) // all three were JSON a moment ago
	return result
}

// overlay merges a patch into the part of an object at a path such as spec.containers.0.
func overlay(base document, path string, patch []byte) ([]byte, error) {
	var changes document
	if err := json.Unmarshal(patch, &changes); err != nil || patch == nil {
		return json.Marshal(base)
	}
	var part any = base
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
		if index, err := strconv.Atoi(name); err == nil {
			part = part.([]any)[index]
			continue
		}
		part = part.(document)[name]
		if part == nil {
			return nil, fmt.Errorf("the object has no %s", path)
		}
	}
	result := merged(part.(document), changes)
	clear(part.(document))
	maps.Copy(part.(document), result)
	return json.Marshal(base)
}
