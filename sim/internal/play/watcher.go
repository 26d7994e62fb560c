package play

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/sim/internal/scenario"
)

// A watcher records a run.
type watcher struct {
	spec   *scenario.Spec
	clock  *clock.Clock
	start  time.Time
	pods   *kube.Cache[*corev1.Pod]
	nodes  *kube.Cache[*corev1.Node]
	groups *kube.Cache[*miniplanev1.NodeGroup]
	loads  *kube.Cache[*miniplanev1.Load]
	judges []*judge

	// changed says that the last measurements are out of date.
	changed    atomic.Bool
	whole      measurements
	looked     time.Duration
	nextSample time.Duration

	// mu guards the decisions, which the caches' handlers add to.
	mu     sync.Mutex
	result Result
}

func newWatcher(s *scenario.Scenario, caches *kube.Caches, clock *clock.Clock, start time.Time) *watcher {
	w := &watcher{
		spec: &s.Spec, clock: clock, start: start,
		pods: kube.CacheOf(caches, kube.Pods), nodes: kube.CacheOf(caches, kube.Nodes),
		groups: kube.CacheOf(caches, kube.NodeGroups), loads: kube.CacheOf(caches, kube.Loads),
		result: Result{Name: s.Metadata.Name, Duration: s.Spec.Duration.Seconds(), Verdicts: []Verdict{}, Decisions: []Decision{}},
	}
	for i := range s.Spec.Expect {
		w.judges = append(w.judges, &judge{Expectation: &s.Spec.Expect[i]})
	}
	for _, cache := range []kube.Metadata{w.pods, w.nodes, w.groups} {
		cache.Observe(func(_, _ metav1.Object) { w.changed.Store(true) })
	}
	// Decisions are read from the objects where they can be, since events are thinned out.
	kube.CacheOf(caches, kube.HorizontalPodAutoscalers).OnChange(func(old, current *autoscalingv2.HorizontalPodAutoscaler) {
		if old != nil && current != nil && !old.Status.LastScaleTime.Equal(current.Status.LastScaleTime) {
			w.decided("replicas", fmt.Sprintf("%s: %d → %d replicas", shortName(current, current.Spec.ScaleTargetRef.Name), current.Status.CurrentReplicas, current.Status.DesiredReplicas))
		}
	})
	w.groups.OnChange(func(old, current *miniplanev1.NodeGroup) {
		if old != nil && current != nil && old.Spec.Replicas != current.Spec.Replicas {
			w.decided("nodes", fmt.Sprintf("%s: %d → %d nodes", current.Name, old.Spec.Replicas, current.Spec.Replicas))
		}
	})
	kube.CacheOf(caches, kube.Events).OnChange(func(_, event *corev1.Event) {
		if event != nil && strings.HasSuffix(event.Reason, "ByVPA") {
			w.decided("requests", shortName(event, event.InvolvedObject.Name)+": "+event.Reason)
		}
	})
	return w
}

// shortName puts an object's namespace before a name, unless that is the default one.
func shortName(o metav1.Object, name string) string {
	return strings.TrimPrefix(o.GetNamespace()+"/"+name, metav1.NamespaceDefault+"/")
}

func (w *watcher) elapsed() time.Duration { return w.clock.Since(w.start) }

func (w *watcher) decided(of, text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if at := w.elapsed(); at > 0 {
		w.result.Decisions = append(w.result.Decisions, Decision{at.Seconds(), of, text})
	}
}

// look takes in the settled cluster.
func (w *watcher) look() {
	at, summary := w.elapsed(), &w.result.Summary
	// What was true at the last look has held until now.
	summary.Cost += w.whole.pricePerHour * (at - w.looked).Hours()
	summary.NodeHours += float64(w.whole.Nodes) * (at - w.looked).Hours()
	summary.LongestPending = max(summary.LongestPending, w.whole.pendingFor(w.clock.Now()))
	for _, j := range w.judges {
		j.wait(w.start, at)
	}
	w.looked = at
	if w.changed.Swap(false) {
		pods, nodes := w.pods.List(), w.nodes.List()
		w.whole = w.count(pods, nodes, &scenario.Expectation{})
		for _, j := range w.judges {
			j.measured = w.whole
			if j.Selector.Selector != nil || j.Namespace != "" {
				j.measured = w.count(pods, nodes, j.Expectation)
			}
		}
	}
	summary.MostNodes, summary.MostPods = max(summary.MostNodes, w.whole.Nodes), max(summary.MostPods, w.whole.Pods)
	summary.MostPending = max(summary.MostPending, w.whole.PendingPods)
	for _, j := range w.judges {
		j.measured.Cost = summary.Cost
		j.look(w.start, at)
	}
	if at < w.nextSample && at < w.spec.Duration.Duration {
		return
	}
	w.nextSample += w.spec.SampleEvery.Duration
	sample := w.whole.Sample
	sample.At, sample.Cost = at.Seconds(), summary.Cost
	for _, load := range w.loads.List() {
		demand := behaviour.DemandOf(load, w.clock.Now())
		sample.CPUDemand, sample.MemoryDemand = sample.CPUDemand+demand.CPU, sample.MemoryDemand+demand.Memory
	}
	w.result.Samples = append(w.result.Samples, sample)
}
