package library

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

type queue = workqueue.TypedRateLimitingInterface[string]

// diary is what a controller or a handler has done.
type diary struct {
	mu    sync.Mutex
	lines []string
}

func (d *diary) note(line ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lines = append(d.lines, strings.TrimSpace(fmt.Sprintln(line...)))
}

func (d *diary) expect(t *testing.T, want ...string) {
	t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	if !slices.Equal(d.lines, want) {
		t.Errorf("got %q, want %q", d.lines, want)
	}
	d.lines = nil
}

// control runs a controller of one worker, whose first pause after a failure is that long.
func control(t *testing.T, c *cluster.Cluster, pause time.Duration, reconcile func(q queue, key string) error) queue {
	q := cluster.NewQueue[string](c)("widgets", workqueue.NewTypedItemExponentialFailureRateLimiter[string](pause, time.Hour))
	t.Cleanup(q.ShutDown)
	go func() {
		for key, over := q.Get(); !over; key, over = q.Get() {
			if reconcile(q, key) != nil {
				q.AddRateLimited(key)
			} else {
				q.Forget(key)
			}
			q.Done(key)
		}
	}()
	return q
}

// inform runs an informer of the ConfigMaps in "default" that have the label seen.
func inform(t *testing.T, c *cluster.Cluster, config *rest.Config, resync time.Duration, handler cache.ResourceEventHandler) cache.SharedIndexInformer {
	source := cache.NewFilteredListWatchFromClient(kubernetes.NewForConfigOrDie(config).CoreV1().RESTClient(), "configmaps", "default",
		func(o *metav1.ListOptions) { o.LabelSelector = "seen" })
	informer := c.NewInformer(source, &corev1.ConfigMap{}, resync, cache.Indexers{})
	testkit.Check(t, informer.SetWatchErrorHandler(func(*cache.Reflector, error) {}))
	testkit.Must(informer.AddEventHandler(handler))(t)
	var running sync.WaitGroup
	running.Go(func() { informer.RunWithContext(t.Context()) })
	t.Cleanup(running.Wait)
	return informer
}

func (d *diary) handler() cache.ResourceEventHandler {
	return cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(o any, initial bool) { d.note("add", o.(*corev1.ConfigMap).Name, initial) },
		UpdateFunc: func(old, o any) {
			d.note("update", o.(*corev1.ConfigMap).Name, old.(*corev1.ConfigMap).Data["n"], o.(*corev1.ConfigMap).Data["n"])
		},
		DeleteFunc: func(o any) {
			key, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(o)
			d.note("delete", key)
		},
	}
}

