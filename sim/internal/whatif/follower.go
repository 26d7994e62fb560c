package whatif

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/sim/internal/play"
	"github.com/miniplane/miniplane/sim/internal/view"
)

// A follower answers one question, by comparing each moment with the one before the question was put.
type follower struct {
	*tally
	before, now map[view.Workload]*standing
	guards      []guard
	// lenient has the budgets that allowed an eviction to begin with.
	lenient sets.Set[types.UID]
	zoneOf  map[string]string
	// unwell has the nodes that were not Ready to begin with, which no drain can empty.
	unwell sets.Set[string]

	began  time.Time
	looked time.Duration
	// open has the findings that hold at this moment, and judged the pods whose wait has been looked into.
	open   []*Finding
	judged sets.Set[types.UID]
}

// A guard is a budget as it stood.
type guard struct {
	budget   *policyv1.PodDisruptionBudget
	workload view.Workload
	// needed is no more than it had, since a budget that was broken already is no question's doing.
	needed int
}

func (f *follower) look(ctx context.Context, m play.Moment) (enough bool, err error) {
	if m.At < f.options.begin() {
		if m.At == f.options.begin()-time.Second {
			f.begin()
		}
		return false, nil
	}
	for _, finding := range f.open {
		finding.Seconds += (m.At - f.looked).Seconds()
	}
	f.looked, f.open = m.At, nil
	if m.Changed || f.now == nil {
		f.now = f.standings()
	}
	f.followWorkloads()
	f.followBudgets()
	if err := errors.Join(f.followRoom(ctx), f.followBlocks(ctx, m.Blocked)); err != nil {
		return false, err
	}
	short := f.short()
	q, passed := f.question, m.At-f.options.begin()
	if q.Topic == drained && !m.Busy {
		q.span = min(q.span, passed+q.patience)
	}
	if passed < q.span && (m.Busy || len(short)+len(f.open) > 0) {
		return false, nil
	}
	q.Short = short
	return true, f.end(ctx)
}

func (f *follower) begin() {
	f.began, f.lenient = f.Now(), sets.New[types.UID]()
	f.before, f.zoneOf, f.unwell, f.judged = f.standings(), map[string]string{}, sets.New[string](), sets.New[types.UID]()
	for _, node := range f.Nodes.List() {
		if !machine.Ready(node) {
			f.unwell.Insert(node.Name)
		} else if machine.Computes(node) || f.Pods.Count(kube.PodsByNode, node.Name) > 0 {
			f.zoneOf[node.Name] = node.Labels[corev1.LabelTopologyZone]
		}
	}
	for _, budget := range f.budgets.List() {
		if budget.Status.DisruptionsAllowed > 0 {
			f.lenient.Insert(budget.UID)
		}
		if pods, serving := f.guarded(budget); serving > 0 {
			f.guards = append(f.guards, guard{budget, f.WorkloadOf(pods[0]), min(int(budget.Status.DesiredHealthy), serving)})
		}
	}
}

// standing returns how a workload is now. It may have gone altogether, or want no pods.
func (f *follower) standing(w view.Workload) *standing {
	return cmp.Or(f.now[w], &standing{replaced: f.before[w] != nil && f.before[w].replaced})
}

// lacks returns how many of the pods that served a workload has lost, and still wants.
func (f *follower) lacks(w view.Workload) int {
	had, now := len(f.before[w].serving), f.standing(w)
	// A DaemonSet wants no pod on a lost node, but its Service does.
	if f.before[w].replaced && (w.Kind != view.DaemonSet || len(now.serving) > 0) {
		had = min(had, now.wanted)
	}
	return max(had-len(now.serving), 0)
}

func (f *follower) followWorkloads() {
	for w, before := range f.before {
		if f.lacks(w) == 0 {
			continue
		}
		// In a drain its operator would have replaced one pod before the next was evicted.
		inTurn := before.foreign(w) && f.question.Topic == drained &&
			slices.ContainsFunc(before.serving, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != before.serving[0].Spec.NodeName })
		switch key := (findingKey{workload: w, effect: Down}); {
		case len(f.standing(w).serving) == 0 && !inTurn && !before.mayEnd:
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
		current, ok := f.budgets.Get(kube.KeyOf(g.budget))
		if !ok {
			continue
		}
		// An autoscaler that adds pods raises what some budgets ask for, before those pods can serve.
		needed := min(g.needed, int(current.Status.DesiredHealthy))
		if _, serving := f.guarded(current); serving < needed {
			f.open = append(f.open, f.belowBudget(g.workload, current, needed, serving, Cause{
				"it loses more pods at once than its budget has to spare", "run more replicas, " + spreadOver(f.question.Topic) + ", or loosen the budget",
			}))
		}
	}
}

func (f *follower) followRoom(ctx context.Context) error {
	growing := slices.ContainsFunc(f.Groups.List(), func(group *miniplanev1.NodeGroup) bool {
		return group.Status.Replicas < group.Spec.Replicas && !group.Spec.OutOfStock
	})
	cluster := sync.OnceValue(f.placement)
	for w, s := range f.now {
		key := findingKey{workload: w, effect: NoRoom}
		waiting := slices.DeleteFunc(slices.Clone(s.waiting), func(pod *corev1.Pod) bool { return !pod.CreationTimestamp.After(f.began) })
		if len(waiting) == 0 {
			continue
		}
		oldest := slices.MinFunc(waiting, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		if age := f.Now().Sub(oldest.CreationTimestamp.Time); f.found[key] == nil && age >= roomWait && !growing && !f.judged.Has(oldest.UID) {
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

// short names the workloads that have fewer pods than they had, or some that wait.
func (f *follower) short() (lines []string) {
	for w := range f.before {
		if now := f.standing(w); f.lacks(w) > 0 || len(now.waiting) > len(f.before[w].waiting) {
			lines = append(lines, fmt.Sprintf("%s has %d of %d pods", w, len(now.serving), max(now.wanted, len(f.before[w].serving))))
		}
	}
	slices.Sort(lines)
	return lines
}

// end says of each finding that still holds why it does.
func (f *follower) end(ctx context.Context) error {
	for _, finding := range f.open {
		finding.Lasting = true
		if finding.Effect != Down && finding.Effect != BelowBudget {
			continue
		}
		causes, err := f.explain(ctx, finding.Workload, f.standing(finding.Workload))
		if err != nil {
			return err
		}
		finding.because(causes...)
	}
	return nil
}
