package runner

import (
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Retries. The first few follow at once, since as a rule the cause was a view that has been
// refreshed since. Then the pause doubles, in cluster time.
const (
	promptRetries = 5
	firstBackoff  = 20 * time.Millisecond
	lastBackoff   = time.Minute
)

// backOff returns the pause before a failed key is tried again, no longer than it asked for itself.
func (q *Queue) backOff(key kube.Key, state *keyState, asked time.Duration, err error) time.Duration {
	state.failures++
	q.failures.Inc()
	q.log.log(key, state.failures, err)
	late := state.failures - 1
	if outdated(err) {
		late -= promptRetries
		if late < 0 {
			return 0
		}
	}
	pause := min(firstBackoff<<min(late, 20), lastBackoff)
	if asked > 0 {
		return min(asked, pause)
	}
	return pause
}

// outdated reports whether an error only says that someone else wrote first.
func outdated(err error) bool {
	var joined interface{ Unwrap() []error }
	if errors.As(err, &joined) {
		for _, one := range joined.Unwrap() {
			if outdated(one) {
				return true
			}
		}
	}
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}
