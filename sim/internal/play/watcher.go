package play

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/sim/internal/dump"
	"github.com/miniplane/miniplane/sim/internal/scenario"
	"github.com/miniplane/miniplane/sim/internal/view"
)

// A watcher records a run.
type watcher struct {
	*view.Cluster
	spec *scenario.Spec
	// dump is empty unless the run starts as one.
	dump   *dump.Dump
	judges []*judge
	// scopes has whole, and each that an expectation is narrowed to.
	whole  *scope
	scopes map[string]*scope
	census *census

	workloadHealth, groupHealth healthLog

	looked, nextSample, nextPoint, nextTick time.Duration
	// demands has the CPU of each Load at the last look, and unselecting the selectors of those that have yet to select a pod.
	demands []float64
	// loadsMove says that time alone changes a demand, and usageMoves what pods use, which commands and requests change without news.
	loadsMove, usageMoves bool
	unselecting           map[kube.Key]string
	selecting             sets.Set[types.UID]
	unpriced              sets.Set[string]
	// usedHours and requestedHours are in cores.
	usedHours, requestedHours float64

	// mu guards the decisions, which the caches' handlers add to.
	mu     sync.Mutex
	result Result
}

func newWatcher(s *scenario.Scenario, c *view.Cluster) *watcher {
	w := &watcher{
		Cluster: c, spec: &s.Spec, dump: cmp.Or(s.Spec.Dump, &dump.Dump{}), whole: newScope(scenario.Scope{}), unselecting: map[kube.Key]string{}, selecting: sets.New[types.UID](), unpriced: sets.New[string](),
		workloadHealth: healthLog{}, groupHealth: healthLog{},
		result: Result{Name: s.Metadata.Name, Duration: s.Spec.Duration.Seconds(), Verdicts: []Verdict{}, Decisions: []Decision{}},
	}
	w.scopes = map[string]*scope{"": w.whole}
	for at := time.Duration(0); at < s.Spec.Duration.Duration; at += s.Spec.SampleEvery.Duration {
		c.StopAt(at)
	}
	for i, e := range s.Spec.Expect {
		key := e.Namespace + e.Scope.String()
		w.scopes[key] = cmp.Or(w.scopes[key], newScope(e.Scope))
		w.judges = append(w.judges, &judge{Expectation: &s.Spec.Expect[i], scope: w.scopes[key]})
		c.StopAt(e.From.Duration)
		c.StopAt(e.Until.Duration)
	}
	view.Follow(c, kube.PodProfiles) // they say what pods use
	// Decisions are read from the objects where they can be, since events are thinned out.
	c.Autoscalers.OnChange(func(old, current *autoscalingv2.HorizontalPodAutoscaler) {
		if old != nil && current != nil && !old.Status.LastScaleTime.Equal(current.Status.LastScaleTime) {
			w.decided("replicas", fmt.Sprintf("%s: %d → %d replicas", view.ShortName(current.Namespace, current.Spec.ScaleTargetRef.Name), current.Status.CurrentReplicas, current.Status.DesiredReplicas))
		}
	})
	c.Groups.OnChange(func(old, current *miniplanev1.NodeGroup) {
		if old != nil && current != nil && old.Spec.Replicas != current.Spec.Replicas {
			w.decided("nodes", fmt.Sprintf("%s: %d → %d nodes", current.Name, old.Spec.Replicas, current.Spec.Replicas))
		}
	})
	kube.CacheOf(c.Caches, kube.Events).OnChange(func(_, event *corev1.Event) {
		if event != nil && strings.HasSuffix(event.Reason, "ByVPA") {
			w.decided("requests", view.ShortName(event.Namespace, event.InvolvedObject.Name)+": "+event.Reason)
		}
	})
	return w
}

func (w *watcher) decided(of, text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if at := w.Elapsed(); at > 0 {
		w.result.Decisions = append(w.result.Decisions, Decision{at.Seconds(), of, text})
	}
}

// look takes in the settled cluster.
func (w *watcher) look(m Moment) {
	for _, done := range m.Done {
		w.decided("step", done)
	}
	w.pass(m.At)
	sampled := m.At >= w.nextSample || m.At >= w.spec.Duration.Duration
	w.measure(m.Changed || w.census == nil, sampled)
	summary := &w.result.Summary
	summary.MostNodes, summary.MostPods = max(summary.MostNodes, w.whole.Nodes), max(summary.MostPods, w.whole.Pods)
	summary.MostPending, summary.MostUnmetCPU = max(summary.MostPending, w.whole.PendingPods), max(summary.MostUnmetCPU, w.whole.unmet)
	for _, j := range w.judges {
		j.look(w.Now(), m.At)
	}
	if sampled {
		w.sample(m.At)
	}
	if w.nextTick <= m.At && w.drifts() {
		now := w.Now()
		w.nextTick = m.At + now.Truncate(lookEvery).Add(lookEvery).Sub(now)
		w.StopAt(w.nextTick)
	}
}

// lookEvery is how often a run is looked at while time alone changes a measure.
const lookEvery = 10 * time.Second

func (w *watcher) drifts() bool {
	return w.loadsMove || w.usageMoves || slices.ContainsFunc(w.judges, func(j *judge) bool {
		s := j.scope
		return j.broken == nil && !j.Sometime && j.Of == scenario.Cost && s.pricePerHour > 0 ||
			j.Sometime && !j.met && (j.Of == scenario.Cost || j.Of.IsTime() && (s.oldestPending != nil || s.atMax != ""))
	})
}

