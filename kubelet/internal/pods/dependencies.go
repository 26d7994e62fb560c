package pods

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// dependencies wakes pods when an object that they wait for changes. It knows an object by its key alone:
// waking a pod for one of the same name and another kind does no harm.
type dependencies struct {
	queue *runner.Queue

	mu       sync.Mutex
	byObject map[kube.Key]sets.Set[kube.Key]
	byPod    map[kube.Key][]kube.Key
}

func newDependencies(queue *runner.Queue) *dependencies {
	return &dependencies{queue: queue, byObject: map[kube.Key]sets.Set[kube.Key]{}, byPod: map[kube.Key][]kube.Key{}}
}

// add must be called before the object is looked at, or its change could slip through.
func (d *dependencies) add(pod, object kube.Key) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byObject[object] == nil {
		d.byObject[object] = sets.New[kube.Key]()
	}
	if !d.byObject[object].Has(pod) {
		d.byObject[object].Insert(pod)
		d.byPod[pod] = append(d.byPod[pod], object)
	}
}

func (d *dependencies) clear(pod kube.Key) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, object := range d.byPod[pod] {
		d.byObject[object].Delete(pod)
		if d.byObject[object].Len() == 0 {
			delete(d.byObject, object)
		}
	}
	delete(d.byPod, pod)
}

func (d *dependencies) wake(object kube.Key) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for pod := range d.byObject[object] {
		d.queue.Add(pod)
	}
}
