package hpa

import (
	"context"
	"sync"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/elide"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// rests has the autoscalers whose ticks a skip leaves out, since each would find what the last has.
// A rest begins before the evaluation that it repeats, so that no change falls between the two.
type rests struct {
	account *elide.Account
	// wake has an autoscaler evaluated on the next tick.
	wake func(kube.Key)

	mu sync.Mutex
	// all is by namespace and name.
	all map[string]map[string]*rest
}

type rest struct {
	target       string
	selector     labels.Selector
	stopWatching func()
}

func (c *controller) followRests(wake func(kube.Key)) {
	rs := &rests{wake: wake, all: map[string]map[string]*rest{}}
	rs.account = c.Account(elide.Debtor{Pay: func(context.Context, kube.Key) error { return nil }, Resume: wake})
	c.rests = rs
	c.allPods.OnEach(func(pod *corev1.Pod) {
		rs.disturb(pod.Namespace, func(_ string, r *rest) bool { return r.selector.Matches(labels.Set(pod.Labels)) })
	})
	c.autoscalers.OnEach(func(a *autoscalingv2.HorizontalPodAutoscaler) {
		rs.disturb(a.Namespace, func(name string, _ *rest) bool { return name == a.Name })
	})
	for _, targets := range []kube.Metadata{
		runner.CachedClient(c.Runner, kube.Deployments), runner.CachedClient(c.Runner, kube.ReplicaSets),
		runner.CachedClient(c.Runner, kube.StatefulSets), runner.CachedClient(c.Runner, kube.ReplicationControllers),
	} {
		targets.Observe(func(old, current metav1.Object) {
			if current == nil {
				current = old
			}
			rs.disturb(current.GetNamespace(), func(_ string, r *rest) bool { return r.target == current.GetName() })
		})
	}
}

func (rs *rests) disturb(namespace string, concerned func(name string, r *rest) bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for name, r := range rs.all[namespace] {
		if concerned(name, r) {
			rs.wake(kube.Key{Namespace: namespace, Name: name})
		}
	}
}

// begin reports whether an autoscaler may rest.
func (rs *rests) begin(a *autoscalingv2.HorizontalPodAutoscaler, selector labels.Selector, meter kubeletapi.Meter) bool {
	key := kube.KeyOf(a)
	if meter == nil || !rs.account.Owe(key) {
		return false
	}
	r := &rest{target: a.Spec.ScaleTargetRef.Name, selector: selector, stopWatching: meter.WatchUsage(key.Namespace, selector, func() { rs.wake(key) })}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.all[key.Namespace] == nil {
		rs.all[key.Namespace] = map[string]*rest{}
	}
	rs.all[key.Namespace][key.Name] = r
	return true
}

func (rs *rests) end(key kube.Key) {
	rs.mu.Lock()
	r := rs.all[key.Namespace][key.Name]
	delete(rs.all[key.Namespace], key.Name)
	if len(rs.all[key.Namespace]) == 0 {
		delete(rs.all, key.Namespace)
	}
	rs.mu.Unlock()
	if r != nil {
		r.stopWatching()
		rs.account.Clear(key)
	}
}

// resume notes that the proposal which an autoscaler has rested on was made on each tick since.
func (m *memory) resume(lastTick time.Time) {
	if m.rested {
		m.proposals[len(m.proposals)-1].at, m.rested = lastTick, false
	}
}
