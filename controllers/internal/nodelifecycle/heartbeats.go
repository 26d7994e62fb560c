package nodelifecycle

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/runtime/elide"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// heartbeat is what is known of a node's last one.
type heartbeat struct {
	at time.Time
	// cleared is when its kubelet last ceased to owe heartbeats. Those that it paid then may still be on their way.
	cleared time.Time
}

func (c *controller) followLeases() {
	leases := kube.Leases.GroupResource()
	runner.CachedClient(c.Runner, kube.Leases).OnChange(func(old, lease *coordinationv1.Lease) {
		if lease == nil || lease.Namespace != corev1.NamespaceNodeLease || old != nil && old.Spec.RenewTime.Equal(lease.Spec.RenewTime) {
			return
		}
		renewed := c.Clock.Now()
		if lease.Spec.RenewTime != nil {
			renewed = lease.Spec.RenewTime.Time
		}
		if _, ok := c.nodes.Named(lease.Name); ok {
			c.noteHeartbeat(lease.Name, renewed, c.Elide.Owes(leases, kube.KeyOf(lease)))
		}
	})
	c.OnStop(c.Elide.OnCleared(leases, func(key kube.Key) {
		now := c.Clock.Now()
		c.mu.Lock()
		if known := c.heartbeats[key.Name]; known != nil {
			known.cleared = now
			known.note(now.Truncate(machine.RenewEvery))
		}
		c.mu.Unlock()
		c.monitorSoon()
	}))
	if c.grace < machine.RenewEvery+monitorPeriod { // even a node that renews in time may then be found silent
		c.OnStop(c.Elide.Watch(context.Background(), elide.Scope{Resource: leases}))
	}
}

func (h *heartbeat) note(at time.Time) {
	if at.After(h.at) {
		h.at = at
	}
}

// noteHeartbeat counts one from when it arrives, since the sender's clock may differ. One that was owed comes
// from this process, and counts from the time that it states.
func (c *controller) noteHeartbeat(node string, stated time.Time, owed bool) {
	now := c.Clock.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.heartbeats[node] == nil {
		c.heartbeats[node] = &heartbeat{}
	}
	if known := c.heartbeats[node]; (owed || known.cleared.Equal(now)) && stated.Before(now.Truncate(time.Second)) {
		known.note(stated)
	} else {
		known.note(now)
	}
}

// silent returns the nodes whose grace is over, and when that of the next will be.
func (c *controller) silent(now time.Time) (silent []*corev1.Node, due time.Time) {
	nodes := c.nodes.List()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, node := range nodes {
		last, known := c.heartbeats[node.Name]
		if !known || readiness(node) == corev1.ConditionUnknown || c.Elide.Owes(kube.Leases.GroupResource(), kube.Key{Namespace: corev1.NamespaceNodeLease, Name: node.Name}) {
			continue
		}
		end := last.at.Add(c.grace)
		if readiness(node) == "" {
			end = last.at.Add(startupGrace)
		}
		if now.After(end) {
			silent = append(silent, node)
		} else if due.IsZero() || end.Before(due) {
			due = end
		}
	}
	return silent, due
}
