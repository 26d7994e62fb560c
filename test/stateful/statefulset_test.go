package stateful

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const (
	parallel   = "podManagementPolicy: Parallel"
	neverReady = "x" // an image whose pods never get ready
	claimSpec  = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}"
)

// web is a StatefulSet with one claim for each pod, and more YAML in its spec.
func web(replicas int, image string, spec ...string) stage.App {
	app := stage.App{Name: "web", Image: image, Container: "volumeMounts: [{name: data, mountPath: /data}]", Spec: strings.Join(append([]string{
		fmt.Sprint("replicas: ", replicas), "serviceName: web", "volumeClaimTemplates: [{metadata: {name: data}, spec: {" + claimSpec + "}}]",
	}, spec...), ", ")}
	if image == neverReady {
		app.Simulate = "ready=false"
	}
	return app
}

func partition(n int) string {
	return fmt.Sprintf("updateStrategy: {rollingUpdate: {partition: %d}}", n)
}

func apply(s stage.Stage, app stage.App) { s.Apply(app.As("StatefulSet")) }

func images(s stage.Stage) []string { return stage.Each(s.Pods("web"), stage.Image) }

func claims(s stage.Stage) []string { return stage.Names(stage.All(s, kube.PersistentVolumeClaims)) }

func status(s stage.Stage) appsv1.StatefulSetStatus {
	return stage.Get(s, kube.StatefulSets, "web").Status
}

func TestSetDefaultsAndWhatMayChange(t *testing.T) {
	s := stage.New(t)
	apply(s, web(1, "a"))
	spec := stage.Get(s, kube.StatefulSets, "web").Spec
	s.Want("defaults", []any{spec.PodManagementPolicy, spec.UpdateStrategy.Type, *spec.UpdateStrategy.RollingUpdate.Partition, *spec.RevisionHistoryLimit, *spec.PersistentVolumeClaimRetentionPolicy},
		"[OrderedReady RollingUpdate 0 10 {Retain Retain}]")
	s.WantRefusal(web(1, "a", parallel).As("StatefulSet"), "updates to statefulset spec for fields other than")
	s.WantRefusal(stage.App{Name: "a.b"}.As("StatefulSet"), "metadata.name")
}

func TestPodKeepsItsIdentityButNotItsAddress(t *testing.T) {
	s := stage.New(t)
	app := web(2, "a", "ordinals: {start: 5}")
	app.Simulate, app.PodSpec = "stop-after=10s", "volumes: [{name: data, emptyDir: {}}]"
	apply(s, app)
	old := s.Pod("web-6")
	s.Want("pods", stage.Names(s.Pods("web")), "[web-5 web-6]")
	s.Want("identity", []string{old.Spec.Hostname, old.Spec.Subdomain, old.Labels[appsv1.StatefulSetPodNameLabel], old.Labels[appsv1.PodIndexLabel], old.Spec.Volumes[0].PersistentVolumeClaim.ClaimName},
		"[web-6 web web-6 6 data-web-6]")
	s.Want("revision", old.Labels[appsv1.StatefulSetRevisionLabel], status(s).UpdateRevision)
	s.Want("the claim's labels", stage.Get(s, kube.PersistentVolumeClaims, "data-web-6").Labels, "map[app:web]")
	s.WantEvent("web", "SuccessfulCreate: create Pod web-6 in StatefulSet web successful")

	stage.Remove(s, kube.Pods, "web-6")
	s.Skip(9 * time.Second)
	s.Want("while it terminates", s.Pod("web-6").UID, string(old.UID))
	n := status(s)
	s.Want("status", []int32{n.Replicas, n.CurrentReplicas, n.UpdatedReplicas}, "[2 1 1]")
	s.Skip(time.Second)
	s.Want("new UID and address", []bool{s.Pod("web-6").UID != old.UID, s.Pod("web-6").Status.PodIP != old.Status.PodIP}, "[true true]")

	failing := s.Pod("web-5").UID
	stage.Change(s, kube.Pods, "web-5", func(pod *corev1.Pod) { pod.Spec.ActiveDeadlineSeconds = new(int64(1)) })
	s.Skip(time.Minute)
	s.Want("a failed pod is made anew", []bool{s.Pod("web-5").UID != failing, stage.Ready(s.Pod("web-5"))}, "[true true]")
}

