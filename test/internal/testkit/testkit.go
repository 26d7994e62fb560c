// Package testkit is what miniplane's own tests share: a cluster whose calls fail the test instead
// of returning errors, and the outside programs that some tests need.
package testkit

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/cluster/clustertest"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// patience is how long a test waits for something that should be quick before it calls it a hang.
const patience = 3 * time.Minute

// API is an administrator's access to some cluster, ours or upstream's.
type API struct {
	T      testing.TB
	Config *rest.Config
	Client *kube.Client
	// Kubeconfig returns the path of a file with the same access.
	Kubeconfig func() string
}

// Target is an API, or something that embeds one.
type Target interface{ api() *API }

func (a *API) api() *API { return a }

// Cluster is one of ours, in the test's process.
type Cluster struct {
	*API
	Cluster *cluster.Cluster
}

// Start runs a cluster with a paused clock and, unless the options give one, the seed 1.
// MINIPLANE_TEST_LOG=1 shows its log, retries included.
func Start(t testing.TB, options cluster.Options) *Cluster {
	t.Helper()
	options.Paused = true
	return StartLive(t, options)
}

// StartLive is Start with the clock as the options have it.
func StartLive(t testing.TB, options cluster.Options) *Cluster {
	t.Helper()
	options.Seed = cmp.Or(options.Seed, 1)
	if os.Getenv("MINIPLANE_TEST_LOG") != "" {
		options.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	c := clustertest.Start(t, options)
	return &Cluster{Cluster: c, API: newAPI(t, c.RESTConfig(), sync.OnceValue(func() string {
		path := filepath.Join(t.TempDir(), "kubeconfig")
		Check(t, os.WriteFile(path, Must(c.Kubeconfig())(t), 0o600))
		return path
	}))}
}

func newAPI(t testing.TB, config *rest.Config, kubeconfig func() string) *API {
	config.QPS, config.UserAgent = -1, "test"
	config.WarningHandler = rest.NoWarnings{}
	return &API{T: t, Config: config, Client: Must(kube.NewClient(config))(t), Kubeconfig: kubeconfig}
}

// Check fails the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must returns a call's value, or fails the test: Must(f())(t).
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		Check(t, err)
		return value
	}
}

// Apply applies a manifest, and lets the cluster settle.
func (c *Cluster) Apply(manifest string) {
	c.T.Helper()
	Check(c.T, c.Cluster.ApplyYAML(c.T.Context(), manifest))
	c.Settle()
}

// Settle waits until the cluster is idle.
func (c *Cluster) Settle() {
	c.T.Helper()
	ctx, cancel := context.WithTimeout(c.T.Context(), patience)
	defer cancel()
	Check(c.T, c.Cluster.Settle(ctx))
}

// Skip skips cluster time.
func (c *Cluster) Skip(d time.Duration) {
	c.T.Helper()
	ctx, cancel := context.WithTimeout(c.T.Context(), patience)
	defer cancel()
	Check(c.T, c.Cluster.Skip(ctx, d))
}

// Now returns the cluster's time.
func (c *Cluster) Now() time.Time { return c.Cluster.Clock().Now() }

// Get reads an object. For a kind without namespaces, give "".
func Get[T kube.Object](on Target, kind kube.Kind[T], namespace, name string) T {
	a := on.api()
	a.T.Helper()
	return Must(kube.For(a.Client, kind).Get(a.T.Context(), kube.Key{Namespace: namespace, Name: name}))(a.T)
}

// Exists reports whether an object does.
func Exists[T kube.Object](on Target, kind kube.Kind[T], namespace, name string) bool {
	a := on.api()
	a.T.Helper()
	_, err := kube.For(a.Client, kind).Get(a.T.Context(), kube.Key{Namespace: namespace, Name: name})
	Check(a.T, kube.IgnoreNotFound(err))
	return err == nil
}

// List reads the objects that match a label selector, which may be empty.
func List[T kube.Object](on Target, kind kube.Kind[T], namespace, selector string) []T {
	a := on.api()
	a.T.Helper()
	return Must(kube.For(a.Client, kind).List(a.T.Context(), namespace, metav1.ListOptions{LabelSelector: selector}))(a.T)
}

// Create makes an object.
func Create[T kube.Object](on Target, kind kube.Kind[T], o T) T {
	a := on.api()
	a.T.Helper()
	return Must(kube.For(a.Client, kind).Create(a.T.Context(), o))(a.T)
}

// Edit changes an object, or one of its subresources, trying again if another write comes between.
func Edit[T kube.Object](on Target, kind kube.Kind[T], namespace, name string, change func(T), subresource ...string) (edited T) {
	a := on.api()
	a.T.Helper()
	attempts := retry.DefaultRetry
	attempts.Steps = 100
	Check(a.T, retry.RetryOnConflict(attempts, func() (err error) {
		o := Get(on, kind, namespace, name)
		change(o)
		edited, err = kube.For(a.Client, kind).Update(a.T.Context(), o, subresource...)
		return err
	}))
	return edited
}

// Delete deletes an object.
func Delete[T kube.Object](on Target, kind kube.Kind[T], namespace, name string, options metav1.DeleteOptions) {
	a := on.api()
	a.T.Helper()
	Check(a.T, kube.For(a.Client, kind).Delete(a.T.Context(), kube.Key{Namespace: namespace, Name: name}, options))
}

// Events returns the Events about the objects of a name, in whichever namespace.
func (a *API) Events(about string) []*corev1.Event {
	a.T.Helper()
	return Must(kube.For(a.Client, kube.Events).List(a.T.Context(), "", metav1.ListOptions{FieldSelector: "involvedObject.name=" + about}))(a.T)
}

// Eventually waits until check returns nil. It is for clusters that can't be settled: those in
// other processes, and upstream.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("still after %s: %v", patience, err)
		}
		<-time.After(pause)
	}
}
