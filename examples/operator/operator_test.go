package main

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/cluster/clustertest"
)

func TestAWebsiteRunsThroughAChangeOfLeaderAndIsCleanedUp(t *testing.T) {
	ctrl.SetLogger(logr.Discard())
	ctx, c := t.Context(), clustertest.Start(t, cluster.Options{Nodes: 1, CRDs: []string{"crd.yaml"}, Webhooks: []string{"webhook.yaml"}})
	scheme, err := newScheme()
	check(t, err)
	api, err := client.New(c.RESTConfig(), client.Options{Scheme: scheme})
	check(t, err)
	stopFirst := startOperator(t, c)

	name := metav1.ObjectMeta{Namespace: "default", Name: "shop"}
	eventually(t, "the webhook refuses an image without a tag", func() bool {
		err := api.Create(ctx, &Website{ObjectMeta: name, Spec: WebsiteSpec{Image: "nginx"}}, client.DryRunAll)
		return err != nil && strings.Contains(err.Error(), "must have a tag")
	})
	site := &Website{ObjectMeta: name, Spec: WebsiteSpec{Image: "nginx:1"}}
	check(t, api.Create(ctx, site))
	available := func(n int32) func() bool {
		return func() bool {
			return api.Get(ctx, client.ObjectKeyFromObject(site), site) == nil && site.Status.Available == n
		}
	}
	eventually(t, "one copy runs", available(1))
	directory, directoryKey := &corev1.ConfigMap{}, client.ObjectKey{Namespace: directoryNamespace, Name: directoryName}
	check(t, api.Get(ctx, directoryKey, directory))
	if directory.Data["default.shop"] != "nginx:1" {
		t.Errorf("the directory has %v", directory.Data)
	}

	stopFirst()
	startOperator(t, c)
	eventually(t, "the next leader's webhook allows a change", func() bool {
		return api.Patch(ctx, site, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":3}}`))) == nil
	})
	eventually(t, "three copies run", available(3))

	check(t, api.Delete(ctx, site))
	eventually(t, "the Website has gone", func() bool { return apierrors.IsNotFound(api.Get(ctx, client.ObjectKeyFromObject(site), site)) })
	check(t, c.Settle(ctx))
	pods, directory := &corev1.PodList{}, &corev1.ConfigMap{}
	check(t, api.List(ctx, pods))
	check(t, api.Get(ctx, directoryKey, directory))
	if len(pods.Items) > 0 || len(directory.Data) > 0 {
		t.Errorf("%d pods and the entries %v are left", len(pods.Items), directory.Data)
	}
}

func startOperator(t *testing.T, c *cluster.Cluster) (stop func()) {
	at := c.WebhookServer()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx, c.RESTConfig(), webhook.Options{Host: at.Host, Port: at.Port, CertDir: at.CertDir}); err != nil && ctx.Err() == nil {
			t.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// eventually waits for the operator, which is an outside client: Settle does not wait for those.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) { return holds(), nil }) != nil {
		t.Fatal("never true: " + what)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
