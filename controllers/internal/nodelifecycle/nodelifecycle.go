// Package nodelifecycle notices nodes that fall silent, turns their conditions into taints, and
// evicts the pods that do not tolerate those.
//
// Like upstream's controller it judges nodes on a five-second tick, but it sleeps through the ticks
// at which nothing can be due.
package nodelifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/component-helpers/node/topology"

	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const (
	workers       = 32
	monitorPeriod = 5 * time.Second
	// startupGrace is the silence allowed of a node that has never reported.
	startupGrace = time.Minute
)

type controller struct {
	*runner.Runner
	grace, interval time.Duration
	nodes           kube.CachedClient[*corev1.Node]
	pods            kube.CachedClient[*corev1.Pod]

	monitor *runner.Task
	taints  *runner.Queue
	unready *runner.Queue

	mu          sync.Mutex
	heartbeats  map[string]*heartbeat // by node
	lastTainted map[string]time.Time  // by zone
}

// Register adds the controller, which allows a node grace without a heartbeat, and empties so many of a
// zone's failed nodes in a second.
func Register(r *runner.Runner, grace time.Duration, rate float64) {
	c := &controller{
		Runner: r, grace: grace, interval: time.Duration(float64(time.Second) / rate), nodes: runner.CachedClient(r, kube.Nodes), pods: runner.CachedClient(r, kube.Pods),
		heartbeats: map[string]*heartbeat{}, lastTainted: map[string]time.Time{},
	}
	c.monitor = r.Task(c.monitorNodes)
	c.taints = r.Queue(workers, c.taint)
	c.unready = r.Queue(workers, c.markPodsUnready)
	c.nodes.OnChange(c.nodeChanged)
	c.followLeases()
}

func (c *controller) noteTainted(node *corev1.Node, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastTainted[topology.GetZoneKey(node)] = now.Truncate(monitorPeriod)
}

func (c *controller) nodeChanged(old, node *corev1.Node) {
	if node == nil {
		c.mu.Lock()
		delete(c.heartbeats, old.Name)
		c.mu.Unlock()
		c.monitorSoon()
		return
	}
	c.taints.AddObject(node)
	if old == nil {
		c.noteHeartbeat(node.Name, c.Clock.Now(), false)
		c.monitorSoon()
		if readiness(node) == corev1.ConditionUnknown {
			c.unready.AddObject(node)
		}
		return
	}
	was := readiness(old)
	is := readiness(node)
	if is != "" && is != corev1.ConditionUnknown && (was != is || !lastReport(old).Equal(lastReport(node))) {
		c.noteHeartbeat(node.Name, lastReport(node), c.Elide.Owes(kube.Nodes.GroupResource(), kube.KeyOf(node)))
	}
	if was == corev1.ConditionTrue && is != was {
		c.Normal(runner.Reference(kube.Nodes, node), "NodeNotReady", fmt.Sprintf("Node %s status is now: NodeNotReady", node.Name))
		c.unready.AddObject(node)
	}
	if was != is || evicting(old) != evicting(node) || counted(old) != counted(node) || topology.GetZoneKey(old) != topology.GetZoneKey(node) {
		c.monitorSoon()
	}
}

func (c *controller) monitorSoon() { c.monitor.WakeAfter(c.UntilTick(monitorPeriod, 0)) }

// monitorNodes marks silent nodes as Unknown, and then decides which nodes lose their pods.
func (c *controller) monitorNodes(ctx context.Context) (time.Duration, error) {
	now := c.Clock.Now()
	silent, due := c.silent(now)
	err := runner.Parallel(silent, func(node *corev1.Node) error {
		_, err := c.nodes.UpdateStatus(ctx, withUnknownConditions(node, now))
		return kube.IgnoreNotFound(err)
	})
	c.mu.Lock()
	lastTainted := maps.Clone(c.lastTainted)
	c.mu.Unlock()
	changed, waiting := planEvictions(c.nodes.List(), lastTainted, c.interval, now)
	err = errors.Join(err, runner.Parallel(changed, func(node *corev1.Node) error {
		return kube.IgnoreNotFound(c.writeEviction(ctx, node, now))
	}))
	if waiting {
		due = now
	}
	if due.IsZero() {
		return 0, err
	}
	return max(due.Truncate(monitorPeriod).Add(monitorPeriod).Sub(c.Clock.Now()), time.Millisecond), err
}

// writeEviction gives a node its planned NoExecute taints. It outlasts a conflict, which its NoSchedule taint often
// causes: another node of the zone may have used the turn by the time that the whole plan is tried again.
func (c *controller) writeEviction(ctx context.Context, planned *corev1.Node, now time.Time) error {
	evictions := slices.DeleteFunc(slices.Clone(planned.Spec.Taints), func(t corev1.Taint) bool { return !evicts(t) })
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, ok := c.nodes.Named(planned.Name)
		if !ok || node.UID != planned.UID || readiness(node) != readiness(planned) {
			return nil // that change brings a new plan
		}
		_, err := c.nodes.Update(ctx, withTaints(node, append(slices.DeleteFunc(slices.Clone(node.Spec.Taints), evicts), evictions...)))
		if err == nil && len(evictions) > 0 {
			c.noteTainted(node, now)
		}
		return err
	})
}

func (c *controller) taint(ctx context.Context, key kube.Key) (_ time.Duration, err error) {
	if node, ok := c.nodes.Get(key); ok {
		if changed := withConditionTaints(node); changed != node {
			_, err = c.nodes.Update(ctx, changed)
		}
	}
	return 0, err
}

// markPodsUnready does what the node's kubelet cannot, so that its pods leave their Services.
func (c *controller) markPodsUnready(ctx context.Context, key kube.Key) (time.Duration, error) {
	if node, ok := c.nodes.Get(key); !ok || readiness(node) == corev1.ConditionTrue {
		return 0, nil
	}
	return 0, runner.Parallel(c.pods.By(kube.PodsByNode, key.Name), func(pod *corev1.Pod) error {
		if !podstate.Ready(pod) {
			return nil
		}
		unready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse}
		_, err := c.pods.UpdateStatus(ctx, podstate.WithCondition(pod, unready, c.Clock.Now()))
		if err == nil {
			c.Warning(runner.Reference(kube.Pods, pod), "NodeNotReady", "Node is not ready")
		}
		return kube.IgnoreNotFound(err)
	})
}
