package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/internal/runtime/idle"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

const (
	// maxPendingEvents holds the Events of the largest rollout that a part can get ahead by.
	maxPendingEvents = 1 << 20
	eventWriters     = 128
	// While the cluster is busy only a few of the writers go on, so that Events do not hold up the
	// work that they tell of.
	busyEventWriters = 2
	eventAttempts    = 8
)

// Event is something that a part has to say about an object.
type Event struct {
	About   corev1.ObjectReference
	Type    string // corev1.EventTypeNormal or corev1.EventTypeWarning
	Reason  string
	Message string
	// Host is the node that reports it, if any.
	Host string
}

// Reference names an object for an Event.
func Reference[T kube.Object](kind kube.Kind[T], o T) corev1.ObjectReference {
	return corev1.ObjectReference{
		APIVersion: kind.GroupVersion().String(), Kind: kind.Name,
		Namespace: o.GetNamespace(), Name: o.GetName(), UID: o.GetUID(), ResourceVersion: o.GetResourceVersion(),
	}
}

// Normal records an Event of that type.
func (r *Runner) Normal(about corev1.ObjectReference, reason, message string) {
	r.Record(Event{About: about, Type: corev1.EventTypeNormal, Reason: reason, Message: message})
}

// Warning records an Event of that type.
func (r *Runner) Warning(about corev1.ObjectReference, reason, message string) {
	r.Record(Event{About: about, Type: corev1.EventTypeWarning, Reason: reason, Message: message})
}

// routine has the reasons of the Events that every pod has.
var routine = []string{"SuccessfulCreate", "Scheduled", "Pulling", "Pulled", "Created", "Started", "Killing", "SuccessfulDelete", "TaintManagerEviction", "NodeNotReady"}

// Record has an Event written behind, counted up, combined and thinned out as upstream's are.
// It never blocks.
func (r *Runner) Record(e Event) {
	if r.Private && slices.Contains(routine, e.Reason) {
		return
	}
	r.events.add(pendingEvent{Event: e, source: r.Name, at: r.Clock.Now()})
}

type pendingEvent struct {
	Event
	source   string
	at       time.Time
	stamp    int64 // in the order of recording, and a part of the name
	attempts int
	// counted is set once the correlator has seen the Event, which a retry must not repeat.
	counted *corev1.Event
}

// eventWriter queues Events by the object that they are about, so each object's stay in order.
type eventWriter struct {
	runner     *Runner
	queue      *Queue
	api        kube.Resource[*corev1.Event]
	correlator *correlator
	// turns has room for the writers that go on while the cluster is busy.
	turns chan struct{}

	mu      sync.Mutex
	pending map[kube.Key][]pendingEvent
	count   int
	stamp   int64
	// moot holds, for a namespace that was found to be going, the stamp of the last Event recorded by then.
	moot map[string]int64
}

func newEventWriter(r *Runner) *eventWriter {
	w := &eventWriter{
		runner:     r,
		api:        kube.For(r.Client, kube.Events),
		correlator: newCorrelator(),
		turns:      make(chan struct{}, busyEventWriters),
		pending:    map[kube.Key][]pendingEvent{},
		moot:       map[string]int64{},
	}
	w.queue = r.Named(r.Name+"-events").Queue(eventWriters, w.flush)
	w.queue.kind = idle.Background
	return w
}

func (w *eventWriter) add(e pendingEvent) {
	key := kube.Key{Namespace: e.About.Namespace, Name: e.About.Name}
	w.mu.Lock()
	full := w.count >= maxPendingEvents
	if !full {
		// The clock may stand still, and names must differ all the same.
		w.stamp = max(w.stamp+1, time.Now().UnixNano())
		e.stamp = w.stamp
		w.pending[key] = append(w.pending[key], e)
		w.count++
	}
	w.mu.Unlock()
	if full {
		w.runner.Metrics.droppedEvents.Inc()
		return
	}
	w.queue.Add(key)
}

func (w *eventWriter) flush(ctx context.Context, key kube.Key) (time.Duration, error) {
	w.mu.Lock()
	roomy := w.count < maxPendingEvents/2
	w.mu.Unlock()
	if roomy && w.runner.Idle.Busy() {
		w.turns <- struct{}{}
		defer func() { <-w.turns }()
	}

	w.mu.Lock()
	events := w.pending[key]
	delete(w.pending, key)
	recorded, moot := w.stamp, w.moot[key.Namespace]
	w.count -= len(events)
	if w.count == 0 {
		clear(w.moot)
	}
	w.mu.Unlock()

	for i := range events {
		if events[i].stamp <= moot {
			continue
		}
		err := w.write(ctx, &events[i])
		if err == nil || apierrors.IsNotFound(err) {
			continue
		}
		if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			// The namespace takes its Events with it, so those that wait need not be sent to be refused.
			w.mu.Lock()
			w.moot[key.Namespace] = recorded
			w.mu.Unlock()
			continue
		}
		events[i].attempts++
		if events[i].attempts >= eventAttempts {
			w.runner.Metrics.droppedEvents.Inc()
			w.runner.Log.Warn("an Event could not be written", "reason", events[i].Reason, "about", key, "error", err)
			continue
		}
		w.mu.Lock()
		w.pending[key] = append(events[i:], w.pending[key]...)
		w.count += len(events) - i
		w.mu.Unlock()
		return 0, err
	}
	return 0, nil
}

func (w *eventWriter) write(ctx context.Context, e *pendingEvent) error {
	if e.counted == nil {
		now := w.runner.Clock.Now()
		t, wanted := w.correlator.count(e, now)
		if !wanted {
			return nil
		}
		e.counted = e.build(t, now)
	}
	event := e.counted
	if event.Count > 1 {
		patch, err := json.Marshal(repetition{Count: event.Count, LastTimestamp: event.LastTimestamp, Message: event.Message})
		if err == nil {
			_, err = w.api.Patch(ctx, kube.KeyOf(event), types.MergePatchType, patch)
		}
		if !apierrors.IsNotFound(err) {
			return err
		}
	}
	err := w.api.Submit(ctx, event)
	if apierrors.IsAlreadyExists(err) && e.attempts > 0 {
		return nil // the attempt before got through after all
	}
	return err
}

// repetition is the patch for an Event that has happened again.
type repetition struct {
	Count         int32       `json:"count"`
	LastTimestamp metav1.Time `json:"lastTimestamp"`
	Message       string      `json:"message"`
}

// build returns the object that is stored for an Event and its like.
func (e *pendingEvent) build(t tally, now time.Time) *corev1.Event {
	const maxName = 253
	suffix := "." + strconv.FormatInt(t.stamp, 16)
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cmp.Or(e.About.Namespace, metav1.NamespaceDefault), Name: e.About.Name[:min(len(e.About.Name), maxName-len(suffix))] + suffix,
		},
		InvolvedObject: e.About, Type: e.Type, Reason: e.Reason, Message: e.Message,
		FirstTimestamp: metav1.NewTime(t.first), LastTimestamp: metav1.NewTime(e.at), Count: t.count,
		Source: corev1.EventSource{Component: e.source, Host: e.Host},
	}
	if t.combined {
		event.Message, event.LastTimestamp = "(combined from similar events): "+e.Message, metav1.NewTime(now)
	} else {
		event.ReportingController, event.ReportingInstance = e.source, e.Host
	}
	return event
}
