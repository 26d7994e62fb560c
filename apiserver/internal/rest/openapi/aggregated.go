package openapi

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	openapiv2 "github.com/google/gnostic-models/openapiv2"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Foreign holds what other servers say of the group versions that are forwarded to them.
type Foreign = map[schema.GroupVersion]json.RawMessage

// Aggregated asks those servers.
type Aggregated interface {
	OpenAPIV2(context.Context) Foreign
	OpenAPIV3(context.Context) Foreign
}

// mergeable is a document of version 2, as far as merging reads it.
type mergeable struct {
	Swagger     string                     `json:"swagger"`
	Info        info                       `json:"info"`
	Paths       map[string]json.RawMessage `json:"paths"`
	Definitions map[string]json.RawMessage `json:"definitions"`
	Parameters  map[string]json.RawMessage `json:"parameters,omitempty"`
}

// withForeign adds to our document of version 2 the paths of the foreign group versions, and the definitions
// that it lacks. A document that clients could not parse is left out, or it would spoil the whole.
func withForeign(own []byte, foreign Foreign) ([]byte, error) {
	if len(foreign) == 0 {
		return own, nil
	}
	merged := mergeable{Parameters: map[string]json.RawMessage{}}
	if err := json.Unmarshal(own, &merged); err != nil {
		return nil, err
	}
	for _, v := range slices.SortedFunc(maps.Keys(foreign), func(a, b schema.GroupVersion) int { return strings.Compare(a.String(), b.String()) }) {
		var other mergeable
		if _, err := openapiv2.ParseDocument(foreign[v]); err != nil || json.Unmarshal(foreign[v], &other) != nil {
			continue
		}
		maps.DeleteFunc(other.Paths, func(path string, _ json.RawMessage) bool {
			return !strings.HasPrefix(path+"/", "/apis/"+v.String()+"/")
		})
		maps.Copy(merged.Paths, other.Paths)
		addMissing(merged.Definitions, other.Definitions)
		addMissing(merged.Parameters, other.Parameters)
	}
	return json.Marshal(merged)
}

func addMissing(to, from map[string]json.RawMessage) {
	for name, value := range from {
		if to[name] == nil {
			to[name] = value
		}
	}
}