func TestSetAdoptsOnlyPodsWithItsNames(t *testing.T) {
	s := stage.New(t)
	app := stage.App{Name: "web", Spec: "updateStrategy: {type: OnDelete}"}
	s.Apply(app.Pod("web-0") + app.Pod("web-x") + app.Pod("web-01"))
	apply(s, app)
	s.Want("owners", stage.Each(s.Pods("web"), func(pod *corev1.Pod) int { return len(pod.OwnerReferences) }), "[1 0 0]")
}

func TestOrderOfStartingAndStopping(t *testing.T) {
	for policy, want := range map[string][2]string{ // the number of pods, every ten seconds
		"OrderedReady": {"[1 2 3]", "[3 2 1 0]"},
		"Parallel":     {"[3 3 3]", "[3 0 0 0]"},
	} {
		t.Run(policy, func(t *testing.T) {
			s := stage.New(t)
			for i, replicas := range []int{3, 0} {
				app := web(replicas, "a", "minReadySeconds: 5", "podManagementPolicy: "+policy)
				app.Simulate = "start-after=5s stop-after=10s"
				apply(s, app)
				var counts []int
				for range 3 + i {
					counts = append(counts, len(s.Pods("web")))
					s.Skip(10 * time.Second)
				}
				s.Want("pods", counts, want[i])
			}
		})
	}
}

func TestScaleDownWaitsForUnreadyPods(t *testing.T) {
	for unready, want := range map[string]string{"": "-web-3 -web-2", "0": "", "2": "-web-3 -web-2", "3": "-web-3 -web-2", "2 3": ""} {
		t.Run("unready "+unready, func(t *testing.T) {
			s := stage.New(t)
			apply(s, web(4, "a"))
			for ordinal := range strings.FieldsSeq(unready) {
				s.Simulate("web-"+ordinal, "ready", "false")
			}
			s.Skip(time.Minute)
			pods := s.RecordPods()
			apply(s, web(2, "a"))
			s.Want("pods", stage.Lives(pods.Take()), want)
		})
	}
}

func TestDeletingTheSetStopsAllPodsTogetherAndKeepsTheClaims(t *testing.T) {
	s := stage.New(t)
	app := web(3, "a")
	app.Simulate = "stop-after=10s"
	apply(s, app)
	stage.Remove(s, kube.StatefulSets, "web")
	s.Want("terminating", stage.Count(s.Pods("web"), stage.Terminating), "3")
	s.Skip(10 * time.Second)
	s.Want("pods, revisions and claims", []int{len(s.Pods("web")), len(stage.All(s, kube.ControllerRevisions)), len(claims(s))}, "[0 0 3]")
}

func TestRollingUpdateGoesDownwardsOneAtATime(t *testing.T) {
	s := stage.New(t)
	apply(s, web(3, "a", parallel))
	pods := s.RecordPods()
	apply(s, web(3, "b", parallel))
	s.Want("pods", stage.Lives(pods.Take()), "-web-2 +web-2 -web-1 +web-1 -web-0 +web-0")
	n := status(s)
	s.Want("status", []any{n.Replicas, n.ReadyReplicas, n.AvailableReplicas, n.CurrentReplicas, n.UpdatedReplicas, n.CurrentRevision == n.UpdateRevision, n.ObservedGeneration}, "[3 3 3 3 3 true 2]")
}

func TestRevisionsAreReusedAndPruned(t *testing.T) {
	s := stage.New(t)
	for _, image := range []string{"a", "b", "c", "b", "d"} {
		apply(s, web(1, image, "revisionHistoryLimit: 1"))
	}
	revisions := stage.All(s, kube.ControllerRevisions)
	s.Want("numbers", slices.Sorted(slices.Values(stage.Each(revisions, func(r *appsv1.ControllerRevision) int64 { return r.Revision }))), "[4 5]")
	s.Want("name", revisions[0].Name, "web-"+revisions[0].Labels["controller.kubernetes.io/hash"])
	s.Want("data", bytes.HasPrefix(revisions[0].Data.Raw, []byte(`{"spec":{"template":{"$patch":"replace",`)), "true")
}

// A move is a step of a story: an App to apply, or the name of a pod to delete.
type move struct {
	app    stage.App
	remove string
}

func to(replicas int, image string, spec ...string) move {
	return move{app: web(replicas, image, spec...)}
}

func without(pod string) move { return move{remove: pod} }

