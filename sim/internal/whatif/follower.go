package whatif

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/sim/internal/play"
	"github.com/miniplane/miniplane/sim/internal/view"
)

// A follower answers one question.
type follower struct {
	*tally
	// company has the nodes that are lost together with the question's own, if any are.
	company sets.Set[string]
	// own is nil without a company. It counts the pods of each workload that served on the question's node, and
	// has each that had any there.
	own map[view.Workload]int

	looked time.Duration
	// open has the findings that hold at this moment, and judged the pods whose wait has been looked into.
	open   []*Finding
	judged sets.Set[types.UID]
}

func newFollower(c *course, o *Options, q *Question) *follower {
	return &follower{tally: newTally(c, o, q), judged: sets.New[types.UID]()}
}

// look takes in a moment that the course has followed, and reports whether the question is answered.
func (f *follower) look(ctx context.Context, m play.Moment) (answered bool, err error) {
	for _, finding := range f.open {
		finding.Seconds += (m.At - f.looked).Seconds()
	}
	f.looked, f.open = m.At, nil
	f.followWorkloads()
	f.followBudgets()
	if err := errors.Join(f.followRoom(ctx), f.followBlocks(ctx, m.Blocked)); err != nil {
		return false, err
	}
	q, passed := f.question, m.At-f.start
	if q.Topic == drained && !m.Busy && passed+q.patience < q.span {
		q.span = passed + q.patience
		f.StopAt(f.start + q.span)
	}
	if passed < q.span && (m.Busy || len(f.open) > 0 || f.anyShort()) {
		return false, nil
	}
	q.Short = f.short()
	defer f.answer()
	return true, f.end(ctx)
}

// servingOf returns how many of a workload's pods serve, but for the loss of other nodes than the question's.
func (f *follower) servingOf(w view.Workload) int {
	serving := len(f.standing(w).serving)
	if f.company == nil {
		return serving
	}
	return max(serving, len(f.before[w].serving)-f.own[w])
}

// servingUnder is the same for a budget.
func (f *follower) servingUnder(g *guard) int {
	if f.company == nil {
		return g.serving
	}
	return max(g.serving, g.had-g.hadOn[f.question.Name])
}

// concerned returns the workloads that may be short for the question.
func (f *follower) concerned() []view.Workload {
	if f.company == nil {
		return f.troubled.UnsortedList()
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(f.own)), func(w view.Workload) bool { return !f.troubled.Has(w) })
}

// lacks returns how many of the pods that served a workload has lost, and still wants.
func (f *follower) lacks(w view.Workload) int {
	if f.before[w] == nil {
		return 0
	}
	had, serving := len(f.before[w].serving), f.servingOf(w)
	// A DaemonSet wants no pod on a lost node, but its Service does.
	if f.before[w].replaced && (w.Kind != view.DaemonSet || serving > 0) {
		had = min(had, f.standing(w).wanted)
	}
	return max(had-serving, 0)
}

func (f *follower) followWorkloads() {
	for _, w := range f.concerned() {
		if f.lacks(w) == 0 {
			continue
		}
		before := f.before[w]
		// In a drain its operator would have replaced one pod before the next was evicted.
		inTurn := before.foreign(w) && f.question.Topic == drained &&
			slices.ContainsFunc(before.serving, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != before.serving[0].Spec.NodeName })
		switch key := (findingKey{workload: w, effect: Down}); {
		case f.servingOf(w) == 0 && !inTurn && !before.mayEnd:
			if f.found[key] == nil {
				f.find(key, f.exposure(w, before)).selector = before.selector
			}
			f.open = append(f.open, f.found[key])
		case before.foreign(w) && w.Kind != service:
			finding := f.find(findingKey{workload: w, effect: NotReplaced}, foreignOwner)
			finding.had, f.open = len(before.serving), append(f.open, finding)
		}
	}
}

func (f *follower) followBudgets() {
	for _, g := range f.guards {
		if g.budget == nil || g.serving >= g.needed {
			continue
		}
		// An autoscaler that adds pods raises what some budgets ask for, before those pods can serve.
		if needed, serving := min(g.needed, int(g.budget.Status.DesiredHealthy)), f.servingUnder(g); serving < needed {
			f.open = append(f.open, f.belowBudget(g.workload, g.budget, needed, serving, Cause{
				"it loses more pods at once than its budget has to spare", "run more replicas, " + spreadOver(f.question.Topic) + ", or loosen the budget",
			}))
		}
	}
}

