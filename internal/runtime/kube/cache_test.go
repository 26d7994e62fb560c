package kube

import (
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// refusing is a server that answers every request with 500.
type refusing struct{}

func (refusing) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusInternalServerError, Body: http.NoBody}, nil
}

func TestACacheThatCannotBeFilledIsNamedInTheLogAndToWhoeverWaits(t *testing.T) {
	var log strings.Builder
	synctest.Test(t, func(t *testing.T) {
		client, err := NewClient(&rest.Config{Host: "http://127.0.0.1:1", Transport: refusing{}})
		if err != nil {
			t.Fatal(err)
		}
		caches := NewCaches(client, slog.New(slog.NewTextHandler(&log, nil)))
		CacheOf(caches, Secrets)
		caches.Start(t.Context())
		t.Cleanup(caches.Wait)
		if got := fmt.Sprint(caches.Fill(t.Context())); !strings.Contains(got, "the cache of secrets") || !strings.Contains(got, "an error on the server") {
			t.Errorf("the wait ended with %s", got)
		}
	})
	if got := log.String(); strings.Count(got, "level=ERROR") != 1 || !strings.Contains(got, "resource=secrets") {
		t.Errorf("the log has:\n%s", got)
	}
}

func TestAHandlerThatPanicsKeepsNoOtherFromAChange(t *testing.T) {
	var log strings.Builder
	cache, told := CacheOf(NewCaches(&Client{}, slog.New(slog.NewTextHandler(&log, nil))), Secrets), 0
	cache.OnChange(func(_, _ *corev1.Secret) { panic("oops") })
	cache.OnChange(func(_, _ *corev1.Secret) { told++ })
	cache.put(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "a"}})
	if got := log.String(); told != 1 || !strings.Contains(got, "level=ERROR") || !strings.Contains(got, "key=ns/a") || !strings.Contains(got, "oops") {
		t.Errorf("the second handler was called %d times, and the log has:\n%s", told, got)
	}
}

func TestAnObjectThatHasChangedUnderTheSameVersionIsReplaced(t *testing.T) {
	cache := CacheOf(NewCaches(&Client{}, slog.New(slog.DiscardHandler)), ConfigMaps)
	for _, value := range []string{"before etcd was restored", "after"} {
		cache.replace([]*corev1.ConfigMap{{ObjectMeta: metav1.ObjectMeta{Name: "a", ResourceVersion: "7"}, Data: map[string]string{"key": value}}})
		if got, _ := cache.Get(Key{Name: "a"}); got.Data["key"] != value {
			t.Errorf("the cache has %q, not %q", got.Data["key"], value)
		}
	}
}

func TestListsStayInOrderWhileObjectsComeMoveAndGo(t *testing.T) {
	cache, random := CacheOf(NewCaches(&Client{}, slog.New(slog.DiscardHandler)), Pods), rand.New(rand.NewPCG(1, 2))
	nodeOf := map[string]string{}
	for step := range 5000 {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(random.IntN(40))}, Spec: corev1.PodSpec{NodeName: fmt.Sprint(random.IntN(3))}}
		if random.IntN(3) == 0 {
			cache.remove(pod)
			delete(nodeOf, pod.Name)
		} else {
			cache.put(pod)
			nodeOf[pod.Name] = pod.Spec.NodeName
		}
		if random.IntN(1+step%60) > 0 {
			continue
		}
		all := slices.Sorted(maps.Keys(nodeOf))
		some := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return nodeOf[name] != "1" })
		named := func(pod *corev1.Pod, name string) bool { return pod.Name == name }
		if !slices.EqualFunc(cache.List(), all, named) || !slices.EqualFunc(cache.By(PodsByNode, "1"), some, named) {
			t.Fatalf("after step %d the lists are not %v and %v", step, all, some)
		}
	}
}

func TestASecondFillingKeepsWhatIsEqualWhateverItsVersionSays(t *testing.T) {
	cache := CacheOf(NewCaches(nil, slog.New(slog.DiscardHandler)), ConfigMaps)
	version := func(name, value string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: "1"}, Data: map[string]string{"key": value}}
	}
	first, restored := version("same", "a"), version("restored", "b")
	cache.replace([]*corev1.ConfigMap{first, version("restored", "a"), version("gone", "a")})
	cache.replace([]*corev1.ConfigMap{version("same", "a"), restored})
	if got := cache.List(); len(got) != 2 || got[0] != restored || got[1] != first {
		t.Errorf("it holds %v", got)
	}
}
