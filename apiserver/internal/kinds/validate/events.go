package validate

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Event checks an event of the core group.
func Event(event *corev1.Event) field.ErrorList { return anyEvent(event, "reportingComponent") }

// EventView checks an event of the group events.k8s.io, in the core group's form.
func EventView(event *corev1.Event) field.ErrorList { return anyEvent(event, "reportingController") }

func anyEvent(event *corev1.Event, reporter string) field.ErrorList {
	var r report
	about, timed := event.InvolvedObject.Namespace, !event.EventTime.IsZero()
	atHome := event.Namespace == metav1.NamespaceDefault || event.Namespace == metav1.NamespaceSystem && timed
	if about == "" && !atHome || about != "" && about != event.Namespace && !timed {
		r.invalid(field.NewPath("involvedObject", "namespace"), about, "does not match event.namespace")
	}
	if !timed {
		return r.errs
	}
	r.present(field.NewPath(reporter), event.ReportingController)
	r.each(field.NewPath(reporter), event.ReportingController, validation.IsQualifiedName(event.ReportingController))
	r.allPresent(nil, "reportingInstance", event.ReportingInstance, "action", event.Action, "reason", event.Reason)
	short := func(name, text string, most int) {
		r.each(field.NewPath(name), "", complain(len(text) > most, fmt.Sprintf("can have at most %d characters", most)))
	}
	short("reportingInstance", event.ReportingInstance, 128)
	short("action", event.Action, 128)
	short("reason", event.Reason, 128)
	short("message", event.Message, 1024)
	return r.errs
}

// StrictEvent checks a new event of the group events.k8s.io, in the core group's form.
func StrictEvent(event *corev1.Event) field.ErrorList {
	var r report
	r.series(event.Series)
	if event.EventTime.IsZero() {
		r.required(field.NewPath("eventTime"), "")
	}
	if event.Type != corev1.EventTypeNormal && event.Type != corev1.EventTypeWarning {
		r.invalid(field.NewPath("type"), "", "has invalid value: "+event.Type)
	}
	for _, part := range []choice{
		{"firstTimestamp", !event.FirstTimestamp.IsZero()}, {"lastTimestamp", !event.LastTimestamp.IsZero()},
		{"count", event.Count != 0}, {"source", event.Source != corev1.EventSource{}},
	} {
		r.each(field.NewPath(part.name), "", complain(part.set, "needs to be unset"))
	}
	return r.errs
}

func (r *report) series(series *corev1.EventSeries) {
	if series == nil {
		return
	}
	r.each(field.NewPath("series.count"), "", complain(series.Count < 2, "should be at least 2"))
	if series.LastObservedTime.IsZero() {
		r.required(field.NewPath("series.lastObservedTime"), "")
	}
}

// StrictEventUpdate lets only an event's series and metadata change.
func StrictEventUpdate(event, old *corev1.Event) field.ErrorList {
	return check(func(r *report) {
		if !equality.Semantic.DeepEqual(event.Series, old.Series) {
			r.series(event.Series)
		}
		immutable(r, field.NewPath("involvedObject"), event.InvolvedObject, old.InvolvedObject)
		immutable(r, field.NewPath("reason"), event.Reason, old.Reason)
		immutable(r, field.NewPath("message"), event.Message, old.Message)
		immutable(r, field.NewPath("source"), event.Source, old.Source)
		immutable(r, field.NewPath("firstTimestamp"), event.FirstTimestamp, old.FirstTimestamp)
		immutable(r, field.NewPath("lastTimestamp"), event.LastTimestamp, old.LastTimestamp)
		immutable(r, field.NewPath("count"), event.Count, old.Count)
		immutable(r, field.NewPath("type"), event.Type, old.Type)
		immutable(r, field.NewPath("eventTime"), event.EventTime, old.EventTime)
		immutable(r, field.NewPath("action"), event.Action, old.Action)
		immutable(r, field.NewPath("related"), event.Related, old.Related)
		immutable(r, field.NewPath("reportingController"), event.ReportingController, old.ReportingController)
		immutable(r, field.NewPath("reportingInstance"), event.ReportingInstance, old.ReportingInstance)
	})
}
