// Package servicecidr marks ServiceCIDRs as ready, and keeps a deleted one while a Service's address depends on it.
package servicecidr

import (
	"context"
	"net/netip"
	"slices"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/servicerange"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// grace gives every apiserver the time to stop giving out a deleted range's addresses.
const grace = 10 * time.Second

type controller struct {
	r         *runner.Runner
	cidrs     kube.CachedClient[*networkingv1.ServiceCIDR]
	addresses kube.CachedClient[*networkingv1.IPAddress]
}

// Register adds the controller.
func Register(r *runner.Runner) {
	c := &controller{r: r, cidrs: runner.CachedClient(r, kube.ServiceCIDRs), addresses: runner.CachedClient(r, kube.IPAddresses)}
	queue := r.Queue(1, c.reconcile)
	runner.Follow(queue, c.cidrs)
	wakeDeleted := func(_, _ metav1.Object) {
		for _, cidr := range c.cidrs.List() {
			if cidr.DeletionTimestamp != nil {
				queue.AddObject(cidr)
			}
		}
	}
	c.cidrs.Observe(wakeDeleted)
	c.addresses.Observe(wakeDeleted)
}

func (c *controller) reconcile(ctx context.Context, key kube.Key) (_ time.Duration, err error) {
	cidr, ok := c.cidrs.Get(key)
	if !ok {
		return 0, nil
	}
	cidr = cidr.DeepCopy()
	switch held := slices.Contains(cidr.Finalizers, servicerange.Finalizer); {
	case cidr.DeletionTimestamp == nil && !held:
		cidr.Finalizers = append(cidr.Finalizers, servicerange.Finalizer)
		_, err = c.cidrs.Update(ctx, cidr)
	case cidr.DeletionTimestamp == nil:
		err = c.setCondition(ctx, cidr, servicerange.Ready())
	case c.needed(cidr):
		err = c.setCondition(ctx, cidr, metav1.Condition{
			Type: networkingv1.ServiceCIDRConditionReady, Status: metav1.ConditionFalse, Reason: networkingv1.ServiceCIDRReasonTerminating,
			Message: "There are still IPAddresses referencing the ServiceCIDR, please remove them or create a new ServiceCIDR",
		})
	case held:
		if left := cidr.DeletionTimestamp.Add(grace).Sub(c.r.Clock.Now()); left > 0 {
			return left, nil
		}
		cidr.Finalizers = slices.DeleteFunc(cidr.Finalizers, func(name string) bool { return name == servicerange.Finalizer })
		_, err = c.cidrs.Update(ctx, cidr)
	}
	return 0, kube.IgnoreNotFound(err)
}

func (c *controller) setCondition(ctx context.Context, cidr *networkingv1.ServiceCIDR, condition metav1.Condition) (err error) {
	condition.LastTransitionTime = metav1.NewTime(c.r.Clock.Now())
	if meta.SetStatusCondition(&cidr.Status.Conditions, condition) {
		_, err = c.cidrs.UpdateStatus(ctx, cidr)
	}
	return err
}

// needed reports whether a Service has an address of this range that is in no range which stays.
func (c *controller) needed(cidr *networkingv1.ServiceCIDR) bool {
	var staying []string
	for _, other := range c.cidrs.List() {
		if other.DeletionTimestamp == nil {
			staying = append(staying, other.Spec.CIDRs...)
		}
	}
	return slices.ContainsFunc(c.addresses.List(), func(o *networkingv1.IPAddress) bool {
		address, err := netip.ParseAddr(o.Name)
		return err == nil && o.Labels[networkingv1.LabelManagedBy] == servicerange.Allocator &&
			servicerange.Contains(cidr.Spec.CIDRs, address) && !servicerange.Contains(staying, address)
	})
}
