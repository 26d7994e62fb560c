package kube

import (
	"fmt"
	"log/slog"
	"net/http"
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
