package multinode

import (
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/store"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// Removing a pod takes two writes, and the apiserver may die between them. No request can leave
// that state on purpose, so the test writes it into the folder of a stopped cluster.
func TestADeleteThatWasCutOffIsFinished(t *testing.T) {
	t.Parallel()
	options := cluster.Options{DataDir: t.TempDir()}
	s := stage.Start(t, options)
	s.Apply(stage.App{Name: "app", PodSpec: "nodeName: node-1"}.Pod("running"))
	s.Apply(stage.App{Name: "app", PodSpec: "nodeName: node-1, restartPolicy: Never"}.Pod("ended"))
	s.Apply(stage.App{Name: "app", PodSpec: "nodeName: node-2, restartPolicy: Never"}.Pod("ended-on-a-silent-node"))
	s.Apply(stage.App{Name: "app", PodSpec: "nodeName: node-2"}.Pod("running-on-a-silent-node"))
	s.Apply(stage.App{Name: "app", PodSpec: "nodeSelector: {disk: none}"}.Pod("unbound"))
	s.Skip(2 * time.Second)
	s.Fail(miniplanev1.FaultPartition, "node-2")
	now := metav1.NewTime(s.Now())
	s.Cluster.Cluster.Stop()

	rewritePods(t, options.DataDir, func(pod *corev1.Pod) { pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = &now, new(int64(0)) })
	s = stage.Start(t, options)
	s.Want("the pod that had ended is there at first", stage.Exists(s, kube.Pods, "ended"), "true")
	s.Skip(20 * time.Second)
	s.Want("pods after the collector's tick", stage.Names(stage.All(s, kube.Pods)), "[]")
}

func rewritePods(t *testing.T, dataDir string, change func(*corev1.Pod)) {
	log := slog.New(slog.DiscardHandler)
	member := testkit.Must(store.StartMember(t.Context(), store.MemberOptions{Name: "control-1", Dir: filepath.Join(dataDir, "etcd"), Log: log}))(t)
	defer member.Close()
	testkit.Check(t, member.Ready(t.Context()))
	objects := testkit.Must(store.Open(t.Context(), member, store.Options{Log: log}))(t)
	defer objects.Close()
	pods := objects.Table(kube.Pods.GroupResource())
	pods.Now().Range("", "", func(record *store.Record) bool {
		var pod corev1.Pod
		testkit.Check(t, pod.Unmarshal(record.Object))
		change(&pod)
		testkit.Must(pods.Commit(t.Context(), store.Write{Name: record.Name, Expect: record.Revision, Object: testkit.Must(pod.Marshal())(t)}))(t)
		return true
	})
}
