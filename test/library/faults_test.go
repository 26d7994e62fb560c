// Package library tests what a Go test gets from packages cluster and clustertest.
package library

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/kube"
	"github.com/miniplane/miniplane/internal/testkit"
)

func withFault(t *testing.T, spec string) *testkit.Cluster {
	c := testkit.Start(t, cluster.Options{Nodes: 1})
	c.Apply(fault(spec))
	return c
}

func fault(spec string) string {
	return "{apiVersion: miniplane.dev/v1, kind: APIFault, metadata: {name: flaky}, spec: {" + spec + "}}"
}

func hits(c *testkit.Cluster) int64 { return testkit.Get(c, kube.APIFaults, "", "flaky").Status.Hits }

// createMany returns the status code of each of so many creates.
func createMany(c *testkit.Cluster, namespace string, count int) (codes []int32) {
	for i := range count {
		_, err := kube.For(c.Client, kube.ConfigMaps).Create(c.T.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("c", i)}})
		code := int32(http.StatusCreated)
		if status, ok := err.(apierrors.APIStatus); ok {
			code = status.Status().Code
		}
		codes = append(codes, code)
	}
	return codes
}

func TestAFaultHitsWhatItNamesSoManyTimes(t *testing.T) {
	for spec, want := range map[string][]int32{
		"verbs: [create], resources: [configmaps], status: 500, times: 2": {500, 500, 201},
		"status: 409, times: 1, namespaces: [default]":                    {409, 201, 201},
		"status: 429, users: [admin]":                                     {429, 429, 429},
		"status: 503, users: [system:masters], verbs: [create]":           {503, 503, 503},
		"status: 500, verbs: [update]":                                    {201, 201, 201},
		"status: 500, resources: [secrets, configmaps/status]":            {201, 201, 201},
		"status: 500, namespaces: [other]":                                {201, 201, 201},
		"status: 500, users: [ann]":                                       {201, 201, 201},
	} {
		t.Run(spec, func(t *testing.T) {
			t.Parallel()
			c := withFault(t, spec)
			got := createMany(c, "default", 3)
			if failed := len(slices.DeleteFunc(slices.Clone(want), func(code int32) bool { return code == 201 })); !slices.Equal(got, want) || hits(c) != int64(failed) {
				t.Errorf("got %v with %d hits, not %v", got, hits(c), want)
			}
		})
	}
}

func TestAFaultCanFollowAWriteThatSucceeded(t *testing.T) {
	t.Parallel()
	c := withFault(t, "verbs: [create], status: 504, afterWrite: true")
	if got := createMany(c, "default", 1); got[0] != 504 || !testkit.Exists(c, kube.ConfigMaps, "default", "c0") {
		t.Errorf("got %v, or the object is missing", got)
	}
}

func TestAFaultsChancesComeFromTheSeed(t *testing.T) {
	t.Parallel()
	const spec = "verbs: [create], status: 500, probability: 0.3"
	c := withFault(t, spec)
	if first, second := createMany(c, "default", 200), createMany(withFault(t, spec), "default", 200); !slices.Equal(first, second) || hits(c) < 40 || hits(c) > 80 {
		t.Errorf("%d hits; the runs gave %v and %v", hits(c), first, second)
	}
}

func TestADelayOutlastsAClientsPatience(t *testing.T) {
	t.Parallel()
	c := withFault(t, "verbs: [get], resources: [nodes], delay: 50s")
	ctx, cancel := context.WithCancel(t.Context())
	answered := make(chan error)
	go func() {
		_, err := kube.For(c.Client, kube.Nodes).Get(ctx, kube.Key{Name: "node-1"})
		answered <- err
	}()
	testkit.Eventually(t, func() error {
		if hits(c) == 0 {
			return fmt.Errorf("the request has not arrived")
		}
		return nil
	})
	if cancel(); <-answered == nil {
		t.Error("the request was answered")
	}
}

func TestAFaultDropsAWatchThatIsOpen(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{Nodes: 1})
	err := kube.For(c.Client, kube.Secrets).Watch(t.Context(), "default", metav1.ListOptions{}, func(watch.EventType, *corev1.Secret) {
		c.Apply(fault("resources: [secrets], dropWatch: true, times: 1"))
	})
	if err != nil || hits(c) != 1 {
		t.Errorf("the watch ended with %v after %d hits", err, hits(c))
	}
}

func TestOurOwnPartsAreSparedUnlessTheyAreNamed(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{})
	c.Apply(fault("resources: [pods, pods/binding, pods/status], verbs: [create, update], status: 500"))
	testkit.Check(t, c.Cluster.Apply(t.Context(), testkit.Root(t)+"/examples/demo/web.yaml"))
	c.Skip(time.Second)
	if ready := testkit.Get(c, kube.Deployments, "default", "web").Status.ReadyReplicas; ready != 2 || hits(c) != 0 {
		t.Errorf("%d pods are Ready after %d hits", ready, hits(c))
	}
}
