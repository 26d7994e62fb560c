package placement

import (
	"cmp"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Preemption makes room on a node.
type Preemption struct {
	Node string
	// Victims has the most important first.
	Victims []*Pod
	// violations counts the victims that a disruption budget would have spared.
	violations int
}

// preempt looks for the node on which making room does the least harm, or returns why there is none.
func (q *query) preempt(d *Decision, resolvable []*Node) (failure string) {
	if policy := q.pod.Spec.PreemptionPolicy; policy != nil && *policy == corev1.PreemptNever {
		return "not eligible due to preemptionPolicy=Never."
	}
	if n := q.nominated[q.pod.UID].node; slices.Contains(resolvable, n) && slices.ContainsFunc(n.Pods, q.terminatingBelow) {
		d.Waiting = true
		return "not eligible due to a terminating pod on the nominated node."
	}
	reasons := Reasons{}
	if unresolvable := len(q.layout.nodes) - len(resolvable); unresolvable > 0 {
		reasons["Preemption is not helpful for scheduling"] = unresolvable
	}
	outranks, found := q.HasLowerPriority(q.pod), 0
	for _, n := range resolvable {
		if !outranks || !slices.ContainsFunc(n.Pods, q.lowerPriority) {
			reasons.add("No preemption victims found for incoming pod")
			continue
		}
		candidate := q.victimsOn(n, reasons)
		if candidate == nil {
			continue
		}
		if d.Preemption == nil || compareCandidates(candidate, d.Preemption) < 0 {
			d.Preemption = candidate
		}
		found++
		if found >= max(100, len(resolvable)/10) && d.Preemption.violations == 0 {
			break
		}
	}
	if d.Preemption != nil {
		return ""
	}
	return q.unavailable(reasons.String())
}

func (q *query) lowerPriority(p *Pod) bool { return p.Priority < q.pod.Priority }

func (q *query) terminatingBelow(p *Pod) bool {
	return q.lowerPriority(p) && p.DeletionTimestamp != nil
}

// victimsOn removes every pod of lower priority from a node, and then puts back as many as it can.
func (q *query) victimsOn(n *Node, reasons Reasons) *Preemption {
	lower := slices.DeleteFunc(slices.Clone(n.Pods), func(p *Pod) bool { return !q.lowerPriority(p) })
	slices.SortFunc(lower, compareImportance)
	for _, p := range lower {
		q.charge(placed{p, n}, -1)
	}
	removed := lower
	defer func() {
		for _, p := range removed {
			q.charge(placed{p, n}, 1)
		}
	}()
	q.recount()
	if q.check(n) != accepted {
		q.explain(n, q.check(n), reasons.add)
		return nil
	}
	result := &Preemption{Node: n.name}
	protected, unprotected := q.splitByBudget(lower)
	for i, p := range slices.Concat(protected, unprotected) {
		q.charge(placed{p, n}, 1)
		q.recount()
		if q.check(n) != accepted {
			q.charge(placed{p, n}, -1)
			result.Victims = append(result.Victims, p)
			if i < len(protected) {
				result.violations++
			}
		}
	}
	removed = result.Victims
	slices.SortFunc(result.Victims, compareImportance)
	return result
}

// splitByBudget tells the pods whose loss would break a disruption budget from the rest.
func (q *query) splitByBudget(pods []*Pod) (protected, unprotected []*Pod) {
	spent := map[*policyv1.PodDisruptionBudget]int32{}
	for _, p := range pods {
		breaks := false
		for _, budget := range q.objects.Budgets(p.Namespace) {
			selector := selectorOf(budget.Spec.Selector)
			if _, counted := budget.Status.DisruptedPods[p.Name]; !counted && !selector.Empty() && selector.Matches(labels.Set(p.Labels)) {
				spent[budget]++
				breaks = breaks || spent[budget] > budget.Status.DisruptionsAllowed
			}
		}
		if breaks {
			protected = append(protected, p)
		} else {
			unprotected = append(unprotected, p)
		}
	}
	return protected, unprotected
}

// compareImportance puts higher priority first, and then the earlier start.
func compareImportance(a, b *Pod) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), started(a).Compare(started(b)), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// started stands in for a pod's start with its creation while the state at hand is older than that.
func started(p *Pod) time.Time { return cmp.Or(p.Status.StartTime, &p.CreationTimestamp).Time }

func compareCandidates(a, b *Preemption) int {
	sum := func(victims []*Pod) (total int64) {
		for _, p := range victims {
			total += int64(p.Priority) - math.MinInt32
		}
		return total
	}
	return cmp.Or(
		cmp.Compare(a.violations, b.violations),
		cmp.Compare(a.Victims[0].Priority, b.Victims[0].Priority),
		cmp.Compare(sum(a.Victims), sum(b.Victims)),
		cmp.Compare(len(a.Victims), len(b.Victims)),
		started(b.Victims[0]).Compare(started(a.Victims[0])),
	)
}
