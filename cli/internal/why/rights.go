package why

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// ifAllowed runs a step that an answer can do without. If the user may not read what it needs, its result is
// dropped, since it would take that to be absent.
func ifAllowed[T any](q *inquiry, step func() T) (result T) {
	if q.err != nil {
		return result
	}
	outcome := step()
	refusal, ok := errors.AsType[*apierrors.StatusError](q.err)
	if !ok || !apierrors.IsForbidden(refusal) {
		return outcome
	}
	what := "all that it needs"
	if details := refusal.Status().Details; details != nil {
		what = cmp.Or(details.Kind, what)
	}
	if !slices.Contains(q.unread, what) {
		q.unread = append(q.unread, what)
	}
	q.err = nil
	return result
}

// getIfAllowed is get that tells an object which is absent from one which the user may not read.
func getIfAllowed[T kube.Object](q *inquiry, kind kube.Kind[T], namespace, name string) (o T, ok, allowed bool) {
	allowed = ifAllowed(q, func() bool {
		o, ok = get(q, kind, namespace, name)
		return true
	})
	return o, ok, allowed
}

// admitGaps adds to an answer what it has had to go without.
func (q *inquiry) admitGaps(finding Finding) Finding {
	if len(q.unread) > 0 {
		finding.Details = append(finding.Details, "not checked, for want of the right to read them: "+strings.Join(q.unread, ", "))
	}
	return finding
}
