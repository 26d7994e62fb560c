package cluster

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/miniplane/miniplane/internal/manifest"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Apply applies the objects in files, and in the .yaml, .yml and .json files of folders, in order
// and on the server's side. Those that name no namespace go to "default". It reads every file
// before it writes anything, and does not wait for the cluster to settle.
func (c *Cluster) Apply(ctx context.Context, paths ...string) error {
	objects, err := manifest.Load(paths...)
	if err != nil {
		return err
	}
	return c.apply(ctx, objects)
}

// ApplyYAML is Apply for the text of a manifest.
func (c *Cluster) ApplyYAML(ctx context.Context, text string) error {
	objects, err := manifest.Parse([]byte(text))
	if err != nil {
		return err
	}
	return c.apply(ctx, objects)
}

func (c *Cluster) apply(ctx context.Context, objects []*unstructured.Unstructured) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	return c.whileRunning(ctx, func(ctx context.Context) error {
		return manifest.Applier{Client: client, Settle: c.control.Idle.WaitForParts}.Apply(ctx, objects)
	})
}

// client returns an administrator's client that holds no connection open.
func (c *Cluster) client() (*kube.Client, error) {
	config, err := c.control.Server.InProcess(identity.Admin, identity.Masters)
	if err != nil {
		return nil, err
	}
	config.UserAgent = "apply"
	return kube.NewClient(config)
}
