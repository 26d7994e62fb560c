package apiserver

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/store/snapshot"
)

// serveSnapshot answers controlapi.PathSnapshot. It reaches every kubelet before it sends anything,
// so that it can say which one is missing.
func (s *Server) serveSnapshot(c *rest.Call) error {
	ctx := c.Context()
	if err := s.timeline.Save(ctx); err != nil {
		return err
	}
	hosts := map[string]*corev1.Node{}
	for _, node := range registry.List[*corev1.Node](s.objects, kinds.Nodes, "") {
		// A node that is failing on purpose may still name an earlier address of its kubelet.
		if host := node.Labels[miniplanev1.LabelHost]; host != "" && (hosts[host] == nil || behaviour.Fault(node) == "") {
			hosts[host] = node
		}
	}
	volumes := map[string]io.Reader{}
	for host, node := range hosts {
		archive, err := s.kubelets.Volumes(ctx, node)
		if err != nil {
			return apierrors.NewConflict(kinds.Nodes.GroupResource(), node.Name,
				fmt.Errorf("a snapshot needs the volumes of kubelet %s, which can't be reached; start it, or take it out of the cluster: %w", host, err))
		}
		defer archive.Close()
		volumes[host] = archive
	}
	c.W.Header().Set("Content-Type", "application/gzip")
	if err := s.writeSnapshot(ctx, c.W, volumes); err != nil {
		s.setup.Log.Warn("a snapshot was cut off", "error", err)
		panic(http.ErrAbortHandler)
	}
	return nil
}

func (s *Server) writeSnapshot(ctx context.Context, to io.Writer, volumes map[string]io.Reader) error {
	w, err := snapshot.NewWriter(to)
	if err != nil {
		return err
	}
	if err := s.setup.Store.Dump(ctx, w.AddObjects); err != nil {
		return err
	}
	for _, host := range slices.Sorted(maps.Keys(volumes)) {
		if err := w.AddVolumes(host, volumes[host]); err != nil {
			return fmt.Errorf("reading the volumes of kubelet %s: %w", host, err)
		}
	}
	return w.Close()
}
