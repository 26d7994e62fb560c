package pods

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// waits wakes pods when something that they need changes. It knows a thing by its key alone: waking
// a pod for a namesake of another kind does no harm.
type waits struct {
	queue *runner.Queue

	mu      sync.Mutex
	byThing map[kube.Key]sets.Set[kube.Key]
	byPod   map[kube.Key][]kube.Key
}

func newWaits(queue *runner.Queue) *waits {
	return &waits{queue: queue, byThing: map[kube.Key]sets.Set[kube.Key]{}, byPod: map[kube.Key][]kube.Key{}}
}

// add must be called before the thing is looked at, or its change could slip through.
func (w *waits) add(pod, thing kube.Key) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byThing[thing] == nil {
		w.byThing[thing] = sets.New[kube.Key]()
	}
	if !w.byThing[thing].Has(pod) {
		w.byThing[thing].Insert(pod)
		w.byPod[pod] = append(w.byPod[pod], thing)
	}
}

func (w *waits) clear(pod kube.Key) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, thing := range w.byPod[pod] {
		if w.byThing[thing].Delete(pod).Len() == 0 {
			delete(w.byThing, thing)
		}
	}
	delete(w.byPod, pod)
}

func (w *waits) wake(thing kube.Key) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for pod := range w.byThing[thing] {
		w.queue.Add(pod)
	}
}
