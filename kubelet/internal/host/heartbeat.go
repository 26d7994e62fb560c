package host

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"

	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/elide"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/wire"
)

// A node renews its Lease on each tick, and reports an unchanged status on the first tick at which that is
// reportEvery old. A skip owes both: which is the last that would have been written follows from the time.
const (
	renewEvery   = machine.RenewEvery
	leaseSeconds = 40
	reportEvery  = 5 * time.Minute
)

// A heart keeps a node's heartbeats and their payments in turn.
type heart struct {
	sync.Mutex
	// paid is the time up to which its reports are known to be stored.
	paid time.Time
	// lease is the one that it last asked to have stored.
	lease atomic.Pointer[coordinationv1.Lease]
}

func (h *Host) heartOf(node string) *heart {
	known, ok := h.hearts.Load(node)
	if !ok {
		known, _ = h.hearts.LoadOrStore(node, &heart{})
	}
	return known.(*heart)
}

func leaseOf(node string) kube.Key { return kube.Key{Namespace: corev1.NamespaceNodeLease, Name: node} }

func (h *Host) openAccounts() {
	h.renewals = h.account(kube.Leases.GroupResource(), "", h.payRenewals, h.nextRenewal)
	h.reports = h.account(kube.Nodes.GroupResource(), "status", h.payReports, func(name string) time.Time {
		if node, ok := h.nodes.Named(name); ok {
			return nextReport(node)
		}
		return behaviour.Forever
	})
	// Someone else's change is put right on the next tick.
	h.leases.OnChange(func(old, lease *coordinationv1.Lease) {
		if old != nil && h.renewals.Owes(kube.KeyOf(old)) && (lease == nil || !h.isAsWritten(lease)) {
			h.renewals.Clear(kube.KeyOf(old))
			h.queue.AddAfter(kube.Key{Name: old.Name}, h.r.UntilTick(renewEvery, 0))
		}
	})
}

// account opens one for a kind of heartbeat. pay writes a node's last up to a time, and next tells when the one
// after the stored one is due.
func (h *Host) account(resource schema.GroupResource, subresource string, pay func(context.Context, string, time.Time) error, next func(string) time.Time) *elide.Account {
	payUpTo := func(ctx context.Context, node string, upTo time.Time) error {
		heart := h.heartOf(node)
		heart.Lock()
		defer heart.Unlock()
		return pay(ctx, node, upTo)
	}
	return h.r.Account(elide.Debtor{
		Resource: resource, Subresource: subresource,
		Pay: func(ctx context.Context, key kube.Key) error { return payUpTo(ctx, key.Name, h.r.Clock.Now()) },
		PayFirst: func(ctx context.Context, key kube.Key) (paid bool, err error) {
			due := next(key.Name)
			if !due.After(h.r.Clock.Now()) {
				err = payUpTo(ctx, key.Name, due)
			}
			return next(key.Name).After(due), err
		},
		Resume: func(key kube.Key) { h.queue.Add(kube.Key{Name: key.Name}) },
	})
}

// isAsWritten reports whether a node's Lease has the spec and the owners that the host last gave it.
func (h *Host) isAsWritten(lease *coordinationv1.Lease) bool {
	own := h.heartOf(lease.Name).lease.Load()
	return own != nil && wire.Equal(&own.Spec, &lease.Spec) && slices.Equal(own.OwnerReferences, lease.OwnerReferences)
}

// beat makes or owes a living node's heartbeats, and returns the time until the next that it must make.
func (h *Host) beat(ctx context.Context, node *corev1.Node, ip string) (again time.Duration, _ error) {
	heart := h.heartOf(node.Name)
	heart.Lock()
	defer heart.Unlock()
	again, errStatus := h.report(ctx, node, ip)
	owed, errLease := h.renew(ctx, node)
	if err := errors.Join(errStatus, errLease); err != nil || !owed || h.underMemoryPressure(node.Name) {
		return h.r.UntilTick(renewEvery, 0), err
	}
	return again, nil
}

// stopBeating writes what a node has owed until now.
func (h *Host) stopBeating(ctx context.Context, node string) error {
	defer h.renewals.Clear(leaseOf(node))
	defer h.reports.Clear(kube.Key{Name: node})
	return errors.Join(h.reports.Pay(ctx, kube.Key{Name: node}), h.renewals.Pay(ctx, leaseOf(node)))
}