func putConfigMap(t *testing.T, c *cluster.Cluster, metadata string, n int) {
	t.Helper()
	testkit.Check(t, c.ApplyYAML(t.Context(), fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {%s}, data: {"n": "%d"}}`, metadata, n)))
}

func TestSettleWaitsForTheHandlersOfAFilteredInformer(t *testing.T) {
	t.Parallel()
	c, seen := bare(t), &diary{}
	step := func(metadata string, n int, want ...string) {
		t.Helper()
		putConfigMap(t, c, metadata, n)
		testkit.Check(t, c.Settle(t.Context()))
		seen.expect(t, want...)
	}
	step("name: b, labels: {seen: x}", 0)
	informer := inform(t, c, c.RESTConfig(), 10*time.Hour, seen.handler())
	step("name: unseen", 0, "add b true")
	step("name: a, labels: {seen: x}", 0, "add a false")
	for n := range 50 {
		step("name: a, labels: {seen: x}", n+1, fmt.Sprint("update a ", n, n+1))
		step("name: a, namespace: kube-public, labels: {seen: x}", n)
	}

	late := &diary{}
	registration := testkit.Must(informer.AddEventHandlerWithResyncPeriod(late.handler(), 0))(t)
	testkit.Check(t, c.Skip(t.Context(), 10*time.Hour))
	seen.expect(t, "update a 50 50", "update b 0 0")
	late.expect(t, "add a true", "add b true")
	if !registration.HasSynced() {
		t.Error("the late handler has not synced")
	}
	testkit.Check(t, cache.ShutDownEventHandler(informer, registration))
	step("name: a", 50, "delete default/a")
	late.expect(t)
}

func TestSettleWaitsForAnInformerThatHasLostItsWatch(t *testing.T) {
	t.Parallel()
	c, seen := bare(t), &diary{}
	informer := inform(t, c, c.RESTConfig(), 0, seen.handler())
	testkit.Check(t, c.Settle(t.Context()))
	testkit.Check(t, c.ApplyYAML(t.Context(), "{apiVersion: miniplane.dev/v1, kind: APIFault, metadata: {name: a}, spec: {verbs: [watch], dropWatch: true, times: 4}}"))
	testkit.Check(t, c.Settle(t.Context()))
	putConfigMap(t, c, "name: a, labels: {seen: x}", 0)
	testkit.Check(t, c.Settle(t.Context()))
	if keys := informer.GetStore().ListKeys(); !slices.Equal(keys, []string{"default/a"}) || seen.lines[0] != "add a false" {
		t.Errorf("it has %q, and has told of %q", keys, seen.lines)
	}
}

func TestRetriesRunOnClusterTime(t *testing.T) {
	t.Parallel()
	c := bare(t)
	failThrice := func(pause time.Duration) *diary {
		attempts, began := &diary{}, c.Clock().Now()
		control(t, c, pause, func(q queue, key string) error {
			attempts.note(c.Clock().Since(began))
			if q.NumRequeues(key) < 3 {
				return errors.New("not yet")
			}
			return nil
		}).Add("a")
		return attempts
	}
	quick := failThrice(5 * time.Millisecond)
	testkit.Check(t, c.Skip(t.Context(), time.Second))
	quick.expect(t, "0s", "5ms", "15ms", "35ms")

	quick, slow := failThrice(5*time.Millisecond), failThrice(time.Minute)
	testkit.Check(t, c.Settle(t.Context()))
	quick.expect(t, "0s", "0s", "0s", "0s")
	slow.expect(t, "0s")
	testkit.Check(t, c.Skip(t.Context(), time.Hour))
	quick.expect(t)
	slow.expect(t, "1m0s", "3m0s", "7m0s")
}

func TestAReconcileMaySleepOnTheClock(t *testing.T) {
	t.Parallel()
	c, done := bare(t), &diary{}
	began := c.Clock().Now()
	q := control(t, c, time.Second, func(_ queue, key string) error {
		c.Clock().Sleep(time.Minute)
		done.note(key, c.Clock().Since(began))
		return nil
	})
	q.Add("a")
	q.Add("b")
	q.AddAfter("c", 20*time.Minute)
	q.AddAfter("c", 10*time.Minute)
	q.AddAfter("c", 30*time.Minute)
	testkit.Check(t, c.Skip(t.Context(), time.Hour))
	done.expect(t, "a 1m0s", "b 2m0s", "c 11m0s")
}

func TestWhatKeepsAClusterFromSettlingIsNamed(t *testing.T) {
	t.Parallel()
	cases := map[string]func(c *cluster.Cluster){
		`controller "widgets" is still reconciling a`: func(c *cluster.Cluster) {
			control(t, c, time.Second, func(queue, string) error { <-t.Context().Done(); return nil }).Add("a")
		},
		`controller "widgets" never comes to rest: it has reconciled a`: func(c *cluster.Cluster) {
			control(t, c, time.Second, func(q queue, key string) error { q.Add(key); return nil }).Add("a")
		},
		`controller "widgets" never comes to rest: it has reconciled b`: func(c *cluster.Cluster) {
			control(t, c, time.Second, func(q queue, key string) error { q.AddAfter(key, time.Nanosecond); return nil }).Add("b")
		},
		`controller "widgets" never comes to rest: 2000 times a reconcile has led to another`: func(c *cluster.Cluster) {
			control(t, c, time.Second, func(q queue, key string) error { q.Add(key + "x"); return nil }).Add("a")
		},
		`keeps failing, or asking for a retry: controller "widgets" on a, 11 times`: func(c *cluster.Cluster) {
			control(t, c, time.Millisecond, func(queue, string) error { return errors.New("no") }).Add("a")
		},
		"the controller of the cluster.NewQueue at operator_test.go:": func(c *cluster.Cluster) { cluster.NewQueue[string](c) },
		"a callback of the cluster's clock has not returned": func(c *cluster.Cluster) {
			c.Clock().AfterFunc(0, func() { <-t.Context().Done() })
		},
		"an event handler of the informer of *v1.ConfigMap has not returned": func(c *cluster.Cluster) {
			putConfigMap(t, c, "name: a, labels: {seen: x}", 0)
			inform(t, c, c.RESTConfig(), 0, cache.ResourceEventHandlerFuncs{AddFunc: func(any) { <-t.Context().Done() }})
		},
		`User "nobody" cannot`: func(c *cluster.Cluster) {
			inform(t, c, testkit.Must(c.AddUser("nobody"))(t), 0, cache.ResourceEventHandlerFuncs{})
		},
		"has sent this cluster no watch": func(c *cluster.Cluster) { inform(t, c, bare(t).RESTConfig(), 0, cache.ResourceEventHandlerFuncs{}) },
	}
	var waits sync.WaitGroup // they all wait out the same seconds
	for want, spoil := range cases {
		c := bare(t)
		spoil(c)
		waits.Go(func() {
			defer c.Stop()
			if err := c.Settle(context.WithoutCancel(t.Context())); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		})
	}
	standby := bare(t)
	control(t, standby, time.Second, func(queue, string) error { return nil })
	cluster.NewQueue[string](standby)
	if err := standby.Settle(t.Context()); err != nil {
		t.Errorf("beside a replica that stands by: %v", err)
	}
	waits.Wait()
}

func TestASkipEndsWhenAControllerNeverPauses(t *testing.T) {
	t.Parallel()
	c := bare(t)
	control(t, c, time.Second, func(q queue, key string) error { q.AddAfter(key, time.Nanosecond); return nil }).Add("a")
	if err := c.Skip(t.Context(), time.Hour); err == nil || !strings.Contains(err.Error(), `controller "widgets" never comes to rest`) {
		t.Errorf("got %v", err)
	}
}

func TestAnAddedUserMayDoWhatItIsGranted(t *testing.T) {
	t.Parallel()
	c := bare(t)
	api := kubernetes.NewForConfigOrDie(testkit.Must(c.AddUser("ada", "readers"))(t))
	if _, err := api.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("without a role: %v", err)
	}
	testkit.Check(t, c.ApplyYAML(t.Context(), `
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: pods}, rules: [{apiGroups: [""], resources: [pods], verbs: [list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: pods}, roleRef: {kind: Role, name: pods}, subjects: [{kind: Group, name: readers}]}`))
	testkit.Must(api.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{}))(t)
	if _, err := api.CoreV1().Secrets("default").List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("beyond its role: %v", err)
	}
}
