package clusterautoscaler

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
)

// A roster keeps the pods that count from one scan to the next, so that a scan reads only the nodes whose pods have changed.
type roster struct {
	cutoff int
	// bound is by node.
	bound   map[string][]*placement.Pod
	unbound []*placement.Pod
	// ready has what isReady said of the last scan's nodes.
	ready map[*corev1.Node]bool
	// cluster is as the last scan's simulations left it.
	cluster *placement.Cluster

	mu sync.Mutex
	// stale names nodes, and with "" the unbound pods.
	stale sets.Set[string]
}

func newRoster(o *settings, objects placement.Objects) *roster {
	return &roster{
		cutoff: o.ExpendablePodsPriorityCutoff, bound: map[string][]*placement.Pod{}, stale: sets.New[string](),
		cluster: placement.NewCluster(objects, placement.Options{}),
	}
}

// note is a handler of the pods' cache.
func (r *roster) note(old, current *corev1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, pod := range [...]*corev1.Pod{old, current} {
		if pod != nil {
			r.stale.Insert(pod.Spec.NodeName)
		}
	}
}

// refresh reads the pods of the stale nodes.
func (r *roster) refresh(podsOn func(node string) []*corev1.Pod) {
	r.mu.Lock()
	stale := r.stale
	r.stale = sets.New[string]()
	r.mu.Unlock()
	for node := range stale {
		if node == "" {
			r.unbound = r.prepare(podsOn(node), r.unbound)
			continue
		}
		r.bound[node] = r.prepare(podsOn(node), r.bound[node])
		if len(r.bound[node]) == 0 {
			delete(r.bound, node)
		}
	}
}

// prepare returns those of some pods that count, with what is known of them already.
func (r *roster) prepare(pods []*corev1.Pod, known []*placement.Pod) (prepared []*placement.Pod) {
	same := make(map[*corev1.Pod]*placement.Pod, len(known))
	for _, p := range known {
		same[p.Pod] = p
	}
	for _, pod := range slices.DeleteFunc(pods, podstate.Terminal) {
		p := same[pod]
		if p == nil {
			p = placement.NewPod(pod)
		}
		if int(p.Priority) >= r.cutoff {
			prepared = append(prepared, p)
		}
	}
	return prepared
}
