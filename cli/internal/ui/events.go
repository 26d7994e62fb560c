package ui

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

type eventView struct {
	Time    time.Time `json:"time"`
	Type    string    `json:"type"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	// It has happened Count times Since.
	Count int32     `json:"count"`
	Since time.Time `json:"since"`
	// Earlier says that it is about another object, which had this name before.
	Earlier bool `json:"earlier"`
}

// events returns the latest first.
func (s *server) events(q question) (list[eventView], error) {
	about := fields.AndSelectors(fields.OneTermEqualSelector("involvedObject.kind", q.kind.Kind), fields.OneTermEqualSelector("involvedObject.name", q.id.Name))
	events, err := kube.For(s.client, kube.Events).List(q.Context(), q.id.Namespace, metav1.ListOptions{FieldSelector: about.String()})
	var views []eventView
	for _, e := range slices.Backward(events) {
		ref := e.InvolvedObject
		if ref.APIVersion != "" && mirror.KindID(ref.APIVersion, ref.Kind) != q.id.Kind {
			continue
		}
		since := cmp.Or(e.FirstTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time)
		view := eventView{Time: cmp.Or(e.LastTimestamp.Time, since), Type: e.Type, Reason: e.Reason, Message: e.Message, Count: max(e.Count, 1), Since: since}
		if e.Series != nil {
			view.Time, view.Count = e.Series.LastObservedTime.Time, e.Series.Count
		}
		// A kubelet gives its node's name for its UID.
		if o := q.world.Get(q.id); o != nil {
			view.Earlier = !slices.Contains([]types.UID{"", o.UID, types.UID(o.Name)}, ref.UID)
		}
		views = append(views, view)
	}
	slices.SortStableFunc(views, func(a, b eventView) int { return b.Time.Compare(a.Time) })
	return cut(views, q.limit), err
}
