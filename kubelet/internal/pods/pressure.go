package pods

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/kubelet/internal/annotated"
)

// memory returns what a pod uses, and what it has requested.
func (r *reading) memory() (used, requested int64) {
	for _, c := range r.containers {
		used, requested = used+c.Memory, requested+c.Requests.Memory().Value()
	}
	return used, requested
}

// lacksMemory reports whether a node's pods use more memory than it has for them. A container above its
// own limit counts up to that, since it is killed there.
func (t *meter) lacksMemory(name string) bool {
	node, ok := t.m.nodes.Named(name)
	var used float64
	for _, r := range t.node(name).readings {
		for _, c := range r.containers {
			used += float64(min(c.Memory, cmp.Or(c.MemoryLimit, c.Memory)))
		}
	}
	return ok && used > node.Status.Allocatable.Memory().AsApproximateFloat64()
}

// relievePressure evicts one pod from a node that lacks memory, and looks again when upstream would.
func (m *Manager) relievePressure(_ context.Context, key kube.Key) (time.Duration, error) {
	t := m.meter
	defer t.lock()()
	if !t.lacksMemory(key.Name) {
		return 0, nil
	}
	m.host.NoteMemoryPressure(key.Name)
	again := m.r.UntilTick(memoryCheckEvery, 0)
	candidates := slices.DeleteFunc(slices.Clone(t.node(key.Name).readings), func(r *reading) bool { return podstate.Critical(r.pod) })
	if last, evicted := m.evictedAt[key.Name]; len(candidates) == 0 || evicted && t.now.Sub(last) < memoryCheckEvery {
		return again, nil
	}
	maps.DeleteFunc(m.evictedAt, func(_ string, at time.Time) bool { return t.now.Sub(at) >= memoryCheckEvery })
	m.evictedAt[key.Name] = t.now
	victim := slices.MinFunc(candidates, evictionOrder)
	victim.worker.locked(func() { victim.worker.eviction = cmp.Or(victim.worker.eviction, evictionMessage(victim)) })
	m.queue.Add(victim.worker.key)
	return again, nil
}

// evictionOrder puts first the pods that use more than they request, then those of a lower priority, and then
// those that are furthest above their request.
func evictionOrder(a, b *reading) int {
	excess := func(r *reading) int64 {
		used, requested := r.memory()
		return used - requested
	}
	exceeds := func(r *reading) int64 { return min(max(excess(r), 0), 1) }
	return cmp.Or(
		cmp.Compare(exceeds(b), exceeds(a)),
		cmp.Compare(ptr.Deref(a.pod.Spec.Priority, 0), ptr.Deref(b.pod.Spec.Priority, 0)),
		cmp.Compare(excess(b), excess(a)))
}

func evictionMessage(r *reading) string {
	message := "The node was low on resource: memory. "
	for _, c := range r.containers {
		if request := c.Requests.Memory(); c.Memory > request.Value() {
			message += fmt.Sprintf("Container %s was using %s, request is %s, has larger consumption of memory. ",
				c.name, resource.NewQuantity(c.Memory, resource.BinarySI), request)
		}
	}
	return message
}

// usesMoreMemory reports whether a pod's own memory has grown since it was last asked, and beyond what any
// container has. Most pods never do, and so cost their node no look.
func (w *podWorker) usesMoreMemory() bool {
	var memory int64
	for _, c := range w.state.Containers() {
		if c.Running() {
			memory += max(c.Usage().Memory-annotated.DefaultMemory, 0)
		}
	}
	grown := memory > w.memory
	w.memory = memory
	return grown
}
