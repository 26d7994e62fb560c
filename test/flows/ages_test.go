package flows

import (
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// noteEvent makes an Event about the object that has been seen three times, the last of them some time ago.
func noteEvent(c *testkit.Cluster, name string, about corev1.ObjectReference, first, last time.Duration) {
	testkit.Create(c, kube.Events, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, InvolvedObject: about, Type: corev1.EventTypeNormal, Reason: name, Count: 3,
		FirstTimestamp: metav1.NewTime(c.Now().Add(-first)), LastTimestamp: metav1.NewTime(c.Now().Add(-last)),
	})
}

func TestAgesAreByTheClustersClock(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{})
	c.Skip(1000 * 24 * time.Hour)
	born := c.Now().UTC()
	c.Apply(stage.App{Name: "a", PodSpec: "nodeName: node-1"}.Pod("lone") + stage.Object("miniplane.dev/v1", "Load", "load", "spec: {selector: {matchLabels: {app: b}}, points: [{at: 0s, cpu: 1}]}") +
		stage.App{Name: "a", PodSpec: "terminationGracePeriodSeconds: 3600", Simulate: "stop-after=1h"}.Pod("slow") +
		"---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: held, finalizers: [a.io/b]}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}")
	c.Minictl("delete", "--wait=false", "pod/slow", "pvc/held")
	c.Skip(20 * time.Minute)
	load := testkit.Get(c, kube.Loads, "default", "load")
	noteEvent(c, "seen", corev1.ObjectReference{Kind: "Load", Namespace: "default", Name: load.Name, UID: load.UID}, 15*time.Minute, 12*time.Minute)
	stored := born.Add(8 * time.Minute).Format(time.RFC3339)
	for command, want := range map[string]string{
		"events":                         `(?m)^12m \(x3 over 15m\) +Normal +seen`,
		"events --for pod/lone":          `(?m)^20m +Normal +Started`,
		"describe pod lone":              `Started +20m +kubelet`,
		"describe pod slow":              `Terminating \(lasts 20m\)`,
		"describe pvc held":              `Terminating \(lasts 20m\)`,
		"describe node node-1":           `(?m)default +lone .* 20m$`,
		"describe load load":             `(?s)Creation Timestamp: +` + born.Format(time.RFC3339) + `.*seen +12m \(x3 over 15m\)`,
		"get pods --server-print=false":  `lone +20m`,
		"get loads --server-print=false": `load +20m`,
		"get pod lone":                   `Running +0 +20m`,

		"describe event seen":                                           `Last Timestamp: +` + stored,
		"events -o yaml":                                                `lastTimestamp: "` + stored,
		"get pod lone --server-print=false -o json":                     `"creationTimestamp": "` + born.Format(time.RFC3339),
		"get pod lone --template={{.metadata.creationTimestamp}}":       born.Format(time.RFC3339),
		"get --raw /api/v1/namespaces/default/pods/lone":                `"creationTimestamp": ?"` + born.Format(time.RFC3339),
		"get pod lone -o custom-columns=AT:.metadata.creationTimestamp": born.Format(time.RFC3339),
	} {
		if got := c.Minictl(strings.Fields(command)...); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("minictl %s: %s is not in:\n%s", command, want, got)
		}
	}
}

func TestAWatchsAgesFollowASkip(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{})
	about := corev1.ObjectReference{Kind: "Pod", Namespace: "default", Name: "a"}
	noteEvent(c, "before", about, 15*time.Minute, 12*time.Minute)
	watch := c.SpawnMinictl("events", "--watch")
	watch.Await("12m (x3 over 15m)")
	c.Skip(5 * time.Hour)
	noteEvent(c, "after", about, 25*time.Minute, 22*time.Minute)
	watch.Await("22m (x3 over 25m)")
}
