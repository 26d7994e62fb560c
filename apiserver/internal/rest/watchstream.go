package rest

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/net/websocket"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"github.com/miniplane/miniplane/internal/runtime/wire"
)

// An eventStream carries a watch's events to its client.
type eventStream interface {
	// add keeps an event for the next flush, and returns how many bytes wait.
	add(eventType watch.EventType, object []byte) int
	flush() error
	SetWriteDeadline(time.Time) error
}

// streamEvents answers a call with the stream that it asks for, and ends that once send returns.
func streamEvents(ctx context.Context, p presenter, send func(context.Context, eventStream)) {
	if wsstream.IsWebSocketRequest(p.R) {
		websocket.Handler(func(conn *websocket.Conn) {
			// The server no longer watches a connection that has been taken over.
			ctx, hangUp := context.WithCancel(ctx)
			go func() {
				defer hangUp()
				wsstream.IgnoreReceivesWithLogger(klog.Logger{}, conn, 0)
			}()
			if p.isProtobuf() {
				conn.PayloadType = websocket.BinaryFrame
			}
			send(ctx, &socketStream{Conn: conn, protobuf: p.isProtobuf()})
		}).ServeHTTP(p.W, p.R)
		return
	}
	if p.isProtobuf() {
		p.W.Header().Set("Content-Type", p.media+";stream=watch")
	} else {
		p.W.Header().Set("Content-Type", p.media)
	}
	p.W.WriteHeader(http.StatusOK)
	send(ctx, &bodyStream{ResponseController: http.NewResponseController(p.W), body: p.W, protobuf: p.isProtobuf()})
}

func appendEvent(b []byte, protobuf bool, eventType watch.EventType, object []byte) []byte {
	if protobuf {
		return wire.AppendEvent(b, string(eventType), object)
	}
	return fmt.Appendf(b, "{\"type\":%q,\"object\":%s}\n", eventType, object)
}

// bodyStream puts one event after another in the body of a reply.
type bodyStream struct {
	*http.ResponseController
	body     http.ResponseWriter
	protobuf bool
	pending  []byte
}

func (s *bodyStream) add(eventType watch.EventType, object []byte) int {
	s.pending = appendEvent(s.pending, s.protobuf, eventType, object)
	return len(s.pending)
}

func (s *bodyStream) flush() error {
	_, err := s.body.Write(s.pending)
	s.pending = s.pending[:0]
	if err != nil {
		return err
	}
	return s.Flush()
}

// socketStream sends each event as a message of its own.
type socketStream struct {
	*websocket.Conn
	protobuf bool
	pending  [][]byte
	size     int
}

func (s *socketStream) add(eventType watch.EventType, object []byte) int {
	const lengthPrefix = 4 // a message has a length already
	message := appendEvent(nil, s.protobuf, eventType, object)
	if s.protobuf {
		message = message[lengthPrefix:]
	}
	s.pending, s.size = append(s.pending, message), s.size+len(message)
	return s.size
}

func (s *socketStream) flush() error {
	messages := s.pending
	s.pending, s.size = nil, 0
	for _, message := range messages {
		if _, err := s.Write(message); err != nil {
			return err
		}
	}
	return nil
}
