package kube

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/miniplane/miniplane/internal/runtime/wire"
)

// Watch calls handle for each event in a namespace, or in all with "", until the stream ends.
// Without a resourceVersion in the options it first sends what exists, and then a bookmark for
// which IsInitialEventsEnd holds.
func (r Resource[T]) Watch(ctx context.Context, namespace string, options metav1.ListOptions, handle func(watch.EventType, T)) error {
	return r.watchEncoded(ctx, namespace, options, func(eventType watch.EventType, data []byte) error {
		o := r.kind.blank()
		err := decode(data, o)
		if err == nil {
			handle(eventType, o)
		}
		return err
	})
}

// watchEncoded is Watch for a handler that decodes the objects. Their bytes last until it returns.
func (r Resource[T]) watchEncoded(ctx context.Context, namespace string, options metav1.ListOptions, handle func(watch.EventType, []byte) error) error {
	response, err := r.client.Stream(ctx, Request{
		Path:   r.kind.Path(Key{Namespace: namespace}),
		Query:  watchQuery(options),
		Accept: acceptFor(r.kind.blank(), false),
	})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	next := jsonEvents(response.Body)
	if strings.HasPrefix(response.Header.Get("Content-Type"), runtime.ContentTypeProtobuf) {
		next = protobufEvents(response.Body)
	}
	for {
		eventType, data, err := next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if watch.EventType(eventType) == watch.Error {
			failure := &apierrors.StatusError{}
			if err := decode(data, &failure.ErrStatus); err != nil {
				return err
			}
			return failure
		}
		if err := handle(watch.EventType(eventType), data); err != nil {
			return err
		}
	}
}

// IsInitialEventsEnd reports whether a bookmark is the one that follows the objects that existed.
func IsInitialEventsEnd(bookmark metav1.Object) bool {
	return bookmark.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true"
}

func watchQuery(options metav1.ListOptions) url.Values {
	query := selectors(options)
	query.Set("watch", "true")
	query.Set("allowWatchBookmarks", "true")
	if options.ResourceVersion != "" {
		query.Set("resourceVersion", options.ResourceVersion)
	} else {
		query.Set("sendInitialEvents", "true")
		query.Set("resourceVersionMatch", string(metav1.ResourceVersionMatchNotOlderThan))
	}
	return query
}

// An eventReader returns the next event. The object's bytes last until the following call.
type eventReader func() (eventType string, object []byte, err error)

func jsonEvents(body io.Reader) eventReader {
	decoder := json.NewDecoder(body)
	return func() (string, []byte, error) {
		var event metav1.WatchEvent
		err := decoder.Decode(&event)
		return event.Type, event.Object.Raw, err
	}
}

func protobufEvents(body io.Reader) eventReader {
	reader := bufio.NewReader(body)
	var frame []byte
	var length [4]byte
	return func() (string, []byte, error) {
		if _, err := io.ReadFull(reader, length[:]); err != nil {
			return "", nil, err
		}
		size := int(binary.BigEndian.Uint32(length[:]))
		frame = slices.Grow(frame[:0], size)[:size]
		if _, err := io.ReadFull(reader, frame); err != nil {
			return "", nil, err
		}
		return wire.OpenEvent(frame)
	}
}
