package minictl

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/klog/v2"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// ageTransport moves the timestamps of some ages in the replies that pass through it.
type ageTransport struct {
	*ages
	next http.RoundTripper
	// lead reads how far the cluster's clock is ahead of the wall. firstLead keeps one reading, so that the
	// pages of a list stay in order.
	lead, firstLead func() time.Duration
}

// byClockOf returns the wrapper that makes the ages right by the clock of a config's cluster.
func (a *ages) byClockOf(config *rest.Config) transport.WrapperFunc {
	own := rest.CopyConfig(config)
	own.Impersonate = rest.ImpersonationConfig{} // --as is about the objects; the time is the same for all
	connect := sync.OnceValues(func() (*kube.Client, error) { return kube.NewClient(own) })
	lead := func() time.Duration {
		now, err := clusterTime(connect)
		if err != nil {
			// Not every server has such a clock, and the objects are worth more than their ages.
			klog.V(1).InfoS("Ages are by this machine's clock, as the cluster's can't be read", "err", err)
			return 0
		}
		return time.Until(now)
	}
	firstLead := sync.OnceValue(lead)
	return func(next http.RoundTripper) http.RoundTripper {
		return &ageTransport{ages: a, next: next, lead: lead, firstLead: firstLead}
	}
}

func clusterTime(connect func() (*kube.Client, error)) (time.Time, error) {
	client, err := connect()
	if err != nil {
		return time.Time{}, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	reading, err := kube.JSON[controlapi.Clock](ctx, client, kube.Request{Path: controlapi.PathClock})
	return reading.Now, err
}

func (t *ageTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if strings.HasPrefix(request.Header.Get("Accept"), runtime.ContentTypeProtobuf) {
		request = request.Clone(request.Context())
		request.Header.Set("Accept", runtime.ContentTypeJSON)
	}
	response, err := t.next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusOK || !strings.HasPrefix(response.Header.Get("Content-Type"), runtime.ContentTypeJSON) {
		return response, err
	}
	body := &movedBody{Closer: response.Body, values: json.NewDecoder(response.Body), move: t.moveReply}
	if request.URL.Query().Get("watch") == "true" {
		body.move = t.moveWatchEvent
	}
	response.Body, response.ContentLength = body, -1
	response.Header.Del("Content-Length")
	return response, nil
}

func (t *ageTransport) moveReply(reply []byte) ([]byte, error) {
	return t.moveObject(reply, t.firstLead)
}

// moveWatchEvent reads the clock anew, since time may be skipped while a watch lasts.
func (t *ageTransport) moveWatchEvent(line []byte) ([]byte, error) {
	var event metav1.WatchEvent
	err := json.Unmarshal(line, &event)
	if err != nil {
		return nil, err
	}
	event.Object.Raw, err = t.moveObject(event.Object.Raw, sync.OnceValue(t.lead))
	if err != nil {
		return nil, err
	}
	return json.Marshal(event)
}

// moveObject passes on untouched whatever has no timestamp to move.
func (t *ageTransport) moveObject(encoded []byte, lead func() time.Duration) ([]byte, error) {
	var meta metav1.TypeMeta
	if json.Unmarshal(encoded, &meta) != nil || meta.GroupVersionKind().GroupKind() == tableKind {
		return encoded, nil
	}
	o, err := runtime.Decode(t.decoder, encoded)
	if err != nil {
		return encoded, nil // a kind that the decoder does not know
	}
	moved := false
	t.move(o, func(stamp time.Time) time.Time {
		moved = true
		return stamp.Add(-lead())
	})
	if !moved {
		return encoded, nil
	}
	return json.Marshal(o)
}

// A table's ages are the server's, and it may be large.
var tableKind = metav1.SchemeGroupVersion.WithKind("Table").GroupKind()

// movedBody is a stream of JSON values, each changed as it is read.
type movedBody struct {
	io.Closer
	values *json.Decoder
	move   func([]byte) ([]byte, error)
	unread []byte
}

func (b *movedBody) Read(into []byte) (int, error) {
	if len(b.unread) == 0 {
		var value json.RawMessage
		if err := b.values.Decode(&value); err != nil {
			return 0, err
		}
		moved, err := b.move(value)
		if err != nil {
			return 0, err
		}
		b.unread = append(moved, '\n')
	}
	n := copy(into, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}
