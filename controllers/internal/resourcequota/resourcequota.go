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
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

type controller struct {
	client   *kube.Client
	kinds    *inventory.Inventory
	quotas   kube.CachedClient[*corev1.ResourceQuota]
	pods     kube.CachedClient[*corev1.Pod]
	services kube.CachedClient[*corev1.Service]
	claims   kube.CachedClient[*corev1.PersistentVolumeClaim]
}

// Register adds the controller.
func Register(r *runner.Runner, kinds *inventory.Inventory) {
	c := &controller{
		client: r.Client, kinds: kinds, quotas: runner.CachedClient(r, kube.ResourceQuotas),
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
		if old == nil || pod == nil || old.Generation != pod.Generation || podstate.Terminal(old) != podstate.Terminal(pod) {
			touch(cmp.Or(pod, old))
		}
	})
	c.services.OnEach(func(o *corev1.Service) { touch(o) })
	c.claims.OnEach(func(o *corev1.PersistentVolumeClaim) { touch(o) })
	// Of all other kinds only the number counts.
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
	add(used, q, kube.Pods, c.pods.InNamespace(q.Namespace))
	add(used, q, kube.Services, c.services.InNamespace(q.Namespace))
	add(used, q, kube.PersistentVolumeClaims, c.claims.InNamespace(q.Namespace))
	for _, kind := range c.kinds.Kinds() { // a group that does not answer counts as empty
		if !isCounted(q, kind) {
			continue
		}
		objects, err := kube.For(c.client, kind.Kind).List(ctx, q.Namespace, metav1.ListOptions{})
		if err != nil {
			return 0, err
		}
		add(used, q, kind.Kind, objects)
	}

	status := corev1.ResourceQuotaStatus{Hard: q.Spec.Hard, Used: corev1.ResourceList{}}
	for name := range q.Spec.Hard {
		status.Used[name] = used[name]
	}
	if equality.Semantic.DeepEqual(status, q.Status) {
		return 0, nil
	}
	q = q.DeepCopy()
	q.Status = status
	_, err := c.quotas.UpdateStatus(ctx, q)
	return 0, kube.IgnoreNotFound(err)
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
		if strings.TrimPrefix(string(limited), quota.CountPrefix) == name.String() {
			return true
		}
	}
	return false
}
