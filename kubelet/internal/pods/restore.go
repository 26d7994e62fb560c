package pods

import (
	"context"
	"errors"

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
	stale := sets.New(withFiles...)
	for _, node := range m.host.Nodes() {
		for _, pod := range m.pods.By(kube.PodsByNode, node.Name) {
			if pod.Status.StartTime == nil {
				continue
			}
			// The pod's reconcile meets the same panic, reports it and backs off.
			_ = panics.Catch(func() error {
				m.addWorker(ctx, pod, node)
				return nil
			})
			stale.Delete(pod.UID)
		}
	}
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
