package placement

import "slices"

// affinity holds the counts behind the required terms that bear on a pod.
type affinity struct {
	// near and away belong to the pod's own terms, and shunned to the anti-affinity of placed pods.
	near, away, shunned []*tally
	// pioneer says that the pod is the first of a group that wants to be together.
	pioneer bool
}

func (q *query) requiredAffinity() affinity {
	var a affinity
	var friends census // a pod is a friend only if every affinity term picks it
	for _, t := range q.pod.terms {
		if t.required && t.weight > 0 {
			friends.matchers = append(friends.matchers, t.matcher)
		}
	}
	for i := range q.pod.terms {
		switch t := &q.pod.terms[i]; {
		case t.required && t.weight > 0:
			a.near = append(a.near, q.tally(friends, t.topologyKey, nodeSet{}))
		case t.required:
			a.away = append(a.away, q.picked(t))
		}
	}
	a.pioneer = len(a.near) > 0 && friends.includes(q.pod.Pod, q.objects) &&
		!slices.ContainsFunc(a.near, func(t *tally) bool { return t.total > 0 })
	for _, w := range q.wishes {
		if w.forbids() && w.matches(q.pod.Pod, q.objects) {
			a.shunned = append(a.shunned, q.layout.wishers(w))
		}
	}
	return a
}

func (t *term) forbids() bool { return t.required && t.weight < 0 }

// picked returns the tally of the pods that a term picks.
func (q *query) picked(t *term) *tally {
	return q.tally(census{matchers: []matcher{t.matcher}}, t.topologyKey, nodeSet{})
}

func (q *query) filterAffinity(n *Node) rejection {
	for _, t := range q.near {
		if count, labelled := t.at(n); !labelled || count == 0 && !q.pioneer {
			return notNear
		}
	}
	for _, t := range q.away {
		if count, _ := t.at(n); count > 0 {
			return notAway
		}
	}
	for _, t := range q.shunned {
		if count, _ := t.at(n); count > 0 {
			return shunned
		}
	}
	return accepted
}

func (q *query) scoreAffinity(nodes []*Node, scores []int64) bool {
	clear(scores)
	add := func(t *tally, weight int64) {
		for i, n := range nodes {
			count, _ := t.at(n)
			scores[i] += weight * int64(count)
		}
	}
	for i := range q.pod.terms {
		if t := &q.pod.terms[i]; !t.required {
			add(q.picked(t), t.weight)
		}
	}
	for _, w := range q.wishes {
		if !w.forbids() && w.matches(q.pod.Pod, q.objects) {
			add(q.layout.wishers(w), w.weight)
		}
	}
	lowest, highest := slices.Min(scores), slices.Max(scores)
	if lowest == highest {
		return false
	}
	for i, sum := range scores {
		scores[i] = int64(maxScore * (float64(sum-lowest) / float64(highest-lowest)))
	}
	return true
}
