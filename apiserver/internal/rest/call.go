// Package rest is the Kubernetes API over HTTP: encodings, discovery, and the standard verbs, the
// same for every declared resource.
package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/internal/runtime/loopback"
	"github.com/miniplane/miniplane/internal/runtime/wire"
	"github.com/miniplane/miniplane/store"
)

// Call is one authenticated request, and the way to answer it.
type Call struct {
	*request.Info
	W http.ResponseWriter
	R *http.Request
	// Visible, if set, narrows a list or a watch to what the user may see.
	Visible func(*store.Record) bool
	// Code is the status that was sent, unless the reply is a stream.
	Code int
}

// Handler answers a call. If it returns an error it has written nothing, and the error is the answer.
type Handler func(*Call) error

// Context returns the request's context.
func (c *Call) Context() context.Context { return c.R.Context() }

// Reply sends an object, which must name its kind, in the encoding that the client prefers.
func (c *Call) Reply(code int, o runtime.Object) error {
	message, protobuf := o.(wire.Message)
	f, err := negotiate(c.R, offer{protobuf: protobuf})
	if err != nil {
		return err
	}
	if f.media != runtime.ContentTypeProtobuf {
		data, err := json.Marshal(o)
		if err != nil {
			return err
		}
		return c.sendJSON(code, f, data)
	}
	raw, err := message.Marshal()
	if err != nil {
		return err
	}
	apiVersion, kind := o.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
	c.send(code, f.media, wire.AppendEnvelope(nil, apiVersion, kind, raw))
	return nil
}

// ReplyJSON sends a value that is no API object.
func ReplyJSON[T any](c *Call, code int, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return c.sendJSON(code, format{media: runtime.ContentTypeJSON}, data)
}

// Succeed sends a Status that says so.
func (c *Call) Succeed(code int, details *metav1.StatusDetails) error {
	status := &metav1.Status{TypeMeta: statusType, Status: metav1.StatusSuccess, Details: details}
	if details == nil {
		status.Code = int32(code)
	}
	return c.replyStatus(code, status)
}

// Fail sends an error as a Status.
func (c *Call) Fail(err error) {
	status := StatusOf(err)
	if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
		c.W.Header().Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
	}
	_ = c.replyStatus(int(status.Code), status) // a Status always encodes
}

// replyStatus falls back to JSON, since a client must hear the outcome whatever it accepts.
func (c *Call) replyStatus(code int, status *metav1.Status) error {
	if c.Reply(code, status) == nil {
		return nil
	}
	return ReplyJSON(c, code, status)
}

var statusType = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}

// StatusOf returns the Status that tells a client of an error.
func StatusOf(err error) *metav1.Status {
	status := metav1.Status{Code: http.StatusInternalServerError, Message: err.Error()}
	var known apierrors.APIStatus
	if errors.As(err, &known) {
		status = known.Status()
	} else if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		status = apierrors.NewTimeoutError("the request did not complete: "+err.Error(), 0).ErrStatus
	}
	status.TypeMeta, status.Status = statusType, metav1.StatusFailure
	if status.Code < http.StatusBadRequest || status.Code > 599 {
		status.Code = http.StatusInternalServerError
	}
	return &status
}

func failure(code int32, reason metav1.StatusReason, message string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Reason: reason, Message: message, Details: &metav1.StatusDetails{}}}
}

// NoSuchPath is the error for a path that nothing serves.
func NoSuchPath() error {
	return failure(http.StatusNotFound, metav1.StatusReasonNotFound, "the server could not find the requested resource")
}

// WrongMethod is the error for a path that is served, but not for this method.
func WrongMethod() error {
	return failure(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed, "the server does not allow this method on the requested resource")
}

// sendJSON sends a JSON document, or the YAML that the client would rather have.
func (c *Call) sendJSON(code int, f format, data []byte) error {
	switch {
	case f.media == runtime.ContentTypeYAML:
		converted, err := yaml.JSONToYAML(data)
		if err != nil {
			return err
		}
		data = converted
	case c.pretty():
		var indented bytes.Buffer
		if err := json.Indent(&indented, data, "", "  "); err != nil {
			return err
		}
		data = append(indented.Bytes(), '\n')
	default:
		data = append(data[:len(data):len(data)], '\n')
	}
	c.send(code, f.contentType(), data)
	return nil
}

// pretty reports whether a person is likely to read the reply.
func (c *Call) pretty() bool {
	if c.Query.Has("pretty") {
		return c.Flag("pretty")
	}
	return c.Agent == "curl" || c.Agent == "Wget" || strings.HasPrefix(c.Agent, "Mozilla")
}

func (c *Call) send(code int, contentType string, data []byte) {
	header := c.W.Header()
	values := []string{contentType, strconv.Itoa(len(data))}
	header["Content-Type"], header["Content-Length"] = values[:1:1], values[1:]
	c.Code = code
	c.W.WriteHeader(code)
	_ = loopback.Give(c.W, data) // a client that has gone needs no answer
}
