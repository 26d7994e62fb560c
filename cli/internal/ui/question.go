package ui

import (
	"fmt"
	"net/http"
	"strconv"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// A refusal is an answer of no that does not come from the cluster.
type refusal string

func (r refusal) Error() string { return string(r) }

func refuse(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

// A question is one request of the page.
type question struct {
	*http.Request
	// world is the cluster at the revision in the parameter at, which makes past true, or else now.
	world *mirror.World
	past  bool
	at    int64
	// stale is why the world may be out of date.
	stale error
	// limit is how many rows of each list are wanted.
	limit int

	// id and kind are those of the object that it is about, which need not exist.
	id   mirror.ID
	kind *mirror.Kind
}

// rowsAtFirst is the limit until the reader asks for more.
const rowsAtFirst = 100

func (s *server) read(r *http.Request) (q question, err error) {
	q = question{Request: r, past: r.FormValue("at") != "", limit: rowsAtFirst}
	q.world, q.stale = s.mirror.Now()
	if q.world == nil {
		return q, q.stale
	}
	if limit, err := strconv.Atoi(r.FormValue("limit")); err == nil && limit > 0 {
		q.limit = limit
	}
	if q.past {
		if q.at, err = strconv.ParseInt(r.FormValue("at"), 10, 64); err != nil {
			return q, refuse("The address has at=%s, which is no revision.", r.FormValue("at"))
		}
		q.world = q.world.At(q.at)
	}
	q.world = q.world.AsOf(s.timeAt(q.world.History, q.world.Revision, !q.past))
	return q, nil
}

// about is answer for a request that names an object by kind, namespace and name.
func about[T any](s *server, produce func(question) (T, error)) http.Handler {
	return answer(s, func(q question) (none T, _ error) {
		q.id = mirror.ID{Kind: q.FormValue("kind"), Namespace: q.FormValue("namespace"), Name: q.FormValue("name")}
		q.kind = q.world.Kinds[q.id.Kind]
		switch {
		case q.kind == nil:
			return none, refuse("The cluster stores no kind %q.", q.id.Kind)
		case q.id.Name == "" || q.kind.Namespaced != (q.id.Namespace != "") || len(content.IsPathSegmentName(q.id.Name))+len(content.IsPathSegmentName(q.id.Namespace)) > 0:
			return none, refuse("No object can have the name %s.", q.id)
		}
		return produce(q)
	})
}

// present guards what the journal has no record of, and whatever writes.
func present[T any](produce func(question) (T, error)) func(question) (T, error) {
	return func(q question) (none T, _ error) {
		if q.past {
			return none, refuse("This is only of the present. Go back to Now for it.")
		}
		return produce(q)
	}
}

func (q question) path(subresource ...string) string {
	return kube.Path(q.kind.GVR(), q.id.Key(), subresource...)
}

// object returns the one that the question is about, or says why there is none.
func (q question) object() (*mirror.Object, error) {
	switch o := q.world.Get(q.id); {
	case o != nil:
		return o, nil
	case !q.kind.Journaled:
		return nil, refuse("The journal does not hold objects of the kind %s.", q.kind.Kind)
	case !q.world.Sees(q.id):
		return nil, refuse("You may not list objects of the kind %s there.", q.kind.Kind)
	case q.past:
		return nil, refuse("%s did not exist at that time.", q.id)
	}
	return nil, refuse("%s does not exist.", q.id)
}