// pass accounts for the time since the last look, in which what was true then has held.
func (w *watcher) pass(at time.Duration) {
	span, summary := at-w.looked, &w.result.Summary
	w.looked = at
	for _, s := range w.scopes {
		s.pass(span)
	}
	summary.NodeHours += float64(w.whole.Nodes) * span.Hours()
	summary.UnmetCPUHours += w.whole.unmet * span.Hours()
	w.usedHours, w.requestedHours = w.usedHours+w.whole.used*span.Hours(), w.requestedHours+w.whole.requested*span.Hours()
	summary.LongestPending = max(summary.LongestPending, w.whole.pendingFor(w.Now()))
	for _, j := range w.judges {
		j.wait(w.Now(), at)
	}
}

// measure brings the scopes up to date, as far as they may be out of it.
func (w *watcher) measure(changed, sampled bool) {
	if changed {
		w.census = takeCensus(w.Cluster, cmp.Or(w.census, &census{}), w.dump.Unreplaced)
		for _, s := range w.scopes {
			s.count(w.census)
		}
		w.unpriced.Insert(w.whole.unpriced...)
		w.workloadHealth.observe(w.looked, w.census.workloadCounts())
		w.groupHealth.observe(w.looked, w.census.groupCounts())
	}
	if moved := w.followLoads(); changed || moved || sampled || w.usageMoves {
		r := takeReading(w.Cluster)
		w.usageMoves = r.moves
		for _, s := range w.scopes {
			s.meter(w.census, r, w.dump.Measured)
		}
	}
}

// followLoads reports whether their demand has moved. It has the run stop where one turns, so that no peak is missed.
func (w *watcher) followLoads() (moved bool) {
	var demands []float64
	w.loadsMove = false
	for _, load := range w.Loads.List() {
		demand := behaviour.DemandOf(load, w.Now())
		demands, w.loadsMove = append(demands, demand.CPU), w.loadsMove || !demand.SteadyUntil(load, w.Now()).After(w.Now())
		if next, ok := behaviour.NextPoint(load, w.Now()); ok {
			if at := w.looked + next.Sub(w.Now()); w.nextPoint <= w.looked || at < w.nextPoint {
				w.nextPoint = at
				w.StopAt(at)
			}
		}
		switch {
		case w.selecting.Has(load.UID):
		case len(w.Selected(load.Namespace, load.Spec.Selector)) > 0:
			w.selecting.Insert(load.UID)
			delete(w.unselecting, kube.KeyOf(load))
		default:
			w.unselecting[kube.KeyOf(load)] = metav1.FormatLabelSelector(load.Spec.Selector)
		}
	}
	moved, w.demands = !slices.Equal(demands, w.demands), demands
	return moved
}

func (w *watcher) sample(at time.Duration) {
	w.nextSample += w.spec.SampleEvery.Duration
	sample := w.whole.Sample
	sample.At, sample.Cost, sample.UnmetCPU = at.Seconds(), w.whole.cost, w.whole.unmet
	for _, load := range w.Loads.List() {
		demand := behaviour.DemandOf(load, w.Now())
		sample.CPUDemand, sample.MemoryDemand = sample.CPUDemand+demand.CPU, sample.MemoryDemand+demand.Memory
	}
	w.result.Samples = append(w.result.Samples, sample)
}

func (w *watcher) finish() *Result {
	w.mu.Lock()
	defer w.mu.Unlock()
	result := w.result
	slices.SortFunc(result.Decisions, func(a, b Decision) int {
		return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(b.Of, a.Of), cmp.Compare(a.Text, b.Text))
	})
	result.Decisions = slices.Clone(slices.Compact(result.Decisions))
	result.Summary.Cost, result.Summary.TimeAtMaxReplicas = w.whole.cost, w.whole.timeAtMax
	if w.requestedHours > 0 {
		result.Summary.CPUUtilization = 100 * w.usedHours / w.requestedHours
	}
	result.Workloads, result.Groups = w.workloadHealth.finish(w.looked), w.groupHealth.finish(w.looked)
	// Every cluster has this group, also one that was asked to have none of its nodes.
	result.Groups = slices.DeleteFunc(result.Groups, func(h Health) bool { return h.Name == miniplanev1.DefaultNodeGroup && h.Most == 0 })
	result.Notes = slices.Clone(w.dump.Account)
	for _, doubt := range w.dump.Doubts {
		result.Notes = append(result.Notes, Warning+doubt)
	}
	for _, step := range w.spec.Steps {
		if step.Load != nil {
			result.Notes = append(result.Notes, step.Load.Understood...)
		}
	}
	if w.whole.found.Has(somePrice) {
		result.Summary.Unpriced = sets.List(w.unpriced)
	}
	for _, line := range w.whole.idleAutoscalers() {
		result.Notes = append(result.Notes, Warning+line)
	}
	for _, j := range w.judges {
		result.Verdicts = append(result.Verdicts, j.verdict(w.spec.Duration.Duration))
	}
	for _, key := range slices.SortedFunc(maps.Keys(w.unselecting), func(a, b kube.Key) int { return cmp.Compare(a.String(), b.String()) }) {
		result.Verdicts = append(result.Verdicts, Verdict{
			Expectation: "the Load " + view.ShortName(key.Namespace, key.Name) + " has pods",
			Why:         fmt.Sprintf("it never selected a pod: %s matched nothing in namespace %s", w.unselecting[key], key.Namespace),
		})
	}
	return &result
}
