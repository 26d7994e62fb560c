package aggregate

import (
	"context"
	"encoding/json"
	"errors"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kube-openapi/pkg/openapiconv"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// OpenAPIV2 returns the whole document of the server of each forwarded group version that has one.
func (g *Aggregator) OpenAPIV2(ctx context.Context) map[schema.GroupVersion]json.RawMessage {
	return g.documents(func(s *apiService) (*json.RawMessage, error) { return ask[json.RawMessage](ctx, g, s, "/openapi/v2") })
}

// OpenAPIV3 returns the document of each forwarded group version that has one, in either version.
func (g *Aggregator) OpenAPIV3(ctx context.Context) map[schema.GroupVersion]json.RawMessage {
	return g.documents(func(s *apiService) (*json.RawMessage, error) {
		document, err := ask[json.RawMessage](ctx, g, s, "/openapi/v3"+targetOf(s).Path)
		if err == nil || errors.Is(err, context.DeadlineExceeded) {
			return document, err
		}
		older, err := ask[spec.Swagger](ctx, g, s, "/openapi/v2")
		if err != nil {
			return nil, err
		}
		converted, err := json.Marshal(openapiconv.ConvertV2ToV3(older))
		return new(json.RawMessage(converted)), err
	})
}

// documents leaves out the servers that fail: the rest of the API must still be described.
func (g *Aggregator) documents(fetch func(*apiService) (*json.RawMessage, error)) map[schema.GroupVersion]json.RawMessage {
	documents := map[schema.GroupVersion]json.RawMessage{}
	for _, s := range g.all() {
		if g.obstacle(s) != nil {
			continue
		}
		if document, err := fetch(s); err == nil {
			documents[versionOf(s)] = *document
		}
	}
	return documents
}
