package whatif

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/sim/internal/view"
)

// A tally is the findings of one question, while its cluster runs.
type tally struct {
	*course
	options  *Options
	question *Question
	found    map[findingKey]*Finding
}

type findingKey struct {
	workload view.Workload
	effect   Effect
	budget   string
}

func newTally(c *course, o *Options, q *Question) *tally {
	return &tally{course: c, options: o, question: q, found: map[findingKey]*Finding{}}
}

// answer gives the question its findings.
func (t *tally) answer() {
	t.question.findings, t.question.Findings = slices.SortedFunc(maps.Values(t.found), worseFirst), len(t.found)
}

// find returns a finding, which it makes with some causes unless it is there already.
func (t *tally) find(key findingKey, causes ...Cause) *Finding {
	if t.found[key] == nil {
		t.found[key] = &Finding{Workload: key.workload, Effect: key.effect, Budget: key.budget, When: t.question.When, question: t.question, Causes: causes}
	}
	return t.found[key]
}

// belowBudget notes that too few of a budget's pods serve.
func (t *tally) belowBudget(w view.Workload, budget *policyv1.PodDisruptionBudget, needed, serving int, causes ...Cause) *Finding {
	f := t.find(findingKey{w, BelowBudget, budget.Name}, causes...)
	if f.Left == nil || serving < *f.Left {
		f.Needed, f.Left, f.selector = needed, &serving, t.Selector(budget.Spec.Selector).String()
	}
	return f
}

// lacksRoom reports whether some node would take a pod if it had more free. One that waits by its own rules,
// such as for a third zone, does as it was told.
func lacksRoom(cluster *placement.Cluster, pod *corev1.Pod) bool {
	return slices.ContainsFunc(cluster.Explain(placement.NewPod(pod)).Nodes, func(node placement.NodeReport) bool {
		return !node.Fits && !slices.ContainsFunc(node.Filters, func(v placement.Verdict) bool { return len(v.Reasons) > 0 && v.Filter != placement.ResourceFilter })
	})
}

func namesOf[T metav1.Object](objects []T) (names []string) {
	for _, o := range objects {
		names = append(names, o.GetName())
	}
	return names
}
