package placement

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Explanation is the outcome of every filter and scorer for a pod.
type Explanation struct {
	// Refusal, if set, is why no node was looked at.
	Refusal string
	// Nodes has those that fit first, the best at the top, and then the rest by name.
	Nodes []NodeReport
}

// NodeReport is the outcome for one node.
type NodeReport struct {
	Node string
	Fits bool
	// Filters has every filter that concerns the pod, even those after one that failed.
	Filters []Verdict
	// Lacks has the resources of which it has too little free. A place for one more pod is not among them.
	Lacks []corev1.ResourceName
	// Scores and their weighted Total are there if the node fits.
	Scores []Score
	Total  int64
}

// Verdict is one filter's result for a node, which passes if there are no reasons.
type Verdict struct {
	Filter  string
	Reasons []string
}

// Score is one scorer's result for a node, from 0 to 100.
type Score struct {
	Scorer        string
	Value, Weight int64
}

// Explain runs every filter on every node, and scores all that fit.
func (c *Cluster) Explain(p *Pod) Explanation {
	release := c.addNominatedPods(p)
	defer release()
	q := c.newQuery(p)
	if q.refusal != "" {
		return Explanation{Refusal: q.refusal}
	}
	reports := make([]NodeReport, len(q.layout.nodes))
	var feasible []*Node
	for i, n := range q.layout.nodes {
		reports[i] = NodeReport{Node: n.name, Fits: q.check(n) == accepted}
		if fault := q.devices.fault(); fault != "" {
			return Explanation{Refusal: fault}
		}
		for _, f := range filters {
			if f.concerns(q) {
				reports[i].Filters = append(reports[i].Filters, Verdict{f.name, q.reasons(n, f.check(q, n))})
			}
		}
		if q.devices != nil {
			q.devices.failure = nil // on a node that an earlier filter rules out, the scheduler would not have met it
		}
		for _, shortage := range n.Shortages(nil, p) {
			if shortage.Resource != corev1.ResourcePods {
				reports[i].Lacks = append(reports[i].Lacks, shortage.Resource)
			}
		}
		if reports[i].Fits {
			feasible = append(feasible, n)
		}
	}
	release()
	if len(feasible) > 0 {
		q.score(feasible, func(s *scorer, scores []int64) {
			for i, n := range feasible {
				report := &reports[n.position]
				report.Scores = append(report.Scores, Score{s.name, scores[i], s.weight})
				report.Total += s.weight * scores[i]
			}
		})
	}
	rank := func(r NodeReport) int64 {
		if !r.Fits {
			return -1
		}
		return r.Total
	}
	slices.SortFunc(reports, func(a, b NodeReport) int { return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(a.Node, b.Node)) })
	return Explanation{Nodes: reports}
}
