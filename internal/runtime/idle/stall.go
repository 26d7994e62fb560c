package idle

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Part is how a long wait tells whether a part is getting anywhere, and what it is stuck on if not.
type Part struct {
	Caches *kube.Caches
	// InHand describes each piece of work that the part is doing.
	InHand func() []string
}

// AddPart has waits look at a part, until remove is called.
func (t *Tracker) AddPart(part *Part) (remove func()) { return add(t, &t.parts, part) }

// Progress returns a number that changes whenever a piece of work ends or a cached object changes.
// One reconcile may rightly take long, as when it empties a large namespace.
func (t *Tracker) Progress() uint64 {
	t.mu.Lock()
	sum, parts := t.begun-uint64(t.count), t.parts
	t.mu.Unlock()
	for _, part := range parts {
		sum += part.Caches.Changes()
	}
	return sum
}

func (t *Tracker) stalled() error {
	t.mu.Lock()
	parts := t.parts
	t.mu.Unlock()
	var work []string
	for _, part := range parts {
		work = append(work, part.InHand()...)
	}
	slices.Sort(work)
	const shown = 5
	if len(work) > shown {
		work = append(work[:shown], fmt.Sprintf("and %d more", len(work)-shown))
	}
	return apierrors.NewServiceUnavailable(fmt.Sprintf("the cluster has made no progress for %s: %s", kube.Patience, strings.Join(work, "; ")))
}
