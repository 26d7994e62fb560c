package pods

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/panics"
	"github.com/miniplane/miniplane/kubelet/internal/storage"
)

// restore takes over the pods that an earlier run has started, before any new one can take their
// resources, and removes the files of those that have gone since.
func (m *Manager) restore(ctx context.Context) error {
	withFiles, err := m.folders.Pods()
	if err != nil {
		return err
	}
	nodes := m.host.Nodes()
	var restoring sync.WaitGroup
	for share := range slices.Chunk(nodes, len(nodes)/runtime.GOMAXPROCS(0)+1) {
		restoring.Go(func() {
			for _, node := range share {
				m.restoreNode(ctx, node)
			}
		})
	}
	restoring.Wait()
	stale := sets.New(withFiles...)
	if len(stale) > 0 {
		for _, pod := range m.pods.List() {
			stale.Delete(pod.UID) // it may be of another host that shares the folder
		}
	}
	for uid := range stale {
		err = errors.Join(err, m.folders.Remove(storage.OfPod(uid)))
	}
	return err
}

func (m *Manager) restoreNode(ctx context.Context, node *corev1.Node) {
	for _, pod := range m.pods.By(kube.PodsByNode, node.Name) {
		if pod.Status.StartTime != nil {
			// The pod's reconcile meets the same panic, reports it and backs off.
			_ = panics.Catch(func() error {
				m.addWorker(ctx, pod, node)
				return nil
			})
		}
	}
}
