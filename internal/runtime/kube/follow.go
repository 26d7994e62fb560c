package kube

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/miniplane/miniplane/internal/runtime/loopback"
	"github.com/miniplane/miniplane/internal/runtime/panics"
	"github.com/miniplane/miniplane/internal/runtime/wire"
)

// Pauses between two watches. They wait for the network, so they are wall time.
const (
	firstReconnect = 5 * time.Millisecond
	lastReconnect  = time.Second
	// A kind that the server does not have is asked for again ever more rarely.
	lastAbsentRetry = time.Minute
)

// run keeps the cache up to date until ctx ends.
func (c *Cache[T]) run(ctx context.Context) {
	defer c.stop()
	errorLog := rate.Sometimes{Interval: time.Minute}
	resume, pause := "", firstReconnect
	for {
		before := resume
		c.begin()
		err := panics.Catch(func() error { return c.follow(ctx, &resume) })
		limit := lastReconnect
		switch {
		case ctx.Err() != nil:
			return
		case apierrors.IsResourceExpired(err), apierrors.IsGone(err), apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge):
			resume = ""
		case apierrors.IsNotFound(err):
			c.replace(nil)
			c.advance(Key{}, "")
			resume, limit = "", lastAbsentRetry
		case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
			c.fail(err, true)
			errorLog.Do(func() { c.log.Error("the apiserver refuses a watch", "resource", c.name.String(), "error", err) })
		case err != nil:
			// That is how the server answers if a conversion webhook or an aggregated API is down.
			answered := apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err)
			c.fail(err, answered)
			c.log.Debug("watch ended", "resource", c.name.String(), "error", err)
			if resume == before && (pause == lastReconnect || answered && c.optional) {
				errorLog.Do(func() { c.log.Error("a cache can't be kept up to date", "resource", c.name.String(), panics.Attr(err)) })
			}
		}
		if resume != before || err == nil {
			pause = firstReconnect
		}
		select {
		case <-ctx.Done():
			return
		case <-c.retry:
		case <-time.After(pause):
		}
		pause = min(2*pause, limit)
	}
}

// follow runs one watch, and keeps *resume at the version from which the next can go on.
func (c *Cache[T]) follow(ctx context.Context, resume *string) error {
	if c.foreign && *resume == "" {
		if err := c.list(ctx, resume); err != nil {
			return err
		}
	}
	var initial []T
	return c.resource.watchEncoded(ctx, "", metav1.ListOptions{ResourceVersion: *resume}, func(eventType watch.EventType, data []byte) error {
		c.received.Add(1)
		o, err := c.decode(eventType, data)
		switch {
		case err != nil:
			return err
		case *resume == "" && eventType != watch.Bookmark:
			initial = append(initial, c.orCached(o)) // so that a second filling does not hold everything twice
			return nil
		case *resume == "" && !IsInitialEventsEnd(o):
			return nil
		case *resume == "":
			c.replace(initial)
			initial = nil
		case eventType == watch.Deleted:
			c.remove(o)
		case eventType != watch.Bookmark:
			c.put(o)
		}
		*resume = o.GetResourceVersion()
		c.advance(KeyOf(o), *resume)
		return nil
	})
}

// list fills the cache of a foreign kind.
func (c *Cache[T]) list(ctx context.Context, resume *string) error {
	ctx, cancel := context.WithTimeout(ctx, Patience/2)
	defer cancel()
	list, err := JSON[struct {
		metav1.ListMeta `json:"metadata"`

		Items []T `json:"items"`
	}](ctx, c.resource.client, Request{Path: c.resource.kind.Path(Key{})})
	if err != nil {
		return err
	}
	c.received.Add(1)
	c.replace(list.Items)
	*resume = cmp.Or(list.ResourceVersion, "0")
	c.advance(Key{}, *resume)
	return nil
}

// decode reads as much of an event's object as the cache needs.
func (c *Cache[T]) decode(eventType watch.EventType, data []byte) (T, error) {
	o := c.resource.kind.blank()
	if eventType == watch.Deleted {
		if key, version, ok := peek(data); ok {
			o.SetNamespace(key.Namespace)
			o.SetName(key.Name)
			o.SetResourceVersion(version)
			return o, nil
		}
	}
	if pod, ok := Object(o).(*corev1.Pod); ok {
		return o, c.pods.decode(data, pod, func(key Key) *corev1.Pod {
			cached, _ := c.Get(key)
			return Object(cached).(*corev1.Pod)
		})
	}
	err := decode(data, o)
	if err == nil && len(data) >= loopback.WorthLending {
		borrowValues(o, data)
	}
	if message, ok := Object(o).(wire.Message); ok {
		spellQuantities(message)
	}
	return o, err
}

// spellQuantities makes an object safe to encode on many goroutines: a quantity writes its text into
// itself the first time that it is measured.
func spellQuantities(message wire.Message) { message.Size() }
