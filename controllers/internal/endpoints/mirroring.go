package endpoints

import (
	"context"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// leaderRecord marks Endpoints that serve as a lock, and change too often to be worth copying.
const leaderRecord = "control-plane.alpha.kubernetes.io/leader"

// RegisterMirroring adds the controller that copies the Endpoints of a Service without a selector to slices.
func RegisterMirroring(r *runner.Runner) {
	services := runner.CachedClient(r, kube.Services)
	sources := runner.CachedClient(r, kube.Endpoints)
	var p publisher
	queue := r.Queue(workers, func(ctx context.Context, key kube.Key) (time.Duration, error) {
		service, _ := services.Get(key)
		source, _ := sources.Get(key)
		if service == nil || source == nil || len(service.Spec.Selector) > 0 || source.DeletionTimestamp != nil ||
			source.Labels[discoveryv1.LabelSkipMirror] == "true" || metav1.HasAnnotation(source.ObjectMeta, leaderRecord) {
			return 0, p.publish(ctx, key, metav1.ObjectMeta{}, nil)
		}
		wanted := groups{}
		for _, subset := range source.Subsets {
			for _, address := range subset.Addresses {
				wanted.add(subset.Ports, endpointAt(address, true))
			}
			for _, address := range subset.NotReadyAddresses {
				wanted.add(subset.Ports, endpointAt(address, false))
			}
		}
		return 0, p.publish(ctx, key, metav1.ObjectMeta{
			Labels: labels.Set(source.Labels), OwnerReferences: []metav1.OwnerReference{kube.Endpoints.ControllerRef(source)},
		}, wanted)
	})
	p = newPublisher(r, "endpointslicemirroring-controller.k8s.io", maxAddresses, queue)
	runner.Follow(queue, services)
	runner.Follow(queue, sources)
}
