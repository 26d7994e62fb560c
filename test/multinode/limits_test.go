package multinode

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func bulky(name string, size int) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{"bulky": "yes"}}, Data: map[string]string{"bulk": strings.Repeat("x", size)},
	}
}

// plainHTTP returns a client with a connection for each request, so that one can stall alone.
func plainHTTP(api *testkit.API) *http.Client {
	config := rest.CopyConfig(api.Config)
	config.NextProtos = []string{"http/1.1"}
	return testkit.Must(rest.HTTPClientFor(config))(api.T)
}

func TestWatcherThatStopsReadingIsDroppedAndSlowsNobody(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{Nodes: cluster.NoNodes})
	first := testkit.Create(c, kube.ConfigMaps, bulky("bulk", 1))
	stalled := testkit.Must(plainHTTP(c.API).Get(c.Config.Host + "/api/v1/namespaces/default/configmaps?watch=true"))(t)
	defer stalled.Body.Close()

	const writes = 60 // far more than the sockets hold
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	configMaps, seen := kube.For(c.Client, kube.ConfigMaps), 0
	write := func() { testkit.Must(configMaps.Update(t.Context(), bulky("bulk", 500<<10+seen)))(t) }
	write()
	// Each write waits for a second watcher to see the one before. That watch ends by being cancelled.
	_ = configMaps.Watch(ctx, "default", metav1.ListOptions{ResourceVersion: first.ResourceVersion}, func(eventType watch.EventType, _ *corev1.ConfigMap) {
		if eventType != watch.Modified {
			return
		}
		seen++
		if seen < writes {
			write()
		} else {
			cancel()
		}
	})
	contains(t, fmt.Sprint("saw ", seen), "saw 60")
	c.Settle()
	// The apiserver counts a request when it has ended: first ours, and then the stalled one.
	ended := regexp.MustCompile(`(?mi)^apiserver_request_total\{.*"configmaps".*"watch".* (\d+)$`)
	await(t, "watches that have ended", func() string {
		if match := ended.FindSubmatch(testkit.Must(c.Client.Bytes(t.Context(), kube.Request{Path: "/metrics"}))(t)); match != nil {
			return string(match[1])
		}
		return "0"
	}, "2")
	if _, err := io.Copy(io.Discard, stalled.Body); err == nil {
		t.Error("the stalled watch has ended in good order")
	}
}

func TestFloodGets429WhileLeasesRenew(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_, api := testkit.Up(t, dir, "--processes", "--nodes=1", "--max-mutating-requests-inflight=2")
	client := plainHTTP(api)
	post := func(body io.Reader) (*http.Response, error) {
		return client.Post(api.Config.Host+"/api/v1/namespaces/default/configmaps", "application/json", body)
	}
	// Requests whose bodies never come take every slot.
	var flood sync.WaitGroup
	defer flood.Wait()
	never, release := io.Pipe()
	defer release.Close()
	refusal := func() string {
		response := testkit.Must(post(strings.NewReader("{}")))(t)
		defer response.Body.Close()
		return fmt.Sprint(response.StatusCode, " ", response.Header.Get("Retry-After"))
	}
	await(t, "the answer to one more", func() string {
		flood.Go(func() {
			if response, err := post(io.NopCloser(never)); err == nil {
				response.Body.Close()
			}
		})
		return refusal()
	}, "429 1")
	renewed := func() string {
		return testkit.Get(api, kube.Leases, corev1.NamespaceNodeLease, "node-1").ResourceVersion
	}
	before := renewed()
	await(t, "the lease is renewed", func() bool { return renewed() != before }, "true")
	contains(t, refusal(), "429 1")
}
