package plane

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/kubeconfig"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Leave takes the node in a folder out of its cluster, whether it is running or not, and returns
// its name. The folder keeps its volumes, and is free for another join.
func Leave(ctx context.Context, dir string, warn func(string)) (string, error) {
	f := openFolder(dir)
	n, err := f.node()
	if err != nil {
		return "", err
	} else if n.Name == "" {
		return "", fmt.Errorf("there is no node in %s: give its --data-dir", dir)
	}
	if err := f.leave(ctx, n, warn); err != nil {
		return "", fmt.Errorf("%s cannot leave: %w", n.Name, err)
	}
	// A node that is running notices, and stops.
	for deadline := time.Now().Add(30 * time.Second); ; {
		if f, err = lockFolder(dir, lockFile); err == nil {
			defer f.Close()
			return n.Name, f.clear()
		} else if !errors.Is(err, errInUse) || time.Now().After(deadline) {
			return "", fmt.Errorf("%s has left, but its folder can't be cleared: %w", n.Name, err)
		}
		select {
		case <-ctx.Done():
			return "", context.Cause(ctx)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (f *Folder) leave(ctx context.Context, n node, warn func(string)) error {
	file := kubeconfig.File
	if n.Role == controlapi.Compute {
		file = PartKubeconfig(Kubelet)
	}
	config, servers, err := kubeconfig.Load(f.Path(file))
	if err != nil {
		return err
	}
	if err = remove(ctx, config, servers, n.Name, warn); n.Role == controlapi.Compute && isRemoval(err) {
		return nil
	}
	return err
}

func remove(ctx context.Context, config *rest.Config, servers []string, name string, warn func(string)) error {
	config.Wrap(kubeconfig.NewFailover(config.Host, servers).Wrap)
	client, err := kube.NewClient(config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return kube.IgnoreNotFound(client.Do(ctx, kube.Request{Method: http.MethodDelete, Path: controlapi.PathMembers + "/" + name, Warn: warn}, nil))
}
