package endpoints

import (
	"context"
	"errors"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// publisher writes the slices that are labelled as one manager's.
type publisher struct {
	slices   kube.CachedClient[*discoveryv1.EndpointSlice]
	manager  string
	capacity int
}

func newPublisher(r *runner.Runner, manager string, capacity int, queue *runner.Queue) publisher {
	p := publisher{slices: runner.CachedClient(r, kube.EndpointSlices), manager: manager, capacity: capacity}
	p.slices.OnEach(func(slice *discoveryv1.EndpointSlice) {
		if slice.Labels[discoveryv1.LabelManagedBy] == manager {
			queue.Add(kube.Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]})
		}
	})
	return p
}

// publish makes a Service's slices hold the wanted endpoints, with the labels and the owner in meta.
func (p publisher) publish(ctx context.Context, service kube.Key, meta metav1.ObjectMeta, wanted groups) error {
	ours := labels.Set{discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: p.manager}
	existing := slices.DeleteFunc(p.slices.Select(service.Namespace, labels.SelectorFromValidatedSet(ours)),
		func(slice *discoveryv1.EndpointSlice) bool { return slice.DeletionTimestamp != nil })
	meta.Namespace = service.Namespace
	meta.GenerateName = service.Name + "-"
	meta.Labels = labels.Merge(meta.Labels, ours)
	write, remove := pack(existing, meta, wanted, p.capacity)
	return errors.Join(
		runner.Parallel(write, func(slice *discoveryv1.EndpointSlice) (err error) {
			if slice.Name == "" {
				_, err = p.slices.Create(ctx, slice)
			} else {
				_, err = p.slices.Update(ctx, slice)
			}
			return err
		}),
		runner.Parallel(remove, func(slice *discoveryv1.EndpointSlice) error {
			return p.slices.Delete(ctx, slice, metav1.DeleteOptions{})
		}),
	)
}
