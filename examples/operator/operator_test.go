package main

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/cluster/clustertest"
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

var options = cluster.Options{Nodes: 1, Paused: true, CRDs: []string{"crd.yaml"}, Webhooks: []string{"webhook.yaml"}}

// settingsFor puts an operator on the cluster's clock.
func settingsFor(c *cluster.Cluster) settings {
	at := c.WebhookServer()
	return settings{
		hooks: webhook.Options{Host: at.Host, Port: at.Port, CertDir: at.CertDir},
		cache: cache.Options{NewInformer: c.NewInformer},
		controller: controller.Options{
			NewQueue:           cluster.NewQueue[reconcile.Request](c),
			SkipNameValidation: new(true), // there are many in this process
		},
	}
}

func operator(ctx context.Context, c *cluster.Cluster, config *rest.Config) error {
	return run(ctx, config, settingsFor(c), func(api client.Client) reconcile.Reconciler { return reconciler{api, c.Clock()} })
}

func TestAWebsiteRunsThroughAChangeOfLeaderAndIsCleanedUp(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, options)
	own := func(api client.Client) reconcile.Reconciler { return reconciler{api, c.Clock()} }
	stopFirst := start(t, c, settingsFor(c), own)

	if err := c.ApplyYAML(t.Context(), website("shop", "image: nginx")); err == nil || !strings.Contains(err.Error(), "must have a tag") {
		t.Errorf("an image without a tag gives %v", err)
	}
	apply(t, c, website("shop", "image: nginx:1"))
	if site := get(t, c, "default", "shop", &Website{}); site.Status.Available != 1 {
		t.Errorf("%d copies run", site.Status.Available)
	}
	if entries := directory(t, c); entries["default.shop"] != "nginx:1" {
		t.Errorf("the directory has %v", entries)
	}

	stopFirst()
	start(t, c, settingsFor(c), own)
	apply(t, c, website("shop", "image: nginx:1, replicas: 3"))
	site := get(t, c, "default", "shop", &Website{})
	if site.Status.Available != 3 {
		t.Errorf("%d copies run", site.Status.Available)
	}

	check(t, connect(t, c).Delete(t.Context(), site))
	check(t, c.Settle(t.Context()))
	pods := &corev1.PodList{}
	check(t, connect(t, c).List(t.Context(), pods))
	if entries := directory(t, c); len(pods.Items) > 0 || len(entries) > 0 {
		t.Errorf("%d pods and the entries %v are left", len(pods.Items), entries)
	}
}

func TestAPreviewLastsAsLongAsItSays(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, options)
	start(t, c, settingsFor(c), func(api client.Client) reconcile.Reconciler { return reconciler{api, c.Clock()} })
	apply(t, c, website("preview", "image: nginx:1, hours: 3"))

	check(t, c.Skip(t.Context(), 3*time.Hour-time.Second))
	if entries := directory(t, c); len(entries) != 1 {
		t.Errorf("with a second to go, the directory has %v", entries)
	}
	check(t, c.Skip(t.Context(), time.Second))
	if entries := directory(t, c); len(entries) != 0 {
		t.Errorf("when its time is over, the directory has %v", entries)
	}
}

func TestNoFaultAtAnyWriteLeavesAMark(t *testing.T) {
	t.Parallel()
	clustertest.Explore(t, clustertest.Trial{Options: options, Operator: operator, Workload: workload})
}

// workload leaves one Website that was changed, and has another come and go.
func workload(t testing.TB, c *cluster.Cluster) {
	apply(t, c, website("shop", "image: nginx:1"))
	apply(t, c, website("blog", "image: nginx:3"))
	check(t, c.Skip(t.Context(), time.Minute))
	apply(t, c, website("shop", "image: nginx:2, replicas: 2"))
	check(t, connect(t, c).Delete(t.Context(), get(t, c, "default", "blog", &Website{})))
}

// start runs an operator, and returns once it is at work.
func start(t *testing.T, c *cluster.Cluster, s settings, newReconciler func(client.Client) reconcile.Reconciler) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx, c.RESTConfig(), s, newReconciler); err != nil && ctx.Err() == nil {
			t.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	check(t, c.Settle(ctx))
	return stop
}

func website(name, spec string) string {
	return "{apiVersion: example.com/v1, kind: Website, metadata: {name: " + name + "}, spec: {" + spec + "}}"
}

// apply returns once the cluster and the operator have done all that follows.
func apply(t testing.TB, c *cluster.Cluster, manifest string) {
	t.Helper()
	check(t, c.ApplyYAML(t.Context(), manifest))
	check(t, c.Settle(t.Context()))
}

func connect(t testing.TB, c *cluster.Cluster) client.Client {
	t.Helper()
	scheme, err := newScheme()
	check(t, err)
	api, err := client.New(c.RESTConfig(), client.Options{Scheme: scheme})
	check(t, err)
	return api
}

func get[T client.Object](t testing.TB, c *cluster.Cluster, namespace, name string, into T) T {
	t.Helper()
	check(t, connect(t, c).Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, into))
	return into
}

func directory(t testing.TB, c *cluster.Cluster) map[string]string {
	t.Helper()
	return get(t, c, directoryNamespace, directoryName, &corev1.ConfigMap{}).Data
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
