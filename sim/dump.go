package sim

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/plane"
	"github.com/miniplane/miniplane/sim/internal/collect"
	"github.com/miniplane/miniplane/sim/internal/dump"
)

// StartAs has a new cluster start as the dump at a path. It says how that was read, and returns what to call once
// the cluster runs.
func StartAs(ctx context.Context, config *plane.Config, path string, status, say func(string)) (started func(*plane.Control) error, _ error) {
	d, err := dump.Read(ctx, path, status)
	if err != nil {
		return nil, err
	} else if d.Manifests != nil {
		return nil, fmt.Errorf("%s has no node and no running pod, so it is no dump of a cluster: start one without --from-dump, and apply it", path)
	}
	sayAll := func(lines []string) {
		for _, line := range lines {
			say(line)
		}
	}
	sayAll(slices.Concat(d.Account, d.Doubts))
	d.Configure(config, status)
	d.Release()
	return func(control *plane.Control) error {
		admin, err := control.Server.InProcess(identity.Admin, identity.Masters)
		if err != nil {
			return err
		}
		client, err := kube.NewClient(admin)
		if err != nil {
			return err
		}
		pods, err := kube.For(client, kube.Pods).List(ctx, "", metav1.ListOptions{})
		if err == nil {
			sayAll(d.Changes(pods))
		}
		return err
	}, nil
}

// TakeDump reads a cluster into a folder, and says what it has written and what it could not read.
func TakeDump(ctx context.Context, config *rest.Config, folder string, status, say func(string)) error {
	return collect.Take(ctx, config, folder, status, say)
}