const (
	onDelete    = "updateStrategy: {type: OnDelete}"
	bareRolling = "updateStrategy: {type: RollingUpdate}"
	fromFive    = "ordinals: {start: 5}"
	whenScaled  = "persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}"
	whenDeleted = "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}"
	theSet      = "the set"
)

// stories end with the images of the pods, by ordinal, and the number of claims.
var stories = map[string]struct {
	moves []move
	want  string
}{
	"scale up":                             {[]move{to(1, "a"), to(3, "a")}, "[a a a] 3"},
	"scale down keeps the claims":          {[]move{to(3, "a"), to(1, "a")}, "[a] 3"},
	"scale down and up reuses the claims":  {[]move{to(3, "a"), to(0, "a"), to(2, "a")}, "[a a] 3"},
	"scale in parallel":                    {[]move{to(4, "a", parallel), to(1, "a", parallel), to(3, "a", parallel)}, "[a a a] 4"},
	"shift the ordinals":                   {[]move{to(2, "a"), to(2, "a", "ordinals: {start: 1}")}, "[a a] 3"},
	"update":                               {[]move{to(3, "a"), to(3, "b")}, "[b b b] 3"},
	"update and scale up at once":          {[]move{to(2, "a"), to(3, "b")}, "[b b b] 3"},
	"update and scale down at once":        {[]move{to(3, "a"), to(2, "b")}, "[b b] 3"},
	"a pod below the partition stays old":  {[]move{to(2, "a"), to(2, "b", partition(1)), without("web-0")}, "[a b] 2"},
	"lowering the partition":               {[]move{to(3, "a"), to(3, "b", partition(2)), to(3, "b", partition(1))}, "[a b b] 3"},
	"a partition above the replicas":       {[]move{to(2, "a"), to(2, "b", partition(5)), to(3, "b", partition(5))}, "[a a a] 3"},
	"scaling to 0 completes a rollout":     {[]move{to(2, "a"), to(2, "b", partition(1)), to(0, "b", partition(1)), to(2, "b", partition(1))}, "[b b] 2"},
	"the partition counts from the start":  {[]move{to(4, "a", fromFive), to(4, "b", fromFive, partition(2))}, "[a a b b] 4"},
	"OnDelete waits for the user":          {[]move{to(3, "a", onDelete), to(3, "b", onDelete), without("web-1")}, "[a b a] 3"},
	"a failed update halts":                {[]move{to(3, "a"), to(3, neverReady)}, "[a a x] 3"},
	"reverting alone does not help":        {[]move{to(3, "a"), to(3, neverReady), to(3, "a")}, "[a a x] 3"},
	"reverting and deleting does":          {[]move{to(3, "a"), to(3, neverReady), to(3, "a"), without("web-2")}, "[a a a] 3"},
	"reverting helps in parallel":          {[]move{to(3, "a", parallel), to(3, neverReady, parallel), to(3, "a", parallel)}, "[a a a] 3"},
	"a deleted pod joins a failed update":  {[]move{to(3, "a"), to(3, neverReady), without("web-0")}, "[x a x] 3"},
	"unless rollingUpdate is absent":       {[]move{to(3, "a", bareRolling), to(3, neverReady, bareRolling), without("web-0")}, "[a a x] 3"},
	"a first pod that never gets ready":    {[]move{to(3, neverReady)}, "[x] 1"},
	"claims go when scaled":                {[]move{to(3, "a", whenScaled), to(1, "a", whenScaled), to(2, "a", whenScaled)}, "[a a] 2"},
	"a replaced pod keeps its claim":       {[]move{to(2, "a", whenScaled), without("web-1"), to(2, "b", whenScaled)}, "[b b] 2"},
	"claims go with the set":               {[]move{to(2, "a", whenDeleted), without(theSet)}, "[] 0"},
	"claims stay once the policy is reset": {[]move{to(2, "a", whenDeleted), to(2, "a"), without(theSet)}, "[] 2"},
}

// play makes a move in a namespace, without waiting for what follows.
func (m move) play(s stage.Stage, namespace string) {
	switch m.remove {
	case "":
		testkit.Check(s.T, s.Cluster.Cluster.ApplyYAML(s.T.Context(), stage.InNamespace(namespace, m.app.As("StatefulSet"))))
	case theSet:
		testkit.Delete(s, kube.StatefulSets, namespace, "web", metav1.DeleteOptions{})
	default:
		testkit.Delete(s, kube.Pods, namespace, m.remove, metav1.DeleteOptions{})
	}
}

