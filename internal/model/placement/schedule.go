package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
)

// Decision is where a pod should go.
type Decision struct {
	// Node is empty if the pod fits nowhere.
	Node    string
	Volumes []VolumeChoice
	Devices []DeviceChoice

	// Gated says that one of its ResourceClaims is not there yet. Upstream reports nothing then.
	Gated bool
	// Faulty says that the search ended in an error, such as a selector that can't be evaluated.
	Faulty bool
	// Deallocate, if set, is a claim that ties the pod to nodes on which it does not fit.
	Deallocate *resourcev1.ResourceClaim

	// Message says why it fits nowhere, in upstream's words.
	Message string
	// DependsOnOtherPods says that pods on one node have kept it from another.
	DependsOnOtherPods bool
	// Preemption, if set, would make room for it.
	Preemption *Preemption
	// Waiting says that room is being made on its nominated node.
	Waiting bool
}

// Schedule decides about a pod. It does not charge it: that is Add.
func (c *Cluster) Schedule(p *Pod) Decision {
	release := c.addNominatedPods(p)
	defer release()
	q := c.newQuery(p)
	switch {
	case q.devices != nil && q.devices.gate != "":
		return Decision{Gated: true, Message: q.devices.gate}
	case len(q.layout.nodes) == 0:
		return Decision{Message: "no nodes available to schedule pods"}
	}
	feasible := q.search()
	if fault := q.devices.fault(); fault != "" {
		return Decision{Faulty: true, Message: fault}
	}
	if len(feasible) == 0 {
		return q.unschedulable()
	}
	release() // they count for filters only
	best := feasible[0]
	if len(feasible) > 1 {
		best = q.best(feasible)
	}
	volumes, _ := q.volumes.choose(best.Object)
	return Decision{Node: best.name, Volumes: volumes, Devices: q.devices.choose(best)}
}

// addNominatedPods charges the nominated pods that p must leave room for, until release is called.
func (c *Cluster) addNominatedPods(p *Pod) (release func()) {
	var held []placed
	for uid, at := range c.nominated {
		if uid != p.UID && at.pod.Priority >= p.Priority && at.node.Object != nil {
			c.charge(at, 1)
			held = append(held, at)
		}
	}
	return func() {
		for _, at := range held {
			c.charge(at, -1)
		}
		held = nil
	}
}

// search returns enough of the nodes that fit, or the nominated one alone if that does.
func (q *query) search() []*Node {
	if q.refusal != "" {
		return nil
	}
	if n := q.nominated[q.pod.UID].node; n != nil && n.Object != nil && q.check(n) == accepted {
		return []*Node{n}
	}
	feasible := q.feasible[:0]
	for _, name := range q.named {
		if n := q.Node(name); n != nil && q.check(n) == accepted {
			feasible = append(feasible, n)
		}
	}
	nodes := q.layout.nodes
	for left, enough := len(nodes), q.feasibleNodesToFind(); q.named == nil && left > 0 && len(feasible) < enough; left-- {
		if q.cursor >= len(nodes) {
			q.cursor = 0
		}
		if n := nodes[q.cursor]; q.check(n) == accepted {
			feasible = append(feasible, n)
		}
		q.cursor++
	}
	q.feasible = feasible
	return feasible
}

// feasibleNodesToFind returns the number of fitting nodes at which a search stops.
func (c *Cluster) feasibleNodesToFind() int {
	nodes, percentage := len(c.layout.nodes), c.options.PercentageOfNodesToScore
	if percentage == 0 {
		percentage = max(5, 50-nodes/125)
	}
	return max(100, nodes*percentage/100)
}

// best returns the node with the highest score. A draw breaks ties. It is the same for pods that
// a controller made together, so the order in which they arrive does not change how many each node gets.
func (q *query) best(nodes []*Node) *Node {
	const mix = 0x9e3779b97f4a7c15
	podDraw := q.options.Seed.Draw(q.pod.Namespace, cmp.Or(q.pod.GenerateName, q.pod.Name))
	var best *Node
	var top int64
	var topDraw uint64
	for i, total := range q.score(nodes, nil) {
		draw := (podDraw ^ nodes[i].tieBreaker + uint64(len(nodes[i].Pods))) * mix
		if best == nil || total > top || total == top && draw > topDraw {
			best, top, topDraw = nodes[i], total, draw
		}
	}
	return best
}

// Reasons counts the nodes, or groups of nodes, that each reason rules out.
type Reasons map[string]int

func (r Reasons) add(reason string) { r[reason]++ }

// String lists the reasons as upstream does: "2 Insufficient cpu, 1 Too many pods", sorted as text.
func (r Reasons) String() string {
	entries := make([]string, 0, len(r))
	for reason, count := range r {
		entries = append(entries, fmt.Sprintf("%d %s", count, reason))
	}
	slices.Sort(entries)
	return strings.Join(entries, ", ")
}

func (q *query) unavailable(why string) string {
	return fmt.Sprintf("0/%d nodes are available: %s.", len(q.layout.nodes), why)
}

// unschedulable says why no node fits, and looks for pods to preempt.
func (q *query) unschedulable() Decision {
	var d Decision
	var resolvable []*Node
	why := q.refusal
	if why == "" {
		reasons := Reasons{}
		for _, n := range q.layout.nodes {
			rejection := q.check(n)
			d.DependsOnOtherPods = d.DependsOnOtherPods || rejection >= claimInUse
			canResolve := q.explain(n, rejection, reasons.add)
			if canResolve {
				resolvable = append(resolvable, n)
			}
		}
		why = reasons.String()
	}
	d.Message = q.unavailable(why)
	failure := q.preempt(&d, resolvable)
	var outcome string
	d.Deallocate, outcome = q.devices.deallocation()
	switch {
	case failure == "":
	case q.refusal != "" && (q.devices == nil || q.refusal != q.devices.refusal):
		d.Message += " preemption: " + failure // refused for its volumes, before devices were looked at
	default:
		d.Message += " " + outcome + ", preemption: " + failure
	}
	return d
}

// A Trial asks of one node after another whether a pod fits. It holds until the cluster changes.
type Trial struct{ q *query }

// Try starts a trial.
func (c *Cluster) Try(p *Pod) Trial { return Trial{c.newQuery(p)} }

// Fits reports whether the pod may run on a node.
func (t Trial) Fits(n *Node) bool { return t.q.refusal == "" && t.q.check(n) == accepted }

// Place charges the pod to a node that it fits on, with the devices that it would get there. That ends the trial.
func (t Trial) Place(n *Node) {
	t.q.Add(t.q.pod, n.name)
	t.q.AssumeDevices(t.q.pod, t.q.devices.choose(n))
}

// Why returns the reasons for which the pod may not run on a node, if there are any.
func (t Trial) Why(n *Node) []string {
	if t.q.refusal != "" {
		return []string{t.q.refusal}
	}
	return t.q.reasons(n, t.q.check(n))
}

func (q *query) reasons(n *Node, why rejection) (reasons []string) {
	if why != accepted {
		q.explain(n, why, func(reason string) { reasons = append(reasons, reason) })
	}
	return reasons
}
