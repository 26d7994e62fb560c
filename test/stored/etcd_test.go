package stored

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/store/etcdtest"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func apiserverOn(t *testing.T, etcd *etcdtest.Server) *testkit.API {
	dir := t.TempDir()
	testkit.Spawn(t, "apiserver", "--data-dir", dir, "--listen=127.0.0.1:0", "--etcd-servers", etcd.URL()).Await("is ready")
	return testkit.Connect(t, filepath.Join(dir, "kubeconfig"))
}

func apply(api *testkit.API, manifest string) {
	api.T.Helper()
	testkit.Must(api.TryMinictl(manifest, "apply", "-f", "-"))(api.T)
}

func awaitReady(api *testkit.API, want int) {
	api.T.Helper()
	testkit.Eventually(api.T, func() error {
		pods, err := kube.For(api.Client, kube.Pods).List(api.T.Context(), "default", metav1.ListOptions{})
		if ready := stage.Count(pods, stage.Ready); err == nil && (ready != want || len(pods) != want) {
			err = fmt.Errorf("%d of %d pods are ready, want %d", ready, len(pods), want)
		}
		return err
	})
}

func TestARestoredEtcdEndsWatchesAndTheClusterGoesOnFromThere(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Start(t)
	api := apiserverOn(t, etcd)
	for _, part := range []string{"scheduler", "controllers", "kubelet"} {
		api.RunPart(part)
	}
	web := func(replicas int) string {
		return stage.App{Name: "web", Spec: fmt.Sprint("replicas: ", replicas), Simulate: "stop-after=0s"}.As("Deployment")
	}
	apply(api, web(1))
	awaitReady(api, 1)
	backup := etcd.Backup()
	apply(api, web(4)+stage.Object("v1", "Secret", "undone", ""))
	awaitReady(api, 4)

	watching, ended := make(chan struct{}), make(chan error)
	go func() {
		begun := sync.OnceFunc(func() { close(watching) })
		ended <- kube.For(api.Client, kube.Secrets).Watch(t.Context(), "default", metav1.ListOptions{}, func(watch.EventType, *corev1.Secret) { begun() })
	}()
	<-watching
	etcd.Restore(backup, func(clientv3.KV) {})
	if err := <-ended; !apierrors.IsResourceExpired(err) {
		t.Errorf("the watch ended with %v", err)
	}
	if testkit.Exists(api, kube.Secrets, "default", "undone") {
		t.Error("an object that etcd no longer has is served")
	}
	awaitReady(api, 1)
	apply(api, web(2))
	awaitReady(api, 2)
}

func TestAServiceMayHaveMoreNodePortsThanEtcdTakesOperations(t *testing.T) {
	t.Parallel()
	api := apiserverOn(t, etcdtest.Start(t))
	var ports []string
	for i := range 130 {
		ports = append(ports, fmt.Sprintf("{name: p%d, port: %d, nodePort: %d}", i, 1000+i, 31000+i))
	}
	for _, name := range []string{"first", "second"} {
		apply(api, stage.App{Name: name}.Service("type: NodePort, ports: ["+strings.Join(ports, ", ")+"]"))
		if printed, _ := api.TryMinictl(stage.App{Name: "rival"}.Service("type: NodePort, ports: ["+ports[129]+"]"), "apply", "-f", "-"); !strings.Contains(printed, "already allocated") {
			t.Errorf("a second Service with one of the ports: %s", printed)
		}
		api.Minictl("delete", "service", name)
	}
}

func TestAQuotaHoldsThroughSeveralApiservers(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Start(t)
	servers := []*testkit.API{apiserverOn(t, etcd), apiserverOn(t, etcd)}
	for round := range 10 {
		namespace := fmt.Sprint("round-", round)
		apply(servers[0], stage.Object("v1", "Namespace", namespace, "")+stage.Object("v1", "ResourceQuota", "few, namespace: "+namespace, `spec: {hard: {secrets: "5"}}`))
		var writers sync.WaitGroup
		var made atomic.Int32
		for i := range 20 {
			writers.Go(func() {
				secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("s", i)}}
				if _, err := kube.For(servers[i%2].Client, kube.Secrets).Create(t.Context(), secret); err == nil {
					made.Add(1)
				} else if !strings.Contains(err.Error(), "exceeded quota") {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		if stored := len(testkit.List(servers[1], kube.Secrets, namespace, "")); made.Load() != 5 || stored != 5 {
			t.Fatalf("under a quota of 5, %d Secrets were admitted and %d stored", made.Load(), stored)
		}
	}
}
