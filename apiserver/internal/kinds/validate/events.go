package validate

import (
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Event checks an event of the core group.
func Event(event *corev1.Event) field.ErrorList {
	var r report
	about := event.InvolvedObject.Namespace
	atHome := event.Namespace == metav1.NamespaceDefault || event.Namespace == metav1.NamespaceSystem && !event.EventTime.IsZero()
	if about == "" && !atHome || about != "" && about != event.Namespace && event.EventTime.IsZero() {
		r.invalid(field.NewPath("involvedObject", "namespace"), about, "does not match event.namespace")
	}
	if !event.EventTime.IsZero() {
		r.reporter(event.ReportingController, event.ReportingInstance, event.Action, event.Reason, event.Message)
	}
	return r.errs
}

func (r *report) reporter(controller, instance, action, reason, message string) {
	r.present(field.NewPath("reportingComponent"), controller)
	r.each(field.NewPath("reportingComponent"), controller, validation.IsQualifiedName(controller))
	r.present(field.NewPath("reportingInstance"), instance)
	r.present(field.NewPath("action"), action)
	r.present(field.NewPath("reason"), reason)
	if len(message) > 1024 {
		r.invalid(field.NewPath("message"), "", "can have at most 1024 characters")
	}
}

// StrictEvent checks a new event of the group events.k8s.io.
func StrictEvent(event *eventsv1.Event) field.ErrorList {
	var r report
	if event.ResourceVersion != "" {
		return nil
	}
	if event.EventTime.IsZero() {
		r.required(field.NewPath("eventTime"), "")
	} else {
		r.reporter(event.ReportingController, event.ReportingInstance, event.Action, event.Reason, event.Note)
	}
	if event.Type != corev1.EventTypeNormal && event.Type != corev1.EventTypeWarning {
		r.invalid(field.NewPath("type"), event.Type, "must be Normal or Warning")
	}
	return r.errs
}

// StrictEventUpdate lets only an event's series and metadata change.
func StrictEventUpdate(event, old *eventsv1.Event) field.ErrorList {
	return check(func(r *report) {
		immutable(r, field.NewPath("involvedObject"), event.Regarding, old.Regarding)
		immutable(r, field.NewPath("reason"), event.Reason, old.Reason)
		immutable(r, field.NewPath("message"), event.Note, old.Note)
		immutable(r, field.NewPath("type"), event.Type, old.Type)
		immutable(r, field.NewPath("action"), event.Action, old.Action)
		immutable(r, field.NewPath("reportingController"), event.ReportingController, old.ReportingController)
		immutable(r, field.NewPath("reportingInstance"), event.ReportingInstance, old.ReportingInstance)
	})
}
