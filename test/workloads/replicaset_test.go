package workloads

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestWorkloadsRefuseSelectorsAndPoliciesThatCannotWork(t *testing.T) {
	s := stage.New(t)
	for _, kind := range []string{"ReplicaSet", "Deployment", "StatefulSet", "DaemonSet"} {
		app := stage.App{Name: strings.ToLower(kind)}
		s.WantRefusal(strings.Replace(app.As(kind), "matchLabels: {app: ", "matchLabels: {other: ", 1), "`selector` does not match template `labels`")
		s.WantRefusal(stage.App{Name: "never", PodSpec: "restartPolicy: Never"}.As(kind), "restartPolicy")
		s.Apply(app.As(kind))
		s.WantRefusal(strings.ReplaceAll(app.As(kind), "{app: ", "{other: "), "spec")
	}
	s.Want("pods of a set that names no number", len(s.Pods("replicaset")), "1")
}

func TestReplicaSetKeepsItsPodsThroughATemplateChange(t *testing.T) {
	s := stage.New(t)
	app := stage.App{Name: "web", Spec: "replicas: 2"}
	s.Apply(app.As("ReplicaSet"))
	app.Image, app.Spec = "b", "replicas: 3"
	s.Apply(app.As("ReplicaSet"))
	s.Want("images", slices.Sorted(slices.Values(stage.Each(s.Pods("web"), stage.Image))), "[a a b]")
	name := s.Pods("web")[0].Name
	s.Want("a generated name", regexp.MustCompile(`^web-\w{5}$`).MatchString(name), "true")
	s.WantEvent("web", "SuccessfulCreate: Created pod: "+name)
}

func TestReplicaSetAdoptsAndReleases(t *testing.T) {
	s := stage.New(t)
	app := stage.App{Name: "web", Spec: "replicas: 2"}
	s.Apply(app.Pod("orphan") + app.Pod("foreign") + stage.Object("v1", "ConfigMap", "boss", ""))
	stage.Change(s, kube.Pods, "foreign", func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{kube.ConfigMaps.ControllerRef(stage.Get(s, kube.ConfigMaps, "boss"))}
	})
	s.Apply(app.As("ReplicaSet"))
	ref := s.Pod("orphan").OwnerReferences[0]
	s.Want("the orphan's new owner", []any{ref.Name, *ref.Controller, *ref.BlockOwnerDeletion}, "[web true true]")
	s.Want("the other pod's owners", len(s.Pod("foreign").OwnerReferences), "1")
	s.Want("pods", len(s.Pods("web")), "3")

	stage.Change(s, kube.Pods, "orphan", func(pod *corev1.Pod) { pod.Labels["app"] = "debug" })
	s.Want("owners of the relabelled pod", len(s.Pod("orphan").OwnerReferences), "0")
	s.Want("pods after its replacement", len(s.Pods("web")), "3")
}

func TestReplicaSetReplacesPodsThatAreEndingAtOnce(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "web", Spec: "replicas: 2", Simulate: "stop-after=20s"}.As("ReplicaSet"))
	pods := s.Pods("web")
	stage.Remove(s, kube.Pods, pods[0].Name)
	s.Want("pods, one of them terminating", len(s.Pods("web")), "3")
	stage.Change(s, kube.Pods, pods[1].Name, func(pod *corev1.Pod) { pod.Spec.ActiveDeadlineSeconds = new(int64(1)) })
	s.Skip(time.Minute)
	s.Want("the failed pod", s.Pod(pods[1].Name).Status.Phase, "Failed")
	s.Want("ready pods", stage.Count(s.Pods("web"), stage.Ready), "2")
}

func TestReplicaSetThatIsBeingDeletedMakesNoPods(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "web", Spec: "replicas: 2"}.As("ReplicaSet"))
	stage.Change(s, kube.ReplicaSets, "web", func(set *appsv1.ReplicaSet) { set.Finalizers = []string{"example.com/hold"} })
	stage.Remove(s, kube.ReplicaSets, "web")
	stage.Remove(s, kube.Pods, s.Pods("web")[0].Name)
	s.Want("replicas", stage.Get(s, kube.ReplicaSets, "web").Status.Replicas, "1")
}

func TestReplicaSetStartsSlowlyAndReportsRefusals(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "web", Spec: "replicas: 50", PodSpec: "serviceAccountName: later"}.As("Deployment"))
	set := stage.All(s, kube.ReplicaSets)[0]
	s.Want("the set's condition", set.Status.Conditions[0].Reason, "FailedCreate")
	s.Want("the Deployment's copy", condition(s, appsv1.DeploymentReplicaFailure), "True FailedCreate")
	s.WantEvent(set.Name, "FailedCreate: Error creating: ")
	var attempts int32
	for _, event := range s.Events(set.Name) {
		attempts += event.Count
	}
	s.Want("fewer attempts than a burst of pods", attempts < 20, "true")

	s.Apply(stage.Object("v1", "ServiceAccount", "later", ""))
	s.Want("pods once the account exists, with no time passed", len(s.Pods("web")), "50")
	s.Want("conditions left", len(stage.All(s, kube.ReplicaSets)[0].Status.Conditions), "0")
}

func TestReplicaSetScalesDownTheCheapestAndCrowdedFirst(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "web", Spec: "replicas: 3"}.As("ReplicaSet"))
	pods := stage.Names(s.Pods("web"))
	stage.Change(s, kube.Pods, pods[1], func(pod *corev1.Pod) { stage.Annotate(&pod.ObjectMeta, corev1.PodDeletionCost, "-5") })
	s.Simulate(pods[2], "ready", "false")
	s.Skip(time.Minute)
	s.Apply(stage.App{Name: "web", Spec: "replicas: 2"}.As("ReplicaSet"))
	s.Want("after the unready pod", stage.Names(s.Pods("web")), fmt.Sprint(pods[:2]))
	s.Apply(stage.App{Name: "web", Spec: "replicas: 1"}.As("ReplicaSet"))
	s.Want("after the cheap pod", stage.Names(s.Pods("web")), fmt.Sprint(pods[:1]))
	s.WantEvent("web", "SuccessfulDelete: Deleted pod: "+pods[1])
}

func TestReplicaSetCountsPodsAsAvailableAfterMinReadySeconds(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "web", Spec: "replicas: 2, minReadySeconds: 30"}.As("ReplicaSet"))
	counts := func() []int32 {
		status := stage.Get(s, kube.ReplicaSets, "web").Status
		return []int32{status.Replicas, status.FullyLabeledReplicas, status.ReadyReplicas, status.AvailableReplicas, int32(status.ObservedGeneration)}
	}
	s.Skip(29 * time.Second)
	s.Want("status", counts(), "[2 2 2 0 1]")
	s.Skip(time.Second)
	s.Want("status", counts(), "[2 2 2 2 1]")
}

func TestReplicationControllerRunsPodsAndOrphansThemByDefault(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.Object("v1", "ReplicationController", "old", "spec: {replicas: 2, "+stage.App{Name: "old"}.Template()+"}"))
	s.Want("ready", stage.Get(s, kube.ReplicationControllers, "old").Status.ReadyReplicas, "2")
	testkit.Delete(s, kube.ReplicationControllers, "default", "old", metav1.DeleteOptions{})
	s.Settle()
	s.Want("owners", stage.Each(s.Pods("old"), func(pod *corev1.Pod) int { return len(pod.OwnerReferences) }), "[0 0]")
}