func (f *follower) followRoom(ctx context.Context) error {
	if f.company != nil {
		return nil // a question for which a pod waits has left it
	}
	growing := slices.ContainsFunc(f.Groups.List(), func(group *miniplanev1.NodeGroup) bool {
		return group.Status.Replicas < group.Spec.Replicas && !group.Spec.OutOfStock
	})
	cluster := sync.OnceValue(f.placement)
	for _, w := range f.concerned() {
		s, key := f.standing(w), findingKey{workload: w, effect: NoRoom}
		waiting := slices.DeleteFunc(slices.Clone(s.waiting), func(pod *corev1.Pod) bool { return !pod.CreationTimestamp.After(f.began) })
		if len(waiting) == 0 {
			continue
		}
		oldest := slices.MinFunc(waiting, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		age := f.Now().Sub(oldest.CreationTimestamp.Time)
		if age < roomWait {
			f.StopAt(f.looked + roomWait - age)
		}
		if f.found[key] == nil && age >= roomWait && !growing && !f.judged.Has(oldest.UID) {
			f.judged.Insert(oldest.UID)
			if lacksRoom(cluster(), oldest) {
				causes, err := explain(ctx, f.tally, kube.Pods, w.Namespace, oldest.Name)
				if err != nil {
					return err
				}
				f.find(key, causes...).Seconds = age.Seconds()
			}
		}
		if finding := f.found[key]; finding != nil {
			f.open = append(f.open, finding)
			if len(waiting) > len(finding.Pods) {
				finding.Pods = namesOf(waiting)
			}
		}
	}
	return nil
}

func (f *follower) followBlocks(ctx context.Context, blocked []play.Block) error {
	for _, block := range blocked {
		w := f.WorkloadOf(block.Pod)
		key := findingKey{workload: w, effect: BlocksDrain}
		budgets := f.budgetsOf(block.Pod)
		spent := len(budgets) == 1 && !podstate.Terminating(block.Pod) && f.lenient.Has(budgets[0].UID)
		// A budget that waits for a pod which its operator would have made is no obstacle in the real cluster.
		if before := f.before[w]; f.unwell.Has(block.Pod.Spec.NodeName) || spent && before != nil && before.foreign(w) {
			continue
		}
		if f.found[key] == nil {
			causes, err := f.explainBlock(ctx, block, budgets, spent)
			if err != nil {
				return err
			}
			f.find(key, causes...).Lasting = true
		}
		f.found[key].Pods = append(f.found[key].Pods, block.Pod.Name)
	}
	return nil
}

// isShort reports whether a workload has fewer pods than it had, or more that wait.
func (f *follower) isShort(w view.Workload) bool {
	return f.lacks(w) > 0 || f.company == nil && f.before[w] != nil && len(f.standing(w).waiting) > len(f.before[w].waiting)
}

func (f *follower) anyShort() bool { return slices.ContainsFunc(f.concerned(), f.isShort) }

// short tells first of those that have the smallest share of their pods.
func (f *follower) short() (lines []string) {
	whole := func(w view.Workload) int { return max(f.standing(w).wanted, len(f.before[w].serving)) }
	share := func(w view.Workload) float64 { return float64(f.servingOf(w)) / float64(max(whole(w), 1)) }
	short := slices.DeleteFunc(f.concerned(), func(w view.Workload) bool { return !f.isShort(w) })
	slices.SortFunc(short, func(a, b view.Workload) int { return cmp.Or(cmp.Compare(share(a), share(b)), a.Compare(b)) })
	for _, w := range short {
		lines = append(lines, fmt.Sprintf("%s has %d of %d pods", w, f.servingOf(w), whole(w)))
	}
	return lines
}

// end says of each finding that still holds why it does.
func (f *follower) end(ctx context.Context) error {
	for _, finding := range f.open {
		finding.Lasting = true
		if finding.Effect != Down && finding.Effect != BelowBudget {
			continue
		}
		own := *f.standing(finding.Workload)
		own.idle = slices.DeleteFunc(slices.Clone(own.idle), func(pod *corev1.Pod) bool {
			return f.company.Has(pod.Spec.NodeName) && pod.Spec.NodeName != f.question.Name
		})
		causes, err := f.explain(ctx, finding.Workload, &own)
		if err != nil {
			return err
		}
		finding.because(causes...)
	}
	return nil
}
