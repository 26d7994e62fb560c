// Package loopback carries HTTP requests to a handler in the same process, without a network.
package loopback

import (
	"context"
	"io"
	"net/http"
	"strings"
)

// RemoteAddr is what the handler sees as the sender's address.
const RemoteAddr = "memory"

// Transport is an http.RoundTripper that calls a handler.
type Transport struct{ Handler http.Handler }

// RoundTrip runs the handler on the caller's goroutine, unless the reply is one that stays open.
func (t Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	if strings.Contains(r.URL.RawQuery, "watch=") || strings.Contains(r.URL.RawQuery, "follow=") {
		return t.stream(r)
	}
	w := &recorder{header: http.Header{}}
	t.Handler.ServeHTTP(w, received(r.Context(), r))
	response := w.response(r, &Body{data: w.data})
	response.ContentLength = int64(len(w.data))
	return response, nil
}

func received(ctx context.Context, r *http.Request) *http.Request {
	r = r.WithContext(ctx)
	r.RemoteAddr = RemoteAddr
	if r.Body == nil {
		r.Body = http.NoBody
	}
	return r
}

type recorder struct {
	header http.Header
	code   int
	data   []byte
}

func (w *recorder) Header() http.Header { return w.header }

func (w *recorder) WriteHeader(code int) {
	if w.code == 0 {
		w.code = code
	}
}

func (w *recorder) Write(data []byte) (int, error) {
	w.data = append(w.data, data...)
	return len(data), nil
}

func (w *recorder) Flush() {}

// Give is w.Write for data that the handler has no more use for, which within a process need not be copied.
func Give(w http.ResponseWriter, data []byte) error {
	if r, ok := w.(*recorder); ok && r.data == nil {
		r.data = data
		return nil
	}
	_, err := w.Write(data)
	return err
}

func (w *recorder) response(r *http.Request, body io.ReadCloser) *http.Response {
	w.WriteHeader(http.StatusOK)
	return &http.Response{
		StatusCode: w.code, Status: http.StatusText(w.code), ProtoMajor: 1, ProtoMinor: 1,
		Header: w.header, Body: body, ContentLength: -1, Request: r,
	}
}

// Body is the whole body of a request or a reply.
type Body struct{ data []byte }

// NewBody returns a body that reads data, which nobody may change.
func NewBody(data []byte) *Body { return &Body{data: data} }

// Take returns what is unread, without copying it.
func (b *Body) Take() (data []byte) {
	data, b.data = b.data, nil
	return data
}

func (b *Body) Read(into []byte) (int, error) {
	if len(b.data) == 0 {
		return 0, io.EOF
	}
	n := copy(into, b.data)
	b.data = b.data[n:]
	return n, nil
}

// Close implements io.Closer.
func (*Body) Close() error { return nil }
