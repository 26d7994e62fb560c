package main

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/cluster/clustertest"
)

func always(f reconcile.Func) func(client.Client) reconcile.Reconciler {
	return func(client.Client) reconcile.Reconciler { return f }
}

func TestRequeueAfterAMinuteReconcilesSixtyTimesInAnHour(t *testing.T) {
	t.Parallel()
	for name, narrow := range map[string]func(*cache.Options){
		"whole": func(*cache.Options) {},
		"namespaced": func(o *cache.Options) {
			o.DefaultNamespaces = map[string]cache.Config{"default": {}, "kube-system": {}}
		},
		"filtered, without bookmarks": func(o *cache.Options) {
			o.DefaultLabelSelector, o.DefaultEnableWatchBookmarks = labels.SelectorFromSet(labels.Set{"tier": "web"}), new(false)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := options
			o.Paused = name == "whole"
			c := clustertest.Start(t, o)
			s := settingsFor(c)
			narrow(&s.cache)
			var count atomic.Int64
			start(t, c, s, always(func(_ context.Context, request ctrl.Request) (ctrl.Result, error) {
				if request.Name == "shop" {
					count.Add(1)
				}
				return ctrl.Result{RequeueAfter: time.Minute}, nil
			}))
			apply(t, c, website("shop, labels: {tier: web}", "image: nginx:1"))
			apply(t, c, website("other, namespace: kube-public", "image: nginx:1"))
			before := count.Load()
			check(t, c.Skip(t.Context(), time.Hour))
			if before != 1 || count.Load()-before != 60 {
				t.Errorf("it has reconciled %d times, and %d in the hour", before, count.Load()-before)
			}
		})
	}
}

func TestAReconcilerThatAlwaysFailsIsNamed(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, options)
	start(t, c, settingsFor(c), always(func(context.Context, ctrl.Request) (ctrl.Result, error) { return ctrl.Result{}, errors.New("no") }))
	check(t, c.ApplyYAML(t.Context(), website("shop", "image: nginx:1")))
	for _, err := range []error{c.Settle(t.Context()), c.Skip(t.Context(), time.Hour)} {
		if !errors.Is(err, cluster.ErrFailing) || !strings.Contains(err.Error(), `controller "website" on default/shop`) {
			t.Errorf("got %v", err)
		}
	}
}
