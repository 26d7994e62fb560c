package rest

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/loopback"
	"github.com/miniplane/miniplane/internal/runtime/wire"
	"github.com/miniplane/miniplane/store"
)

// A watch's times are about the connection, so they are wall time.
const (
	bookmarkInterval = time.Minute
	// A watch without a timeout of its own lasts between this and twice as long.
	defaultWatchTimeout = 30 * time.Minute
	// A watcher that takes nothing for this long is dropped.
	stallTimeout = 10 * time.Second
)

// watcher sends one client the changes that pass its filter.
type watcher struct {
	presenter
	filter    *registry.Filter
	table     *store.Table
	bookmarks bool
	cursor    int64 // every change up to here has been looked at
	history   int64 // the store's, of which the cursor is a revision
	// undone says that the cursor is from before etcd was restored.
	undone bool
	// passedOver says that a change has gone unsent because its object is damaged or, if the watch is awaited, filtered out.
	passedOver bool
	// lends says that the client is in this process, and can keep an object's values in the store's memory.
	lends bool

	stream      eventStream
	stall       *time.Timer
	object      []byte
	sentColumns bool
	broken      error
}

func (a *API) watch(c *Call, res *resource.Resource) error {
	options, filter, err := listOptions(c, res)
	if err != nil {
		return err
	}
	p, err := a.present(c, res, offer{metadata: asMetadata, stream: true})
	if err != nil {
		return err
	}
	w := &watcher{
		presenter: p, filter: filter, table: a.Registry.Table(res), bookmarks: options.AllowWatchBookmarks || c.Awaited,
		history: a.Registry.Store.History(),
		lends:   res.Group == "" && (res.Plural == "configmaps" || res.Plural == "secrets") && c.R.RemoteAddr == loopback.RemoteAddr,
	}
	filter.Damaged = warnOfDamage(c)
	initial, err := w.position(options)
	if err != nil {
		return err
	}
	filter.Damaged = func(*store.Record) { w.passedOver = true }

	timeout := defaultWatchTimeout + rand.N(defaultWatchTimeout)
	if seconds := options.TimeoutSeconds; seconds != nil && *seconds > 0 {
		timeout = time.Duration(min(*seconds, 1<<30)) * time.Second
	}
	ctx, cancel := context.WithTimeout(c.Context(), timeout)
	defer cancel()
	streamEvents(ctx, p, func(ctx context.Context, stream eventStream) {
		w.stream = stream
		w.run(ctx, options, initial)
	})
	return nil
}

// run sends the objects that there are, and then the changes.
func (w *watcher) run(ctx context.Context, options *metav1.ListOptions, initial []*store.Record) {
	w.stall = time.AfterFunc(stallTimeout, func() { _ = w.stream.SetWriteDeadline(time.Unix(1, 0)) })
	w.stall.Stop()
	verify := registry.Verify
	// Decoding each pod twice would be much of a restart. A cache that can't decode one asks again, and is then spared it.
	if w.resource.GroupResource() == corev1.Resource("pods") && w.User.Name == identity.Caches && !w.metadataOnly() && !w.api.podsSent.Swap(true) {
		verify = registry.VerifyMetadata
	}
	var err error
	for i := 0; i < len(initial) && err == nil; i++ {
		if verify(w.resource, initial[i]) == nil {
			err = w.send(watch.Added, item{record: initial[i]})
		}
	}
	if streamed := options.SendInitialEvents; err == nil && streamed != nil && *streamed {
		err = w.bookmark(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	}
	if err == nil {
		err = w.follow(ctx)
	}
	if err != nil {
		w.sendError(err)
	}
	_ = w.flush() // the watch is over either way
}

// position sets the cursor, and returns the objects to send as added.
func (w *watcher) position(options *metav1.ListOptions) (initial []*store.Record, err error) {
	fromNow := options.ResourceVersion == "" || options.ResourceVersion == "0"
	withState := fromNow
	if options.SendInitialEvents != nil {
		withState = *options.SendInitialEvents
	}
	if !fromNow && !withState {
		if w.cursor, err = parseVersion(options.ResourceVersion); err != nil {
			return nil, err
		}
		w.undone, err = w.isUndone()
		return nil, err
	}
	if _, err := w.api.awaitVersion(w.Context(), options.ResourceVersion); err != nil {
		return nil, err
	}
	w.history = w.api.Registry.Store.History()
	view := w.table.Now()
	w.cursor = view.Revision
	switch {
	case withState && !w.filter.Selects() && w.User.In(identity.Parts):
		// A part needs no warning of damage ahead of the stream, so it can decode while the rest is verified.
		view.Range(w.Key().Namespace, "", func(record *store.Record) bool {
			initial = append(initial, record)
			return true
		})
	case withState:
		initial, _, err = w.filter.Page(w.Context(), view, "", 0)
	}
	return initial, err
}

// isUndone reports whether the cursor is known to be a revision that etcd has had, and no longer has.
// As upstream does, we otherwise wait for a revision that is yet to come. Our parts never make one up.
func (w *watcher) isUndone() (bool, error) {
	objects := w.api.Registry.Store
	if w.cursor <= objects.Revision() {
		return false, nil
	}
	if err := w.api.Registry.Sync(w.Context()); err != nil {
		return false, err
	}
	return objects.Undone(w.cursor) || w.cursor > objects.Revision() && w.User.In(identity.Parts), nil
}

// follow sends changes until the watch is over. An error is for the client to hear.
func (w *watcher) follow(ctx context.Context) error {
	const batch = 256
	ticker := time.NewTicker(bookmarkInterval)
	defer ticker.Stop()
	served, custom := w.api.Catalog.contents().resource(w.resource.GVR())
	var withdrawn <-chan struct{}
	if custom != nil {
		withdrawn = custom.withdrawn
	}
	for ctx.Err() == nil {
		reached := w.api.Registry.Store.Revision()
		changes, grown, err := w.table.After(w.cursor, batch)
		if w.undone || w.history != w.api.Registry.Store.History() {
			return apierrors.NewResourceExpired(fmt.Sprintf("resource version %d is from before etcd was restored", w.cursor))
		} else if err != nil {
			return apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)", w.cursor, w.table.Floor()))
		}
		for _, change := range changes {
			if err := w.sendChange(change); err != nil {
				return err
			}
			w.cursor = change.Revision
		}
		if len(changes) > 0 {
			continue
		}
		w.cursor = max(w.cursor, reached)
		if w.passedOver {
			// A cache must be able to reach its table's latest revision, or the cluster never settles.
			w.passedOver = false
			if err := w.bookmark(nil); err != nil {
				return err
			}
		}
		if w.flush() != nil || served != w.resource {
			return nil
		}
		select {
		case <-grown:
		case <-withdrawn:
			served = nil
		case <-ticker.C:
			if err := w.progress(); err != nil {
				return err
			}
		case <-ctx.Done():
		}
	}
	if cause := context.Cause(ctx); apierrors.IsResourceExpired(cause) {
		return cause
	} else if w.Context().Err() != nil {
		return nil
	}
	return w.progress()
}