// report writes a node's status if it is wrong or old, and returns when it next will be, unless that is owed.
func (h *Host) report(ctx context.Context, node *corev1.Node, ip string) (again time.Duration, err error) {
	key, now := kube.KeyOf(node), h.r.Clock.Now()
	reported := h.withOwedReport(node, now)
	if !h.statusUpToDate(reported, ip, now) {
		updated := *node
		updated.Status = h.status(node, ip, now)
		owed := reported != node
		if reported, err = h.nodes.UpdateStatus(ctx, &updated); err != nil {
			return 0, err
		} else if owed {
			h.reports.NoteGap(reported)
		}
		h.recordConditionEvents(&updated, node.Status.Conditions)
	}
	if !h.reports.Owes(key) {
		h.heartOf(node.Name).paid = now
	}
	if h.reports.Owe(key) {
		return 0, nil
	}
	defer h.reports.Clear(key)
	return clock.Sooner(nextReport(reported).Sub(now), reportEvery), h.payReports(ctx, node.Name, now)
}

func nextReport(node *corev1.Node) time.Time {
	var oldest time.Time
	for _, cond := range nodeConditions {
		if at := cond.indexIn(node.Status.Conditions); at >= 0 {
			if last := node.Status.Conditions[at].LastHeartbeatTime.Time; oldest.IsZero() || last.Before(oldest) {
				oldest = last
			}
		}
	}
	return oldest.Add(reportEvery + renewEvery - 1).Truncate(renewEvery)
}

// withOwedReport returns a node as the last report that is owed leaves it.
func (h *Host) withOwedReport(node *corev1.Node, now time.Time) *corev1.Node {
	first := nextReport(node)
	if first.After(now) || !first.After(h.heartOf(node.Name).paid) || !h.reports.Owes(kube.KeyOf(node)) {
		return node
	}
	reported := *node
	reported.Status.Conditions = slices.Clone(node.Status.Conditions)
	for _, cond := range nodeConditions {
		if at := cond.indexIn(node.Status.Conditions); at >= 0 {
			reported.Status.Conditions[at].LastHeartbeatTime = metav1.NewTime(first.Add(now.Sub(first).Truncate(reportEvery)))
		}
	}
	return &reported
}

func (h *Host) payReports(ctx context.Context, name string, now time.Time) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if node, ok := h.nodes.Named(name); ok {
			if reported := h.withOwedReport(node, now); reported != node {
				reported, err = h.nodes.UpdateStatus(ctx, reported)
				if err == nil && now.Sub(nextReport(node)) >= reportEvery {
					h.reports.NoteGap(reported)
				}
			}
		}
		if heart := h.heartOf(name); err == nil && now.After(heart.paid) {
			heart.paid = now
		}
		return kube.IgnoreNotFound(err)
	})
}

// renew writes a node's Lease once in each period, and reports whether the further ones are owed.
func (h *Host) renew(ctx context.Context, node *corev1.Node) (owed bool, err error) {
	key, now := leaseOf(node.Name), h.r.Clock.Now()
	lease, exists := h.leases.Get(key)
	sound := exists && len(lease.OwnerReferences) == 1 && lease.OwnerReferences[0].UID == node.UID && lease.Spec.RenewTime != nil
	justDue := sound && now.Equal(h.nextRenewal(node.Name))
	switch {
	case sound && (justDue || h.renewals.Owes(key)) && h.renewals.Owe(key):
		return true, nil
	case sound && h.renewals.Owes(key):
		defer h.renewals.Clear(key)
		return false, h.payRenewals(ctx, node.Name, now)
	}
	h.renewals.Clear(key)
	if !sound || !lease.Spec.RenewTime.Truncate(renewEvery).Equal(now.Truncate(renewEvery)) {
		_, err = h.writeLease(ctx, node, now)
	}
	return err == nil && h.renewals.Owe(key), err
}

func (h *Host) payRenewals(ctx context.Context, name string, now time.Time) error {
	node, exists := h.nodes.Named(name)
	first := h.nextRenewal(name)
	if !exists || first.After(now) || !h.renewals.Owes(leaseOf(name)) {
		return nil
	}
	lease, err := h.writeLease(ctx, node, now.Truncate(renewEvery))
	if err == nil && now.Sub(first) >= renewEvery {
		h.renewals.NoteGap(lease)
	}
	return err
}

func (h *Host) nextRenewal(node string) time.Time {
	if lease, ok := h.leases.Get(leaseOf(node)); ok && lease.Spec.RenewTime != nil {
		return lease.Spec.RenewTime.Truncate(renewEvery).Add(renewEvery)
	}
	return behaviour.Forever
}

func (h *Host) writeLease(ctx context.Context, node *corev1.Node, at time.Time) (*coordinationv1.Lease, error) {
	lease := coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: node.Name}}
	cached, exists := h.leases.Get(kube.KeyOf(&lease))
	if exists {
		lease = *cached
	}
	lease.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: kube.Nodes.Name, Name: node.Name, UID: node.UID}}
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: &node.Name, LeaseDurationSeconds: new(int32(leaseSeconds)), RenewTime: new(metav1.NewMicroTime(at)),
	}
	h.heartOf(node.Name).lease.Store(&lease)
	if exists {
		return h.leases.Update(ctx, &lease)
	}
	return h.leases.Create(ctx, &lease)
}
