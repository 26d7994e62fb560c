package kinds

import (
	"cmp"
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
)

// Events declares the Event of the core group, as which all events are stored.
var Events = resource.Declare(resource.Spec[*corev1.Event]{
	Names:    namespaced(corev1.SchemeGroupVersion, "Event", "events", "ev"),
	Rules:    resource.Rules{CreateOnUpdate: true, ValidName: pathSegment, AnyFinalizer: true},
	Validate: validate.Event,
	Fields: withReference("involvedObject", func(o *corev1.Event) *corev1.ObjectReference { return &o.InvolvedObject },
		map[string]func(*corev1.Event) string{
			"reason":             func(o *corev1.Event) string { return o.Reason },
			"type":               func(o *corev1.Event) string { return o.Type },
			"source":             func(o *corev1.Event) string { return cmp.Or(o.Source.Component, o.ReportingController) },
			"reportingComponent": func(o *corev1.Event) string { return o.ReportingController },
		}),
	Columns: eventColumns(),
})

var eventsView = resource.Declare(resource.Spec[*eventsv1.Event]{
	Names:          namespaced(eventsv1.SchemeGroupVersion, "Event", "events", "ev"),
	Rules:          resource.Rules{CreateOnUpdate: true},
	Validate:       func(o *eventsv1.Event) field.ErrorList { return validate.EventView(eventToCore(o)) },
	ValidateCreate: func(o *eventsv1.Event) field.ErrorList { return validate.StrictEvent(eventToCore(o)) },
	ValidateUpdate: func(o, old *eventsv1.Event) field.ErrorList {
		return validate.StrictEventUpdate(eventToCore(o), eventToCore(old))
	},
	View: &resource.View[*eventsv1.Event]{
		Of: Events,
		FromStored: func(_ context.Context, stored resource.Object) (*eventsv1.Event, error) {
			return eventFromCore(stored.(*corev1.Event)), nil
		},
		ToStored: func(_ context.Context, o *eventsv1.Event) (resource.Object, error) { return eventToCore(o), nil },
	},
	Fields: withReference("regarding", func(o *eventsv1.Event) *corev1.ObjectReference { return &o.Regarding },
		map[string]func(*eventsv1.Event) string{
			"reason":              func(o *eventsv1.Event) string { return o.Reason },
			"type":                func(o *eventsv1.Event) string { return o.Type },
			"reportingController": func(o *eventsv1.Event) string { return o.ReportingController },
		}),
	Columns: viewColumns(eventToCore, eventColumns()),
})

// viewColumns gives a view the columns of the kind that it is stored as.
func viewColumns[V, T resource.Object](convert func(V) T, columns []resource.Column[T]) []resource.Column[V] {
	viewed := make([]resource.Column[V], len(columns))
	for i, c := range columns {
		viewed[i] = resource.Column[V]{
			Name: c.Name, Type: c.Type, Format: c.Format, Description: c.Description, Wide: c.Wide,
			Cell: func(o V, now time.Time) resource.Cell { return c.Cell(convert(o), now) },
		}
	}
	return viewed
}

// withReference adds a field selector for each part of an object reference.
func withReference[T resource.Object](prefix string, ref func(T) *corev1.ObjectReference, fields map[string]func(T) string) map[string]func(T) string {
	fields[prefix+".kind"] = func(o T) string { return ref(o).Kind }
	fields[prefix+".namespace"] = func(o T) string { return ref(o).Namespace }
	fields[prefix+".name"] = func(o T) string { return ref(o).Name }
	fields[prefix+".uid"] = func(o T) string { return string(ref(o).UID) }
	fields[prefix+".apiVersion"] = func(o T) string { return ref(o).APIVersion }
	fields[prefix+".resourceVersion"] = func(o T) string { return ref(o).ResourceVersion }
	fields[prefix+".fieldPath"] = func(o T) string { return ref(o).FieldPath }
	return fields
}

func eventColumns() []resource.Column[*corev1.Event] {
	firstSeen := func(o *corev1.Event, now time.Time) string {
		return since(cmp.Or(o.FirstTimestamp, metav1.Time(o.EventTime)), now)
	}
	return []resource.Column[*corev1.Event]{
		timed("Last Seen", func(o *corev1.Event, now time.Time) string {
			switch {
			case o.Series != nil:
				return since(metav1.Time(o.Series.LastObservedTime), now)
			case o.LastTimestamp.IsZero():
				return firstSeen(o, now)
			}
			return since(o.LastTimestamp, now)
		}),
		text("Type", func(o *corev1.Event) string { return o.Type }),
		text("Reason", func(o *corev1.Event) string { return o.Reason }),
		text("Object", func(o *corev1.Event) string {
			return strings.TrimSuffix(strings.ToLower(o.InvolvedObject.Kind)+"/"+o.InvolvedObject.Name, "/")
		}),
		wide(text("Subobject", func(o *corev1.Event) string { return o.InvolvedObject.FieldPath })),
		wide(text("Source", func(o *corev1.Event) string {
			return strings.TrimSuffix(cmp.Or(o.Source.Component, o.ReportingController)+", "+cmp.Or(o.Source.Host, o.ReportingInstance), ", ")
		})),
		text("Message", func(o *corev1.Event) string { return strings.TrimSpace(o.Message) }),
		wide(timed("First Seen", firstSeen)),
		wide(count("Count", func(o *corev1.Event) int32 {
			if o.Series != nil {
				return o.Series.Count
			}
			return max(o.Count, 1)
		})),
		wide(resource.NameColumn[*corev1.Event]()),
	}
}

func eventFromCore(e *corev1.Event) *eventsv1.Event {
	return &eventsv1.Event{
		ObjectMeta: e.ObjectMeta, EventTime: e.EventTime, Series: (*eventsv1.EventSeries)(e.Series),
		ReportingController: e.ReportingController, ReportingInstance: e.ReportingInstance,
		Action: e.Action, Reason: e.Reason, Type: e.Type, Note: e.Message, Regarding: e.InvolvedObject, Related: e.Related,
		DeprecatedSource: e.Source, DeprecatedCount: e.Count,
		DeprecatedFirstTimestamp: e.FirstTimestamp, DeprecatedLastTimestamp: e.LastTimestamp,
	}
}

func eventToCore(e *eventsv1.Event) *corev1.Event {
	return &corev1.Event{
		ObjectMeta: e.ObjectMeta, EventTime: e.EventTime, Series: (*corev1.EventSeries)(e.Series),
		ReportingController: e.ReportingController, ReportingInstance: e.ReportingInstance,
		Action: e.Action, Reason: e.Reason, Type: e.Type, Message: e.Note, InvolvedObject: e.Regarding, Related: e.Related,
		Source: e.DeprecatedSource, Count: e.DeprecatedCount,
		FirstTimestamp: e.DeprecatedFirstTimestamp, LastTimestamp: e.DeprecatedLastTimestamp,
	}
}