// progress sends a bookmark of the latest revision that the client has missed nothing before.
func (w *watcher) progress() error {
	if reached := w.api.Registry.Store.Revision(); w.table.Latest() <= w.cursor {
		w.cursor = max(w.cursor, reached)
	}
	return w.bookmark(nil)
}

func (w *watcher) sendChange(change *store.Change) error {
	was, err := w.filter.Matches(w.Context(), change.Old)
	if err != nil {
		return err
	}
	switch is, err := w.filter.Matches(w.Context(), change.New); {
	case err != nil:
		return err
	case was && is:
		return w.send(watch.Modified, item{record: change.New})
	case is:
		return w.send(watch.Added, item{record: change.New})
	case was:
		return w.send(watch.Deleted, item{record: change.Old, revision: change.Revision})
	}
	w.passedOver = w.passedOver || w.Awaited
	return nil
}

func (w *watcher) bookmark(annotations map[string]string) error {
	if !w.bookmarks {
		return nil
	}
	o := w.resource.New()
	o.GetObjectKind().SetGroupVersionKind(w.resource.GVK())
	o.SetResourceVersion(registry.Version(w.cursor))
	o.SetAnnotations(annotations)
	if w.as != asTable {
		return w.send(watch.Bookmark, item{object: o})
	}
	// An empty object has no cells, so the row holds its metadata alone.
	table, _ := w.presenter.table(nil, false) // no items, no error
	table.ResourceVersion = o.GetResourceVersion()
	table.Rows = []metav1.TableRow{{Cells: make([]resource.Cell, len(w.resource.Columns))}}
	table.Rows[0].Object.Object = w.metadata(o)
	data, err := json.Marshal(table)
	w.stream.add(watch.Bookmark, data)
	return err
}

func (w *watcher) send(eventType watch.EventType, it item) error {
	data, err := w.encode(w.object, it, !w.sentColumns)
	if err != nil {
		return err
	}
	w.sentColumns = true
	if w.isProtobuf() {
		w.object = data
	}
	if w.lends && it.record != nil {
		loopback.Lend(wire.AfterMetadata(it.record.Object))
	}
	if w.stream.add(eventType, data) >= chunkSize {
		return w.flush()
	}
	return nil
}

func (w *watcher) sendError(err error) {
	status := StatusOf(err)
	// A Status always encodes.
	if w.isProtobuf() {
		raw, _ := status.Marshal()
		w.stream.add(watch.Error, wire.AppendEnvelope(nil, status.APIVersion, status.Kind, raw))
	} else {
		data, _ := json.Marshal(status)
		w.stream.add(watch.Error, data)
	}
}

func (w *watcher) flush() error {
	if w.broken == nil {
		w.stall.Reset(stallTimeout)
		w.broken = w.stream.flush()
		w.stall.Stop()
	}
	return w.broken
}
