// Package scale reads and writes the scale subresource of any kind that has one.
package scale

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/controllers/internal/inventory"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// Client finds the subresource of a kind through the inventory.
type Client struct {
	API   *kube.Client
	Kinds *inventory.Inventory
}

// NewClient returns a Client that writes as the runner does.
func NewClient(r *runner.Runner, kinds *inventory.Inventory) Client {
	// The inventory shares the typed caches that exist, and these are the ones that Wanted reads.
	runner.CachedClient(r, kube.Deployments)
	runner.CachedClient(r, kube.ReplicaSets)
	runner.CachedClient(r, kube.StatefulSets)
	runner.CachedClient(r, kube.ReplicationControllers)
	return Client{API: r.Client, Kinds: kinds}
}

// Target names an object that can be scaled.
type Target struct {
	APIVersion, Kind string
	kube.Key
}

// Get reads a target's scale.
func (c Client) Get(ctx context.Context, target Target) (*autoscalingv1.Scale, error) {
	path, err := c.path(target)
	if err != nil {
		return nil, err
	}
	scale, err := kube.JSON[autoscalingv1.Scale](ctx, c.API, kube.Request{Path: path})
	return &scale, err
}

// Update writes a scale that Get has returned.
func (c Client) Update(ctx context.Context, target Target, scale *autoscalingv1.Scale) error {
	path, err := c.path(target)
	if err != nil {
		return err
	}
	body, err := json.Marshal(scale) // custom resources take no protobuf
	if err != nil {
		return err
	}
	return c.API.Do(ctx, kube.Request{Method: http.MethodPut, Path: path, Body: body, ContentType: runtime.ContentTypeJSON}, nil)
}

func (c Client) path(target Target) (string, error) {
	kind, ok := c.Kinds.Kind(target.APIVersion, target.Kind)
	if !ok {
		return "", fmt.Errorf("no matches for kind %q in group %q", target.Kind, schema.FromAPIVersionAndKind(target.APIVersion, target.Kind).Group)
	}
	if !kind.Namespaced {
		target.Namespace = ""
	}
	return kind.Path(target.Key, "scale"), nil
}
