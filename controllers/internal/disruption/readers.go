package disruption

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// readers holds, by a workload's UID, the budgets that have read its scale since it last changed.
type readers struct {
	mu      sync.Mutex
	budgets map[types.UID]sets.Set[kube.Key]
}

// add must come before the scale is read, or a change could slip through.
func (r *readers) add(workload types.UID, budget kube.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.budgets[workload] == nil {
		r.budgets[workload] = sets.New[kube.Key]()
	}
	r.budgets[workload].Insert(budget)
}

func (r *readers) take(workload types.UID) sets.Set[kube.Key] {
	r.mu.Lock()
	defer r.mu.Unlock()
	budgets := r.budgets[workload]
	delete(r.budgets, workload)
	return budgets
}