func TestStories(t *testing.T) {
	for name, story := range stories {
		t.Run(name, func(t *testing.T) {
			s := stage.New(t)
			for _, m := range story.moves {
				m.play(s, "default")
				s.Settle()
			}
			s.Skip(15 * time.Second)
			s.Want("pods and claims", fmt.Sprint(images(s), len(claims(s))), story.want)
		})
	}
}

func TestOnDeleteNeverAdvancesTheCurrentRevision(t *testing.T) {
	s := stage.New(t)
	apply(s, web(1, "a", onDelete))
	apply(s, web(1, "b", onDelete))
	stage.Remove(s, kube.Pods, "web-0")
	s.Want("updated, and still apart", []any{status(s).UpdatedReplicas, status(s).CurrentRevision != status(s).UpdateRevision}, "[1 true]")
}

func TestPodWaitsForAClaimThatIsBeingDeleted(t *testing.T) {
	s := stage.New(t)
	apply(s, web(1, "a"))
	stage.Change(s, kube.PersistentVolumeClaims, "data-web-0", func(c *corev1.PersistentVolumeClaim) { c.Finalizers = append(c.Finalizers, "example.com/hold") })
	stage.Remove(s, kube.PersistentVolumeClaims, "data-web-0")
	stage.Remove(s, kube.Pods, "web-0")
	s.Want("pods", len(s.Pods("web")), "0")
	s.WantEvent("web", "pvc data-web-0 is being deleted")
	stage.Change(s, kube.PersistentVolumeClaims, "data-web-0", func(c *corev1.PersistentVolumeClaim) { c.Finalizers = nil })
	s.Want("ready on a new claim", stage.Ready(s.Pod("web-0")), "true")
}

func TestPodOnALostNodeIsReplacedOnlyByOneOfFourWays(t *testing.T) {
	for name, way := range map[string]struct {
		take  func(s stage.Stage, node string)
		after time.Duration
	}{
		"delete the node": {func(s stage.Stage, node string) { stage.Remove(s, kube.Nodes, node) }, time.Minute},
		"let it return":   {func(s stage.Stage, node string) { s.Fail("", node) }, 0},
		"out of service": {func(s stage.Stage, node string) {
			s.Taint(node, corev1.TaintNodeOutOfService, corev1.TaintEffectNoExecute)
		}, 20 * time.Second},
		"force": {func(s stage.Stage, _ string) { s.ForceDelete("web-0") }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := stage.New(t)
			apply(s, web(1, "a"))
			old := s.Pod("web-0")
			s.Run("web-0", "echo kept > /data/file")
			s.Fail(miniplanev1.FaultPartition, old.Spec.NodeName)
			s.Skip(30 * time.Minute)
			s.Want("the same pod, terminating", []bool{s.Pod("web-0").UID == old.UID, stage.Terminating(s.Pod("web-0"))}, "[true true]")

			way.take(s, old.Spec.NodeName)
			if way.after > 0 {
				s.Skip(way.after - time.Second)
				s.Want("just before", s.Pod("web-0").UID, string(old.UID))
				s.Skip(time.Second)
			}
			s.Want("a new pod, ready", []bool{s.Pod("web-0").UID != old.UID, stage.Ready(s.Pod("web-0"))}, "[true true]")
			s.Want("its file", s.Run("web-0", "cat /data/file"), "kept")
			s.Want("warned of two pods", strings.Contains(s.EventLog("web"), "ForceDeletedPod"), fmt.Sprint(name == "force"))
		})
	}
}

func TestAPodGetsBackTheLabelWithItsName(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "web"}.As("StatefulSet"))
	stage.Change(s, kube.Pods, "web-0", func(pod *corev1.Pod) {
		delete(pod.Labels, appsv1.StatefulSetPodNameLabel)
		delete(pod.Labels, appsv1.PodIndexLabel)
	})
	labels := s.Pod("web-0").Labels
	s.Want("labels", labels[appsv1.StatefulSetPodNameLabel]+" "+labels[appsv1.PodIndexLabel], "web-0 0")
	s.WantEvent("web", "SuccessfulUpdate: update Pod web-0 in StatefulSet web successful")
}
