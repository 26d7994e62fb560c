package endpoints

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/controllers/internal/syncmap"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const (
	maxAddresses       = 1000
	endpointsManagedBy = "endpoints.kubernetes.io/managed-by"
	endpointsManager   = "endpoint-controller"
)

type endpointsController struct {
	backends
	endpoints kube.CachedClient[*corev1.Endpoints]
	// deleted holds the keys of Services that were seen to go: even hand-written Endpoints go with those.
	deleted syncmap.Map[kube.Key, struct{}]
}

// RegisterEndpoints adds the controller of Endpoints.
func RegisterEndpoints(r *runner.Runner) {
	c := &endpointsController{backends: newBackends(r), endpoints: runner.CachedClient(r, kube.Endpoints)}
	c.services.OnChange(func(old, current *corev1.Service) {
		if current == nil {
			c.deleted.Store(kube.KeyOf(old), struct{}{})
		}
	})
	queue := r.Queue(workers, c.reconcile)
	c.follow(queue)
	runner.Follow(queue, c.endpoints)
}

func (c *endpointsController) reconcile(ctx context.Context, key kube.Key) (_ time.Duration, err error) {
	wentJustNow := c.deleted.Delete(key)
	service, ok := c.services.Get(key)
	existing, exists := c.endpoints.Get(key)
	switch {
	case !ok && exists && (wentJustNow || existing.Labels[endpointsManagedBy] == endpointsManager):
		err = c.endpoints.Delete(ctx, existing, metav1.DeleteOptions{})
		if err != nil {
			c.deleted.Store(key, struct{}{})
		}
		return 0, err
	case !ok || !selects(service):
		return 0, nil
	}

	wanted := &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	if exists {
		wanted.ObjectMeta = existing.ObjectMeta
	}
	wanted.Labels = labelsOf(service, labels.Set{endpointsManagedBy: endpointsManager})
	wanted.Annotations = labels.Merge(wanted.Annotations, nil)
	delete(wanted.Annotations, corev1.EndpointsOverCapacity)
	var truncated bool
	wanted.Subsets, truncated = subsetsOf(service, c.of(service))
	if truncated {
		wanted.Annotations[corev1.EndpointsOverCapacity] = "truncated"
	}
	if !exists {
		_, err = c.endpoints.Create(ctx, wanted)
	} else if !maps.Equal(wanted.Labels, existing.Labels) || !maps.Equal(wanted.Annotations, existing.Annotations) ||
		!equality.Semantic.DeepEqual(wanted.Subsets, existing.Subsets) {
		_, err = c.endpoints.Update(ctx, wanted)
	}
	return 0, err
}

// subsetsOf groups the pods by their ports. If they are too many, unready ones are left out first.
func subsetsOf(service *corev1.Service, pods []*corev1.Pod) (subsets []corev1.EndpointSubset, truncated bool) {
	byPorts := map[string]*corev1.EndpointSubset{}
	count := 0
	publishAll := service.Spec.PublishNotReadyAddresses
	for _, ready := range [...]bool{true, false} {
		for _, pod := range pods {
			if ready != (publishAll || podstate.Ready(pod)) || podstate.Terminating(pod) && !publishAll {
				continue
			}
			ports := portsOf(service, pod)
			if len(ports) == 0 && len(service.Spec.Ports) > 0 {
				continue
			}
			count++
			if count > maxAddresses {
				break
			}
			key := portsKey(ports)
			if byPorts[key] == nil {
				byPorts[key] = &corev1.EndpointSubset{Ports: ports}
			}
			if subset := byPorts[key]; ready {
				subset.Addresses = append(subset.Addresses, addressOf(service, pod))
			} else {
				subset.NotReadyAddresses = append(subset.NotReadyAddresses, addressOf(service, pod))
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byPorts)) {
		subsets = append(subsets, *byPorts[key])
	}
	return subsets, count > maxAddresses
}
