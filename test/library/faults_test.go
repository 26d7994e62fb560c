// Package library tests what a Go test gets from packages cluster and clustertest.
package library

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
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
		if status := (*apierrors.StatusError)(nil); errors.As(err, &status) {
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
			return errors.New("the request has not arrived")
		}
		return nil
	})
	cancel()
	if <-answered == nil {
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

// outcome describes what a cluster has come to, leaving out names that depend on how it got there.
func outcome(c *testkit.Cluster) string {
	tally := map[string]int{}
	for _, pod := range testkit.List(c, kube.Pods, "default", "") {
		workload := pod.Name
		if owner := metav1.GetControllerOf(pod); owner != nil {
			workload = owner.Name
		}
		tally[fmt.Sprint("pod of ", workload, " ready ", stage.Ready(pod), " bound ", pod.Spec.NodeName != "")]++
	}
	for _, claim := range testkit.List(c, kube.PersistentVolumeClaims, "default", "") {
		tally[fmt.Sprint("claim ", claim.Status.Phase)]++
	}
	for _, slice := range testkit.List(c, kube.EndpointSlices, "default", "") {
		tally["endpoints"] += len(slice.Endpoints)
	}
	tally["nodes"], tally["volumes"] = len(testkit.List(c, kube.Nodes, "", "")), len(testkit.List(c, kube.PersistentVolumes, "", ""))
	return fmt.Sprint(tally)
}

func TestEveryExampleConvergesWhileATenthOfOurOwnRequestsFail(t *testing.T) {
	t.Parallel()
	var examples []string
	for _, folder := range []string{"demo", "statefulset", "autoscaling", "simulation"} {
		examples = append(examples, testkit.Must(filepath.Glob(filepath.Join(testkit.Root(t), "examples", folder, "*.yaml")))(t)...)
	}
	for _, example := range examples {
		t.Run(filepath.Base(example), func(t *testing.T) {
			t.Parallel()
			run := func(spec string) string {
				c := withFault(t, "users: [system:miniplane:parts], "+spec)
				defer c.Cluster.Stop()
				testkit.Check(t, c.Cluster.Apply(t.Context(), example))
				c.Skip(8 * time.Minute)
				if strings.Contains(spec, "0.1") && hits(c) == 0 {
					t.Errorf("%s hit nothing", spec)
				}
				return outcome(c)
			}
			want := run("status: 500, verbs: [deletecollection], resources: [none]")
			for _, spec := range []string{"status: 500", "status: 409, verbs: [update, patch]", "status: 504, afterWrite: true", "dropWatch: true"} {
				if got := run("probability: 0.1, " + spec); got != want {
					t.Errorf("with %s:\n%s\nand without:\n%s", spec, got, want)
				}
			}
		})
	}
}
