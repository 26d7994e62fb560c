package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// lagging is a server that answers a write at once, and whose watch says only what the test has it say.
// A real one can't be held in that state, and under synctest "has not returned yet" is a fact.
type lagging struct {
	code   int
	reply  []byte
	events *io.PipeReader
}

func (l *lagging) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Query().Has("watch") {
		context.AfterFunc(r.Context(), func() { l.events.Close() })
		return &http.Response{StatusCode: http.StatusOK, Body: l.events}, nil
	}
	return &http.Response{StatusCode: l.code, ContentLength: int64(len(l.reply)), Body: io.NopCloser(bytes.NewReader(l.reply))}, nil
}

func podAt(name, version string, changes ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name), ResourceVersion: version},
	}
	for _, change := range changes {
		change(pod)
	}
	return pod
}

func TestAWriteReturnsOnlyOnceTheCacheAndItsHandlersHaveSeenIt(t *testing.T) {
	type pods = CachedClient[*corev1.Pod]
	cached := podAt("a", "1")
	bound := func(pod *corev1.Pod) { pod.Spec.NodeName = "node" }
	marked := func(pod *corev1.Pod) {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.Now()), new(int64(30))
	}
	without := func(_ *corev1.Pod, err error) error { return err }
	create := func(ctx context.Context, p pods) error { return without(p.Create(ctx, podAt("b", ""))) }
	update := func(ctx context.Context, p pods) error { return without(p.Update(ctx, cached)) }
	remove := func(ctx context.Context, p pods) error { return p.Delete(ctx, cached, metav1.DeleteOptions{}) }
	for name, c := range map[string]struct {
		write   func(context.Context, pods) error
		event   watch.EventType
		result  *corev1.Pod
		refusal *apierrors.StatusError
	}{
		"create":        {write: create, event: watch.Added, result: podAt("b", "5")},
		"update":        {write: update, event: watch.Modified, result: podAt("a", "5")},
		"update status": {write: func(ctx context.Context, p pods) error { return without(p.UpdateStatus(ctx, cached)) }, event: watch.Modified, result: podAt("a", "5")},
		"patch": {write: func(ctx context.Context, p pods) error {
			return without(p.Patch(ctx, cached, types.MergePatchType, []byte("{}")))
		}, event: watch.Modified, result: podAt("a", "5")},
		"delete":            {write: remove, event: watch.Deleted, result: podAt("a", "5")},
		"delete with grace": {write: remove, event: watch.Modified, result: podAt("a", "5", marked)},
		"bind":              {write: func(ctx context.Context, p pods) error { return Bind(ctx, p, cached, "node") }, event: watch.Modified, result: podAt("a", "5", bound)},
		"evict":             {write: func(ctx context.Context, p pods) error { return Evict(ctx, p, cached, metav1.DeleteOptions{}) }, event: watch.Modified, result: podAt("a", "5", marked)},
		"conflict":          {write: update, event: watch.Modified, result: podAt("a", "5"), refusal: apierrors.NewConflict(Pods.GroupResource(), "a", nil)},
		"name taken":        {write: create, event: watch.Added, result: podAt("b", "5"), refusal: apierrors.NewAlreadyExists(Pods.GroupResource(), "b")},
	} {
		for encoding, encode := range map[string]func(runtime.Object, io.Writer) error{
			"json":     func(o runtime.Object, w io.Writer) error { return json.NewEncoder(w).Encode(o) },
			"protobuf": protobuf.NewSerializer(nil, nil).Encode,
		} {
			t.Run(name+" in "+encoding, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					code, answer := http.StatusOK, runtime.Object(c.result)
					if c.refusal != nil {
						status := c.refusal.ErrStatus
						status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
						code, answer = int(status.Code), &status
					}
					var reply bytes.Buffer
					if err := encode(answer, &reply); err != nil {
						t.Fatal(err)
					}
					client, send := followLagging(t, &lagging{code: code, reply: reply.Bytes()}, cached)

					handling := make(chan struct{})
					client.OnEach(func(pod *corev1.Pod) {
						if pod.Name == c.result.Name && client.received.Load() > 3 {
							<-handling
						}
					})
					var returned atomic.Bool
					go func() {
						if err := c.write(t.Context(), client); (err != nil) != (c.refusal != nil) {
							t.Errorf("got %v, want %v", err, c.refusal)
						}
						returned.Store(true)
					}()
					expect := func(want bool, when string) {
						synctest.Wait()
						if returned.Load() != want {
							t.Errorf("%s, the write has returned: %t", when, !want)
						}
					}
					expect(false, "before any event")
					send(watch.Added, podAt("other", "3"))
					expect(false, "after an earlier write's event")
					send(c.event, c.result)
					expect(false, "while a handler still runs")
					close(handling)
					expect(true, "after its own event")
				})
			})
		}
	}
}

// followLagging returns a client whose cache holds one pod, after two events, and the way to send it more.
func followLagging(t *testing.T, server *lagging, pod *corev1.Pod) (CachedClient[*corev1.Pod], func(watch.EventType, *corev1.Pod)) {
	var events *io.PipeWriter
	server.events, events = io.Pipe()
	client, err := NewClient(&rest.Config{Host: "http://127.0.0.1:1", Transport: server})
	if err != nil {
		t.Fatal(err)
	}
	caches := NewCaches(client, slog.New(slog.DiscardHandler))
	pods := CachedClientOf(client, caches, Pods)
	caches.Start(t.Context())
	t.Cleanup(caches.Wait)
	send := func(eventType watch.EventType, pod *corev1.Pod) {
		if err := json.NewEncoder(events).Encode(metav1.WatchEvent{Type: string(eventType), Object: runtime.RawExtension{Object: pod}}); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
	}
	send(watch.Added, pod)
	send(watch.Bookmark, podAt("", "2", func(bookmark *corev1.Pod) {
		bookmark.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
	}))
	return pods, send
}
