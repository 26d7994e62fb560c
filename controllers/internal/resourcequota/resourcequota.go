// Package resourcequota reports in each ResourceQuota's status what its namespace uses. The
// apiserver enforces quotas without it.
package resourcequota

import (
	"cmp"
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/controllers/internal/inventory"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/model/quota"
	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

type controller struct {
	client   *kube.Client
	clock    *clock.Clock
	kinds    *inventory.Inventory
	quotas   kube.CachedClient[*corev1.ResourceQuota]
	pods     kube.CachedClient[*corev1.Pod]
	services kube.CachedClient[*corev1.Service]
	claims   kube.CachedClient[*corev1.PersistentVolumeClaim]
}

// Register adds the controller.
func Register(r *runner.Runner, kinds *inventory.Inventory) {
	c := &controller{
		client: r.Client, clock: r.Clock, kinds: kinds, quotas: runner.CachedClient(r, kube.ResourceQuotas),
		pods: runner.CachedClient(r, kube.Pods), services: runner.CachedClient(r, kube.Services), claims: runner.CachedClient(r, kube.PersistentVolumeClaims),
	}
	queue := r.Queue(4, c.reconcile)
	runner.Follow(queue, c.quotas)
	quotasOver := func(o metav1.Object) []*corev1.ResourceQuota {
		if c.quotas.Len() == 0 {
			return nil
		}
		return c.quotas.InNamespace(o.GetNamespace())
	}
	touch := func(o metav1.Object) {
		for _, q := range quotasOver(o) {
			queue.AddObject(q)
		}
	}
	// A pass counts the whole namespace, so it follows only what can change the count.
	c.pods.OnChange(func(old, pod *corev1.Pod) {
		if old == nil || pod == nil || old.Generation != pod.Generation || podstate.Terminal(old) != podstate.Terminal(pod) ||
			!quota.LapsesAt(old).Equal(quota.LapsesAt(pod)) {
			touch(cmp.Or(pod, old))
		}
	})
	c.services.OnEach(func(o *corev1.Service) { touch(o) })
	c.claims.OnEach(func(o *corev1.PersistentVolumeClaim) { touch(o) })
	// Of all other kinds only the number counts, or a spec that never changes.
	kinds.OnChange(func(kind *inventory.Kind, old, current metav1.Object) {
		if old != nil && current != nil {
			return
		}
		for _, q := range quotasOver(cmp.Or(current, old)) {
			if isCounted(q, kind) {
				queue.AddObject(q)
			}
		}
	})
	kinds.OnRefresh(func() {
		for _, q := range c.quotas.List() {
			queue.AddObject(q)
		}
	})
}

func (c *controller) reconcile(ctx context.Context, key kube.Key) (time.Duration, error) {
	q, ok := c.quotas.Get(key)
	if !ok || !c.kinds.Discovered() {
		return 0, nil
	}
	used := corev1.ResourceList{}
	pods, now := c.pods.InNamespace(q.Namespace), c.clock.Now()
	add(used, q, kube.Pods, pods)
	var again time.Duration
	for _, pod := range pods {
		if at := quota.LapsesAt(pod); at.After(now) {
			again = clock.Sooner(again, at.Sub(now))
		} else if !at.IsZero() {
			quota.Subtract(used, quota.Lapsed(q, pod, now))
		}
	}
	add(used, q, kube.Services, c.services.InNamespace(q.Namespace))
	add(used, q, kube.PersistentVolumeClaims, c.claims.InNamespace(q.Namespace))
	for _, kind := range c.kinds.Kinds() { // a group that does not answer counts as empty
		if !isCounted(q, kind) {
			continue
		}
		var err error
		if kind.GroupResource() == kube.ResourceClaims.GroupResource() {
			err = addListed(ctx, c.client, used, q, kube.ResourceClaims) // their devices count too
		} else {
			err = addListed(ctx, c.client, used, q, kind.Kind)
		}
		if err != nil {
			return 0, err
		}
	}

	status := corev1.ResourceQuotaStatus{Hard: q.Spec.Hard, Used: corev1.ResourceList{}}
	for name := range q.Spec.Hard {
		status.Used[name] = used[name]
	}
	if equality.Semantic.DeepEqual(status, q.Status) {
		return again, nil
	}
	q = q.DeepCopy()
	q.Status = status
	_, err := c.quotas.UpdateStatus(ctx, q)
	return again, kube.IgnoreNotFound(err)
}

func addListed[T kube.Object](ctx context.Context, client *kube.Client, used corev1.ResourceList, q *corev1.ResourceQuota, kind kube.Kind[T]) error {
	objects, err := kube.For(client, kind).List(ctx, q.Namespace, metav1.ListOptions{})
	add(used, q, kind, objects)
	return err
}

func add[T kube.Object](used corev1.ResourceList, q *corev1.ResourceQuota, kind kube.Kind[T], objects []T) {
	for _, o := range objects {
		quota.Add(used, quota.Usage(q, kind.GroupResource(), o))
	}
}

// isCounted reports whether a quota limits the number of a kind that has no cache here.
func isCounted(q *corev1.ResourceQuota, kind *inventory.Kind) bool {
	name := kind.GroupResource()
	if !kind.Namespaced || name == kube.Pods.GroupResource() || name == kube.Services.GroupResource() || name == kube.PersistentVolumeClaims.GroupResource() {
		return false
	}
	for limited := range q.Spec.Hard {
		if strings.TrimPrefix(string(limited), quota.CountPrefix) == name.String() ||
			name == kube.ResourceClaims.GroupResource() && strings.HasSuffix(string(limited), quota.DevicesSuffix) {
			return true
		}
	}
	return false
}
