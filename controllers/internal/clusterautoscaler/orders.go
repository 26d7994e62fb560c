package clusterautoscaler

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/api/cloud"
)

// orders is what a group has been asked for, and how that has gone.
type orders struct {
	// orderedAt is when the nodes that are not ready yet were asked for, and ordered is how many of
	// them the autoscaler asked for itself.
	orderedAt time.Time
	ordered   int
	// These machines are in the target, and will not come.
	overdue, failed int

	failure                cloud.Failure
	failedAt, backoffUntil time.Time
	backoff                time.Duration
}

// unregistered returns the number of machines in the target that have no Node.
func (g *group) unregistered() int { return max(g.TargetSize()-len(g.nodes)+g.deleted, 0) }

// missing returns the number of machines that are on their way and have no Node yet.
func (g *group) missing() int { return max(g.unregistered()-max(g.overdue, g.failed), 0) }

func (s *snapshot) backOff(g *group, failure cloud.Failure) {
	switch {
	case s.now.Sub(g.failedAt) > s.NodeGroupBackoffResetTimeout:
		g.backoff = s.InitialNodeGroupBackoffDuration
	case !s.now.Before(g.backoffUntil):
		g.backoff = min(2*g.backoff, s.MaxNodeGroupBackoffDuration)
	}
	g.failure = failure
	g.failedAt = s.now
	g.backoffUntil = s.now.Add(min(g.backoff, s.NodeGroupBackoffResetTimeout))
}

// A setback is a scale-up that has just failed, in the words of an Event.
type setback struct{ reason, message string }

// reviewOrders backs a group off if its machines fail or are late, so that they stop counting as
// upcoming in this very scan. It returns by how many its target should fall.
func (s *snapshot) reviewOrders(g *group) (giveUp int, news *setback) {
	unregistered := g.unregistered()
	g.overdue = min(g.overdue, unregistered)
	var failure cloud.Failure
	failed := 0
	if unregistered > 0 {
		for _, instance := range g.Instances() {
			if instance.State == cloud.InstanceCreating && instance.Failure != nil {
				failed++
				failure = *instance.Failure
			}
		}
	}
	failed = min(failed, unregistered)
	if failed > g.failed {
		s.backOff(g, failure)
		news = &setback{"FailedToScaleUpGroup", fmt.Sprintf("Failed adding %d nodes to group %s: %s", failed-g.failed, g.ID(), failure.Message)}
	}
	g.failed = failed

	if g.orderedAt.IsZero() && g.missing() > 0 {
		g.orderedAt = s.now // by someone else, or before a restart
	}
	// A node that came at once turns from starting to unready in the very scan in which it is late.
	stillborn := func(node *corev1.Node) bool {
		return s.readiness[node.Name] == unready && !node.CreationTimestamp.Time.Before(g.orderedAt.Truncate(time.Second))
	}
	open := g.missing()+g.counts[starting] > 0
	switch waited := s.now.Sub(g.orderedAt); {
	case g.orderedAt.IsZero():
	case waited > s.MaxNodeProvisionTime && (open || slices.ContainsFunc(g.nodes, stillborn)):
		news = &setback{"ScaleUpTimedOut", fmt.Sprintf("Nodes added to group %s failed to register within %s", g.ID(), waited)}
		s.backOff(g, cloud.Failure{Message: news.message})
		g.overdue = unregistered
		g.orderedAt, g.ordered = time.Time{}, 0
	case open:
		s.waiting = true
	default:
		g.orderedAt, g.ordered = time.Time{}, 0
	}

	allowed := func(lost int, force bool) int {
		if force {
			return lost
		}
		return min(lost, max(g.TargetSize()-g.MinSize(), 0))
	}
	return max(allowed(g.overdue, s.ForceDeleteUnregisteredNodes), allowed(g.failed, s.ForceDeleteFailedNodes)), news
}

// gaveUp notes that the target no longer has some machines that would not come.
func (o *orders) gaveUp(machines int) {
	o.overdue, o.failed = max(o.overdue-machines, 0), max(o.failed-machines, 0)
}
