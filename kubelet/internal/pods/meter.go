package pods

import (
	"cmp"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
)

// A meter reads usage. It keeps what it has read of each node until the news tells of a change there, so that
// a further reading only adds up the Loads anew.
type meter struct {
	m    *Manager
	news *news

	mu  sync.Mutex
	now time.Time
	// call counts the times that it was locked, and round the times that the Loads' shares may have changed.
	call, round uint64
	sheets      map[string]*sheet
	// readings has those of the sheets, which spares a pod's lookups by name.
	readings map[*corev1.Pod]*reading
}

// A sheet is what the pods of one node use.
type sheet struct {
	readings []*reading
	milliCPU int64
	// lively says that something in them runs or serves, of which there is no news.
	lively      bool
	call, round uint64
	steadyUntil time.Time
}

// A reading is what a running pod uses.
type reading struct {
	pod        *corev1.Pod
	sheet      *sheet
	worker     *podWorker
	containers []containerReading
	shares     []*share
	// part is 1 if it takes its shares, and 0 if it is not in service.
	part float64
	// loadMilliCPU and loadMemory are its share of the Loads.
	loadMilliCPU, loadMemory int64
}

type containerReading struct {
	name string
	lifecycle.Usage
	// own is its usage without any Load, on a node of its own. first says that Loads fall to it.
	own   lifecycle.Usage
	first bool
}

// lock begins a reading, at one moment.
func (t *meter) lock() (unlock func()) {
	t.mu.Lock()
	now, stale := t.m.r.Clock.Now(), t.news.take()
	t.call++
	if !now.Equal(t.now) || stale.shares || t.m.host.Joined {
		t.now = now
		t.round++
	}
	if stale.all {
		clear(t.sheets)
		clear(t.readings)
	}
	for node := range stale.nodes {
		t.drop(node)
	}
	return t.mu.Unlock
}

func (t *meter) drop(node string) {
	if s := t.sheets[node]; s != nil {
		for _, r := range s.readings {
			delete(t.readings, r.pod)
		}
		delete(t.sheets, node)
	}
}

// pod returns the sheet of a pod's node, and its reading, which is nil unless some of its containers run there.
func (t *meter) pod(pod *corev1.Pod) (*sheet, *reading) {
	if r := t.readings[pod]; r != nil && !r.sheet.lively {
		return t.addUp(r.sheet), r
	}
	s := t.node(pod.Spec.NodeName)
	if at := slices.IndexFunc(s.readings, func(r *reading) bool { return r.pod.UID == pod.UID }); at >= 0 {
		return s, s.readings[at]
	}
	return s, nil
}

// node returns the sheet of a node of this host. That of a node that is cut off is empty.
func (t *meter) node(name string) *sheet {
	s := t.sheets[name]
	if s == nil || s.lively && s.call != t.call {
		t.drop(name)
		s = t.newSheet(name)
	}
	return t.addUp(s)
}

// addUp brings a sheet's Loads up to date.
func (t *meter) addUp(s *sheet) *sheet {
	if s.round == t.round {
		return s
	}
	s.round, s.steadyUntil = t.round, behaviour.Forever
	if s.lively {
		s.steadyUntil = t.now
	}
	for _, r := range s.readings {
		r.loadMilliCPU, r.loadMemory = t.demand(r)
		for i := range r.containers {
			c := &r.containers[i]
			c.Usage = c.own
			if c.first {
				c.Usage = c.own.With(r.loadMilliCPU, r.loadMemory)
			}
		}
		for _, share := range r.shares {
			s.steadyUntil = earlier(s.steadyUntil, share.steadyUntil)
		}
	}
	shareCPU(s.readings, s.milliCPU)
	return s
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func (t *meter) newSheet(name string) *sheet {
	s := &sheet{call: t.call}
	node, exists := t.m.nodes.Named(name)
	if !exists || behaviour.Silent(node) {
		return s
	}
	s.milliCPU = node.Status.Allocatable.Cpu().MilliValue()
	for _, pod := range t.m.pods.By(kube.PodsByNode, name) {
		if r := t.read(pod); len(r.containers) > 0 {
			s.readings, s.lively = append(s.readings, r), s.lively || r.worker.runtime.Lively()
			r.sheet, t.readings[pod] = s, r
		}
	}
	t.sheets[name] = s
	return s
}

// read returns what a pod would use by itself.
func (t *meter) read(pod *corev1.Pod) *reading {
	r := &reading{pod: pod, worker: t.m.worker(kube.KeyOf(pod))}
	if r.worker == nil || r.worker.uid != pod.UID {
		return r
	}
	r.shares = t.news.sharesOf(pod)
	if podstate.InService(pod) {
		r.part = 1
	}
	r.worker.locked(func() {
		for _, c := range r.worker.state.Containers() {
			if c.Running() {
				r.containers = append(r.containers, containerReading{name: c.Spec.Name, own: c.Usage(), first: c.Spec.Name == pod.Spec.Containers[0].Name})
			}
		}
	})
	return r
}

// shareCPU cuts what containers use down to what their node has, as the kernel does: each may have a part
// in proportion to its request, and what one leaves goes to the others.
func shareCPU(readings []*reading, milliCPU int64) {
	var wanted, weights float64
	for _, r := range readings {
		for i := range r.containers {
			wanted += float64(r.containers[i].MilliCPU)
		}
	}
	if wanted <= float64(milliCPU) {
		return
	}
	var containers []*containerReading
	weight := func(c *containerReading) float64 {
		const leastShares = 2
		return float64(max(c.Requests.Cpu().MilliValue(), leastShares))
	}
	for _, r := range readings {
		for i := range r.containers {
			containers, weights = append(containers, &r.containers[i]), weights+weight(&r.containers[i])
		}
	}
	slices.SortStableFunc(containers, func(a, b *containerReading) int {
		return cmp.Compare(float64(a.MilliCPU)/weight(a), float64(b.MilliCPU)/weight(b))
	})
	for _, c := range containers {
		c.MilliCPU = min(c.MilliCPU, int64(float64(milliCPU)*weight(c)/weights))
		milliCPU, weights = milliCPU-c.MilliCPU, weights-weight(c)
	}
}
