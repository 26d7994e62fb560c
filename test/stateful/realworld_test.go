package stateful

import (
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func restart(s stage.Stage, options cluster.Options) stage.Stage {
	s.Cluster.Cluster.Stop()
	return stage.Start(s.T, options)
}

func TestRealStatefulSetsKeepOrderNamesAndFiles(t *testing.T) {
	for manifest, tc := range map[string]struct{ set, service, mount, births string }{
		"web-statefulset.yaml": {"web", "nginx", "/usr/share/nginx/html", "+web-0 +web-1"},
		"zookeeper.yaml":       {"zk", "zk-hs", "/var/lib/zookeeper", "+zk-0 +zk-1 +zk-2"},
		"cassandra.yaml":       {"cassandra", "cassandra", "/var/lib/cassandra", "+cassandra-0 +cassandra-1 +cassandra-2"},
	} {
		t.Run(manifest, func(t *testing.T) {
			dig, options := testkit.Program(t, "dig"), cluster.Options{Nodes: 4, DataDir: t.TempDir()}
			s := stage.With(t, options)
			pods := s.RecordPods()
			s.ApplyRealWorld(manifest)
			if !stage.Exists(s, kube.Services, tc.service) { // Cassandra's is in a file of its own
				s.Apply(stage.App{Name: tc.service}.Service("clusterIP: None"))
			}
			s.Skip(2 * time.Minute)
			writes := pods.Take()
			s.Want("births", stage.Lives(writes), tc.births)
			ready := map[string]bool{}
			for _, w := range writes {
				if w.Type == watch.Added {
					s.Want("unready pods at the birth of "+w.Object.Name, slices.Contains(slices.Collect(maps.Values(ready)), false), "false")
				}
				ready[w.Object.Name] = stage.Ready(w.Object)
			}

			pod := tc.set + "-1"
			s.Run(pod, "hostname > "+tc.mount+"/kept")
			check := func(when string) {
				t.Helper()
				s.Skip(time.Minute)
				host, port, _ := strings.Cut(dnsAddress(s), ":")
				for _, transport := range []string{"+notcp", "+tcp"} {
					answer := testkit.Must(exec.Command(dig, "-r", "@"+host, "-p", port, "+short", "+time=60", transport, pod+"."+tc.service+inDefault).Output())(t)
					s.Want("dig "+when, strings.TrimSpace(string(answer)), s.Pod(pod).Status.PodIP)
				}
				s.Want("the file "+when, s.Run(pod, "cat "+tc.mount+"/kept"), pod)
			}
			check("at first")
			stage.Remove(s, kube.Pods, pod)
			check("after deletion")
			node := s.Pod(pod).Spec.NodeName
			s.Cordon(node, true)
			testkit.Check(t, s.Evict(pod))
			check("after a drain")
			s.Want("it has moved", s.Pod(pod).Spec.NodeName != node, "true")
			uid := s.Pod(pod).UID
			s = restart(s, options)
			check("after a restart")
			s.Want("its UID", s.Pod(pod).UID, string(uid))
		})
	}
}

func TestWalkThrough(t *testing.T) { stage.New(t).Follow("docs/statefulsets.md") }
