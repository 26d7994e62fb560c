package sabotage

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Fault is what happens to a write.
type Fault string

// The faults. Their values name subtests.
const (
	Fails     Fault = "fails"
	LostReply Fault = "lost-reply"
	Crash     Fault = "crash"
)

// Faults returns them all.
func Faults() []Fault { return []Fault{Fails, LostReply, Crash} }

// Describe says it in words.
func (f Fault) Describe() string {
	return map[Fault]string{
		Fails:     "the write fails",
		LostReply: "the write succeeds, but reports failure",
		Crash:     "the operator crashes just after the write, and is started anew",
	}[f]
}

var errGone = errors.New("the operator has been stopped")

// life is one call of the operator.
type life struct {
	operator *Operator
	ctx      context.Context
	// crashed is closed by the crash, and endCrash then ends the work that it counts as.
	crashed  chan struct{}
	endCrash func()
}

// transport carries a life's requests.
type transport struct {
	*life
	next http.RoundTripper
}

// WrappedRoundTripper lets client-go reach the connections.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	info, err := paths.NewRequestInfo(r)
	if err != nil || !isWrite(r, info) {
		if err == nil && info.Verb == "watch" && t.operator.Guests.IsStrayWatch(r.URL.Query().Get("limit")) {
			t.operator.noteStrayWatch(info.Resource)
		}
		return t.next.RoundTrip(r)
	}
	r = r.Clone(r.Context())
	w, err := writeOf(r, info)
	switch {
	case err != nil:
		return nil, err
	case isLease(info):
		t.operator.noteLease(kube.Key{Namespace: w.Namespace, Name: w.Name})
		return t.next.RoundTrip(r)
	case t.hasCrashed() || t.ctx.Err() != nil:
		return nil, t.hang()
	case isAside(info):
		return t.next.RoundTrip(r)
	}
	return t.write(r, w)
}

func (t transport) write(r *http.Request, w Write) (*http.Response, error) {
	o := t.operator
	defer o.Guests.Begin("the operator's " + w.Verb + " of " + w.Resource + " has not been answered")()
	place, due := o.attempt(w)
	var after int64
	if due {
		after, _ = o.Revision(r.Context()) // without it, the mark in a failure's trace is at the top
	}
	if due && o.Fault == Fails && o.strike(after) {
		return serverError(r), nil
	}
	response, err := t.next.RoundTrip(r)
	if err != nil || response.StatusCode >= http.StatusMultipleChoices {
		return response, err
	}
	o.made(place)
	if !due || !o.strike(after) {
		return response, nil
	}
	_ = response.Body.Close() // nobody is to hear of it
	if o.Fault == LostReply {
		return serverError(r), nil
	}
	t.endCrash = o.Guests.Begin("the operator has crashed, and has not returned since its context ended")
	close(t.crashed)
	return nil, t.hang()
}

func (l *life) hasCrashed() bool {
	select {
	case <-l.crashed:
		return true
	default:
		return false
	}
}

// hang keeps a crashed operator from going on, until it is told to stop.
func (l *life) hang() error {
	<-l.ctx.Done()
	return errGone
}

func serverError(r *http.Request) *http.Response {
	status := apierrors.NewInternalError(errors.New("clustertest.Explore has this write fail")).Status()
	status.APIVersion, status.Kind = "v1", "Status"
	body, _ := json.Marshal(status) // a Status always encodes
	return &http.Response{
		StatusCode: int(status.Code), Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}},
		Body: io.NopCloser(bytes.NewReader(body)), Request: r,
	}
}
