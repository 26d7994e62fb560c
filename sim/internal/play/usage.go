package play

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/sim/internal/view"
)

// usage is what the kubelet's meter says of a scope at one moment, in cores.
type usage struct {
	unmet float64
	// loaded says that some Load asks for CPU.
	loaded bool
	// used and requested are those of the running pods that have a request.
	used, requested float64
}

// A reading is the meter's, for all scopes.
type reading struct {
	*view.Cluster
	pods  map[kube.Key]*kubeletapi.PodUsage
	moves bool
}

func takeReading(c *view.Cluster) *reading {
	usage := c.Meter(kube.Key{}, labels.Everything())
	r, all := &reading{c, map[kube.Key]*kubeletapi.PodUsage{}, !usage.SteadyUntil.After(c.Now())}, usage.Pods
	for i, pod := range all {
		r.pods[kube.Key{Namespace: pod.Namespace, Name: pod.Name}] = &all[i]
	}
	return r
}

// meter reads the scope's usage. Unless a dump has measured it, the default of a container is none to judge by.
func (s *scope) meter(c *census, r *reading, measured bool) {
	s.usage = usage{}
	var used, requested int64
	for i, pod := range c.pods {
		if metered := r.pods[kube.KeyOf(pod)]; metered != nil && s.picks(c.workloads[i], pod.Labels) {
			if request := c.requests[i].MilliCPU; request > 0 {
				requested += request
				for _, container := range metered.Containers {
					used, measured = used+container.MilliCPU, measured || container.MilliCPU != behaviour.DefaultMilliCPU
				}
			}
		}
	}
	s.used, s.requested = float64(used)/1000, float64(requested)/1000
	for _, load := range c.Loads.List() {
		if slices.ContainsFunc(load.Spec.Points, func(p miniplanev1.LoadPoint) bool { return p.CPU != nil }) {
			s.unmet += s.unmetOf(load, r)
		}
	}
	if requested > 0 && (measured || s.loaded) {
		s.found.Insert(someRequest)
	}
}

// unmetOf returns the cores that a Load asks of the scope's pods in vain. A pod that is Ready gets its share
// even if its node has died. While none is Ready, all is unmet.
func (s *scope) unmetOf(load *miniplanev1.Load, r *reading) float64 {
	key := kube.KeyOf(load)
	if s.Selector.Selector == nil && s.Workload == "" && cmp.Or(s.Namespace, load.Namespace) == load.Namespace {
		s.loads.Insert(key)
	}
	var sharers, unserved float64
	for _, pod := range r.Selected(load.Namespace, load.Spec.Selector) {
		picked := s.picks(r.WorkloadOf(pod), pod.Labels)
		if picked {
			s.loads.Insert(key)
		}
		if !podstate.InService(pod) {
			continue
		}
		sharers++
		if picked && !r.Serving(pod) {
			unserved++
		} else if picked {
			unserved += 1 - ptr.Deref(r.pods[kube.KeyOf(pod)], kubeletapi.PodUsage{}).Served
		}
	}
	if !s.loads.Has(key) {
		return 0
	}
	s.found.Insert(someLoad)
	s.loaded = true
	demand := behaviour.DemandOf(load, r.Now()).CPU
	if sharers == 0 {
		return demand
	}
	return demand * unserved / sharers
}
