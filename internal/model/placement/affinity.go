package placement

import "slices"

// affinity holds the counts behind the required terms that bear on a pod.
type affinity struct {
	// own and ownAnti belong to the pod's own terms, and existingAnti to the anti-affinity of placed pods.
	own, ownAnti, existingAnti []*counter
	// firstOfGroup says that no pod matches its affinity terms yet but itself, so it may start the group.
	firstOfGroup bool
}

func (q *query) requiredAffinity() affinity {
	var a affinity
	var matchesAll podFilter // a pod counts only if every affinity term matches it
	for _, t := range q.pod.terms {
		if t.required && t.weight > 0 {
			matchesAll.matchers = append(matchesAll.matchers, t.matcher)
		}
	}
	for i := range q.pod.terms {
		switch t := &q.pod.terms[i]; {
		case t.required && t.weight > 0:
			a.own = append(a.own, q.counterFor(matchesAll, t.topologyKey, nodeSet{}))
		case t.required:
			a.ownAnti = append(a.ownAnti, q.counterOfMatches(t))
		}
	}
	a.firstOfGroup = len(a.own) > 0 && matchesAll.includes(q.pod.Pod, q.objects) &&
		!slices.ContainsFunc(a.own, func(t *counter) bool { return t.total > 0 })
	for _, held := range q.placedTerms {
		if held.forbids() && held.matches(q.pod.Pod, q.objects) {
			a.existingAnti = append(a.existingAnti, q.layout.counterOfHolders(held))
		}
	}
	return a
}

func (t *term) forbids() bool { return t.required && t.weight < 0 }

// counterOfMatches returns the counter of the pods that a term matches.
func (q *query) counterOfMatches(t *term) *counter {
	return q.counterFor(podFilter{matchers: []matcher{t.matcher}}, t.topologyKey, nodeSet{})
}

func (q *query) filterAffinity(n *Node) rejection {
	for _, t := range q.own {
		if count, labelled := t.at(n); !labelled || count == 0 && !q.firstOfGroup {
			return affinityUnmet
		}
	}
	for _, t := range q.ownAnti {
		if count, _ := t.at(n); count > 0 {
			return antiAffinityUnmet
		}
	}
	for _, t := range q.existingAnti {
		if count, _ := t.at(n); count > 0 {
			return existingAntiAffinityUnmet
		}
	}
	return accepted
}

func (q *query) scoreAffinity(nodes []*Node, scores []int64) bool {
	clear(scores)
	add := func(t *counter, weight int64) {
		for i, n := range nodes {
			count, _ := t.at(n)
			scores[i] += weight * int64(count)
		}
	}
	for i := range q.pod.terms {
		if t := &q.pod.terms[i]; !t.required {
			add(q.counterOfMatches(t), t.weight)
		}
	}
	for _, held := range q.placedTerms {
		if !held.forbids() && held.matches(q.pod.Pod, q.objects) {
			add(q.layout.counterOfHolders(held), held.weight)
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
