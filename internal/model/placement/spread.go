package placement

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// A constraint is a topology spread constraint with its counts.
type constraint struct {
	*counter
	key     string
	maxSkew int32
	// maxCount is the highest count that a domain may have for the pod to join it.
	maxCount int32
}

// defaultSpread applies to the pods of a Service or a controller that state no constraints.
var defaultSpread = []corev1.TopologySpreadConstraint{
	{TopologyKey: corev1.LabelHostname, MaxSkew: 3, WhenUnsatisfiable: corev1.ScheduleAnyway},
	{TopologyKey: corev1.LabelTopologyZone, MaxSkew: 5, WhenUnsatisfiable: corev1.ScheduleAnyway},
}

// constraints returns the pod's hard or soft constraints.
func (q *query) constraints(action corev1.UnsatisfiableConstraintAction) []constraint {
	stated := q.pod.Spec.TopologySpreadConstraints
	var constraints []constraint
	if len(stated) == 0 {
		if action != corev1.ScheduleAnyway || q.options.Pack {
			return nil
		}
		if siblings := q.objects.Siblings(q.pod.Pod); !siblings.Empty() {
			for i := range defaultSpread {
				constraints = append(constraints, q.constraint(&defaultSpread[i], siblings, nil))
			}
		}
		return constraints
	}
	var keys []string
	for _, spec := range stated {
		if spec.WhenUnsatisfiable == action {
			keys = append(keys, spec.TopologyKey)
		}
	}
	for i := range stated {
		if spec := &stated[i]; spec.WhenUnsatisfiable == action {
			selector := narrow(selectorOf(spec.LabelSelector), q.pod.Pod, selection.Equals, spec.MatchLabelKeys)
			constraints = append(constraints, q.constraint(spec, selector, keys))
		}
	}
	return constraints
}

// constraint counts the selected pods on the nodes that have all the keys and that the policies admit.
func (q *query) constraint(spec *corev1.TopologySpreadConstraint, selector labels.Selector, keys []string) constraint {
	byAffinity := q.selectsNodes() && (spec.NodeAffinityPolicy == nil || *spec.NodeAffinityPolicy == corev1.NodeInclusionPolicyHonor)
	byTaints := spec.NodeTaintsPolicy != nil && *spec.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor
	var where nodeSet
	if byAffinity || byTaints || len(keys) > 1 {
		where.id = fmt.Sprint(keys, byAffinity, byTaints) + q.staticFitKey
		where.has = func(n *Node) bool {
			return !(byAffinity && q.fit(n).unselected || byTaints && q.fit(n).tainted ||
				slices.ContainsFunc(keys, func(key string) bool { return q.layout.topology(key).domainOf[n.position] < 0 }))
		}
	}
	joins := selector.Matches(labels.Set(q.pod.Labels))
	if selector.Empty() {
		selector = labels.Nothing() // as upstream has it
	}
	pods := podFilter{matchers: []matcher{newMatcher([]string{q.pod.Namespace}, nil, selector)}, liveOnly: true}
	c := constraint{counter: q.counterFor(pods, spec.TopologyKey, where), key: spec.TopologyKey, maxSkew: spec.MaxSkew}
	if spec.WhenUnsatisfiable == corev1.DoNotSchedule {
		c.maxCount = c.lowest(spec.MinDomains) + min(spec.MaxSkew, math.MaxInt32/2)
		if joins {
			c.maxCount--
		}
	}
	return c
}

// lowest returns the count of the emptiest domain, which is 0 while there are too few domains.
func (t *counter) lowest(minDomains *int32) int32 {
	lowest, domains := int32(math.MaxInt32), int32(0)
	for domain, count := range t.counts {
		if t.eligible == nil || t.eligible[domain] {
			lowest = min(lowest, count)
			domains++
		}
	}
	if domains == 0 || minDomains != nil && domains < *minDomains {
		return 0
	}
	return lowest
}

func (q *query) filterSpread(n *Node) rejection {
	for i := range q.spread {
		count, labelled := q.spread[i].at(n)
		if !labelled {
			return noTopologyLabel
		}
		if count > q.spread[i].maxCount {
			return skewed
		}
	}
	return accepted
}

func (q *query) scoreSpread(nodes []*Node, scores []int64) bool {
	constraints := q.constraints(corev1.ScheduleAnyway)
	if len(constraints) == 0 {
		return false
	}
	// A node without the key of a stated constraint is left out, and scores 0.
	const leftOut = -1
	clear(scores)
	if len(q.pod.Spec.TopologySpreadConstraints) > 0 {
		for _, c := range constraints {
			for i, n := range nodes {
				if _, labelled := c.at(n); !labelled {
					scores[i] = leftOut
				}
			}
		}
	}
	weights := make([]float64, len(constraints))
	for k, c := range constraints {
		domains, seen := 0, make([]bool, c.domains+1)
		for i, n := range nodes {
			if domain := c.domainOf[n.position] + 1; scores[i] != leftOut && (!seen[domain] || c.key == corev1.LabelHostname) {
				seen[domain] = true
				domains++
			}
		}
		weights[k] = math.Log(float64(domains + 2))
	}
	lowest, highest := int64(math.MaxInt64), int64(0)
	for i, n := range nodes {
		if scores[i] == leftOut {
			continue
		}
		crowding := 0.0
		for k := range constraints {
			if count, labelled := constraints[k].at(n); labelled {
				crowding += float64(count)*weights[k] + float64(constraints[k].maxSkew-1)
			}
		}
		scores[i] = int64(crowding + 0.5)
		lowest, highest = min(lowest, scores[i]), max(highest, scores[i])
	}
	for i, crowding := range scores {
		switch {
		case crowding == leftOut:
			scores[i] = 0
		case highest == 0:
			scores[i] = maxScore
		default:
			scores[i] = maxScore * (highest + lowest - crowding) / highest
		}
	}
	return true
}
