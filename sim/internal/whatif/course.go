package whatif

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/sim/internal/play"
	"github.com/miniplane/miniplane/sim/internal/view"
)

// A course compares each moment of a run with the one before its questions were put.
type course struct {
	*board
	start          time.Duration
	began          time.Time
	before         map[view.Workload]*standing
	guards         []*guard
	guardsByLabels map[string][]*guard
	// troubled has the workloads that have fewer pods that serve than they had, or some that wait or are not made.
	troubled sets.Set[view.Workload]
	// lenient has the budgets that allowed an eviction to begin with.
	lenient sets.Set[types.UID]
	zoneOf  map[string]string
	// unwell has the nodes that were not Ready to begin with, which no drain can empty.
	unwell sets.Set[string]
}

// A guard is a budget, with the pods that served under it to begin with.
type guard struct {
	key      kube.Key
	selector labels.Selector
	workload view.Workload
	// had counts them, and hadOn those on each node.
	had   int
	hadOn map[string]int
	// mixed says that they are of several workloads.
	mixed bool
	// needed is no more than it had, since a budget that was broken already is no question's doing.
	needed int
	// budget is nil once it has gone, and serving counts its pods now.
	budget  *policyv1.PodDisruptionBudget
	serving int
}

func newCourse(c *view.Cluster, start time.Duration) *course {
	c.StopAt(start - time.Second)
	return &course{board: newBoard(c), start: start, guardsByLabels: map[string][]*guard{}}
}

// follow takes in a moment, and reports whether the questions have been put by then.
func (c *course) follow(m play.Moment) bool {
	if m.At == c.start-time.Second {
		c.begin()
	}
	if m.At < c.start {
		return false
	}
	workloads, budgets, shifts := c.update()
	for w := range workloads {
		if now := c.standing(w); len(now.waiting) > 0 || now.unmade() > 0 || c.before[w] != nil && len(now.serving) < len(c.before[w].serving) {
			c.troubled.Insert(w)
		} else {
			c.troubled.Delete(w)
		}
	}
	for _, g := range c.guards {
		if budgets.Has(g.key) {
			g.budget, _ = c.budgets.Get(g.key)
		}
	}
	for _, s := range shifts {
		for _, g := range c.guardsOf(s.Pod) {
			g.serving += s.by
		}
	}
	return true
}

// guardsOf returns those whose budgets select a pod.
func (c *course) guardsOf(pod *corev1.Pod) []*guard {
	key := pod.Namespace + " " + labels.Set(pod.Labels).String()
	guards, known := c.guardsByLabels[key]
	if !known {
		guards = slices.DeleteFunc(slices.Clone(c.guards), func(g *guard) bool { return !selects(g.key.Namespace, g.selector, pod) })
		c.guardsByLabels[key] = slices.Clone(guards)
	}
	return guards
}

func (c *course) begin() {
	c.update()
	c.findRoleServices()
	c.began, c.before, c.troubled = c.Now(), maps.Clone(c.now), sets.New[view.Workload]()
	c.lenient, c.zoneOf, c.unwell = sets.New[types.UID](), map[string]string{}, sets.New[string]()
	for _, node := range c.Nodes.List() {
		if !machine.Ready(node) {
			c.unwell.Insert(node.Name)
		} else if machine.Computes(node) || c.Pods.Count(kube.PodsByNode, node.Name) > 0 {
			c.zoneOf[node.Name] = node.Labels[corev1.LabelTopologyZone]
		}
	}
	for _, budget := range c.budgets.List() {
		if budget.Status.DisruptionsAllowed > 0 {
			c.lenient.Insert(budget.UID)
		}
		if pods, serving := c.guarded(budget); len(serving) > 0 {
			g := &guard{
				key: kube.KeyOf(budget), selector: c.Selector(budget.Spec.Selector), workload: c.WorkloadOf(pods[0]), had: len(serving), hadOn: map[string]int{},
				needed: min(int(budget.Status.DesiredHealthy), len(serving)), budget: budget, serving: len(serving),
			}
			for _, pod := range serving {
				g.hadOn[pod.Spec.NodeName]++
				g.mixed = g.mixed || c.WorkloadOf(pod) != g.workload
			}
			c.guards = append(c.guards, g)
		}
	}
}

// standing returns how a workload is now. It may have gone altogether, or want no pods.
func (c *course) standing(w view.Workload) *standing {
	return cmp.Or(c.now[w], &standing{replaced: c.before[w] != nil && c.before[w].replaced})
}
