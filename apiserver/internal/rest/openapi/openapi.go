// Package openapi describes the declared resources in OpenAPI versions 3 and 2. A document is built
// when it is first asked for, and again only after one of its resources has changed.
//
// The documents cover stored resources and their subresources. They have no enums, and their URLs
// carry no hash: clients revalidate by ETag.
package openapi

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	openapiv2 "github.com/google/gnostic-models/openapiv2"
	openapiv3 "github.com/google/gnostic-models/openapiv3"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

// Clients ask for these types with an @ before v1.0, but can't parse a reply that has one.
const (
	protobufV2 = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"
	protobufV3 = "application/com.github.proto-openapi.spec.v3.v1.0+protobuf"
)

type server struct {
	resources  func() []*resource.Resource
	aggregated Aggregated

	mu        sync.Mutex
	documents map[string]*document
}

// document is built at most once from the resources that it describes.
type document struct {
	of      []*resource.Resource
	foreign Foreign
	build   func() (content, error)
}

type content struct {
	data []byte
	tag  string
}

// New returns the handler of all paths under /openapi/.
func New(resources func() []*resource.Resource, aggregated Aggregated) http.Handler {
	return &server{resources: resources, aggregated: aggregated, documents: map[string]*document{}}
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, media, resources := strings.Trim(r.URL.Path, "/"), runtime.ContentTypeJSON, s.resources()
	var encode encoder
	var foreign Foreign
	switch name {
	case "openapi/v2":
		encode, foreign = version2, s.aggregated.OpenAPIV2(r.Context())
		if strings.Contains(r.Header.Get("Accept"), "proto-openapi.spec.v2") {
			encode, media = asProtobuf(version2, openapiv2.ParseDocument), protobufV2
		}
	case "openapi/v3":
		encode, foreign = index, s.aggregated.OpenAPIV3(r.Context())
	default:
		resources = slices.DeleteFunc(slices.Clone(resources), func(res *resource.Resource) bool { return name != "openapi/v3"+root(res) })
		encode = version3
		if strings.Contains(r.Header.Get("Accept"), "proto-openapi.spec.v3") {
			encode, media = asProtobuf(version3, openapiv3.ParseDocument), protobufV3
		}
		if len(resources) == 0 || resources[0].Custom != nil { // a built-in group is never forwarded
			foreign = s.aggregated.OpenAPIV3(r.Context())
			maps.DeleteFunc(foreign, func(v schema.GroupVersion, _ json.RawMessage) bool { return name != "openapi/v3/apis/"+v.String() })
		}
	}
	if len(resources)+len(foreign) == 0 {
		http.NotFound(w, r)
		return
	}
	built, err := s.document(name+" "+media, resources, foreign, encode).build()
	if err != nil {
		http.Error(w, "building "+name+": "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", media)
	w.Header().Set("ETag", built.tag)
	w.Header().Set("Cache-Control", "no-cache, private")
	w.Header().Set("Vary", "Accept")
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(built.data))
}

type encoder func([]*resource.Resource, Foreign) ([]byte, error)

func (s *server) document(key string, resources []*resource.Resource, foreign Foreign, encode encoder) *document {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.documents[key]; known == nil || !slices.Equal(known.of, resources) || !maps.EqualFunc(known.foreign, foreign, slices.Equal) {
		s.documents[key] = &document{of: resources, foreign: foreign, build: sync.OnceValues(func() (content, error) {
			data, err := encode(resources, foreign)
			return content{data, fmt.Sprintf(`"%X"`, sha256.Sum256(data))}, err
		})}
	}
	return s.documents[key]
}

// root returns the path of a resource's group version.
func root(res *resource.Resource) string {
	if res.Group == "" {
		return "/api/" + res.Version
	}
	return "/apis/" + res.Group + "/" + res.Version
}

func index(resources []*resource.Resource, foreign Foreign) ([]byte, error) {
	type link struct {
		URL string `json:"serverRelativeURL"`
	}
	links := map[string]link{}
	for _, res := range resources {
		links[root(res)[1:]] = link{"/openapi/v3" + root(res)}
	}
	for v := range foreign {
		links["apis/"+v.String()] = link{"/openapi/v3/apis/" + v.String()}
	}
	return json.Marshal(map[string]map[string]link{"paths": links})
}

type info struct {
	Title   string `json:"title"`
	Version string `json:"version"`
}

var about = info{Title: "Kubernetes", Version: "1.34"}

// version3 describes one group version, in the words of its server if it is forwarded.
func version3(resources []*resource.Resource, foreign Foreign) ([]byte, error) {
	for _, document := range foreign {
		return document, nil
	}
	m := newModels(false)
	paths := m.paths(resources)
	return json.Marshal(struct {
		OpenAPI    string                 `json:"openapi"`
		Info       info                   `json:"info"`
		Paths      map[string]*pathItem   `json:"paths"`
		Components map[string]definitions `json:"components"`
	}{"3.0.0", about, paths, map[string]definitions{"schemas": m.named}})
}

func version2(resources []*resource.Resource, foreign Foreign) ([]byte, error) {
	m := newModels(true)
	paths := m.paths(resources)
	own, err := json.Marshal(struct {
		Swagger     string               `json:"swagger"`
		Info        info                 `json:"info"`
		Paths       map[string]*pathItem `json:"paths"`
		Definitions definitions          `json:"definitions"`
	}{"2.0", about, paths, m.named})
	if err != nil {
		return nil, err
	}
	return withForeign(own, foreign)
}

func asProtobuf[T proto.Message](encode encoder, parse func([]byte) (T, error)) encoder {
	return func(resources []*resource.Resource, foreign Foreign) ([]byte, error) {
		data, err := encode(resources, foreign)
		if err != nil {
			return nil, err
		}
		parsed, err := parse(data)
		if err != nil {
			return nil, err
		}
		return proto.Marshal(parsed)
	}
}

// Types returns the schemas by which server-side apply merges the objects of some resources.
func Types(resources ...*resource.Resource) (managedfields.TypeConverter, error) {
	m := newModels(false)
	for _, res := range resources {
		m.kind(res)
	}
	return managedfields.NewTypeConverter(m.named, false)
}
