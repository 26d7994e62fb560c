package main

import (
	"context"
	"errors"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// embedded starts clusters in this process, as a Go test would, and times the last: from the call
// to the first answer. Upstream's side is envtest, which has only etcd and the apiserver.
func embedded(ctx context.Context, b *bench) error {
	start := startCluster
	if b.side == upstream {
		start = startEnvtest
	}
	var took time.Duration
	for range 2 {
		began := time.Now()
		config, stop, err := start(ctx)
		if err != nil {
			return err
		}
		client, err := kube.NewClient(config)
		if err == nil {
			_, err = kube.For(client, kube.Namespaces).Get(ctx, kube.Key{Name: metav1.NamespaceDefault})
		}
		took = time.Since(began)
		if err := errors.Join(err, stop()); err != nil {
			return err
		}
	}
	b.record(furtherCluster, milliseconds(took))
	return nil
}

func startCluster(ctx context.Context) (*rest.Config, func() error, error) {
	c, err := cluster.Start(ctx, cluster.Options{})
	if err != nil {
		return nil, nil, err
	}
	return c.RESTConfig(), func() error { c.Stop(); return nil }, nil
}

func startEnvtest(context.Context) (*rest.Config, func() error, error) {
	env := environmentOn(os.Getenv("MINIPLANE_UPSTREAM_BIN"))
	config, err := env.Start()
	return config, env.Stop, err
}
