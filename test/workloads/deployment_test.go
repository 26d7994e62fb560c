package workloads

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
)

const revisionKey = "deployment.kubernetes.io/revision"

// sizes tells the size of each ReplicaSet by its image, such as "[a=8 b=5]".
func sizes(s stage.Stage) []string {
	return slices.Sorted(slices.Values(stage.Each(stage.All(s, kube.ReplicaSets), func(set *appsv1.ReplicaSet) string {
		return fmt.Sprintf("%s=%d", set.Spec.Template.Spec.Containers[0].Image, *set.Spec.Replicas)
	})))
}

func condition(s stage.Stage, conditionType appsv1.DeploymentConditionType) string {
	for _, c := range stage.Get(s, kube.Deployments, "web").Status.Conditions {
		if c.Type == conditionType {
			return string(c.Status) + " " + c.Reason
		}
	}
	return "none"
}

func TestDeploymentDefaultsAndLimits(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "web"}.As("Deployment"))
	spec := stage.Get(s, kube.Deployments, "web").Spec
	s.Want("defaults", []any{spec.Strategy.Type, spec.Strategy.RollingUpdate.MaxSurge, spec.Strategy.RollingUpdate.MaxUnavailable, *spec.RevisionHistoryLimit, *spec.ProgressDeadlineSeconds},
		"[RollingUpdate 25% 25% 10 600]")
	for spec, words := range map[string]string{
		"strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 0}}": "maxUnavailable",
		"strategy: {type: Recreate, rollingUpdate: {maxSurge: 1}}":    "rollingUpdate",
		"minReadySeconds: 600": "progressDeadlineSeconds",
	} {
		s.WantRefusal(stage.App{Name: "bad", Spec: spec}.As("Deployment"), words)
	}
}

func TestDeploymentNamesItsSetByTheTemplate(t *testing.T) {
	s := stage.New(t)
	app := stage.App{Name: "web", Spec: "replicas: 3, minReadySeconds: 1"}
	s.Apply(app.As("Deployment"))
	stage.Change(s, kube.Deployments, "web", func(d *appsv1.Deployment) { stage.Annotate(&d.ObjectMeta, "kubernetes.io/change-cause", "first") })
	s.Skip(time.Second)
	set, d := stage.All(s, kube.ReplicaSets)[0], stage.Get(s, kube.Deployments, "web")
	hash := set.Labels["pod-template-hash"]
	s.Want("the hash's form", regexp.MustCompile(`^[bcdfghjklmnpqrstvwxz2456789]{1,10}$`).MatchString(hash), "true")
	s.Want("where it stands", []string{set.Name, set.Spec.Selector.MatchLabels["pod-template-hash"], s.Pods("web")[0].Labels["pod-template-hash"]}, fmt.Sprint([]string{"web-" + hash, hash, hash}))
	s.Want("inherited", []any{set.Spec.MinReadySeconds, set.Annotations["kubernetes.io/change-cause"]}, "[1 first]")
	s.Want("revisions", []string{d.Annotations[revisionKey], set.Annotations[revisionKey]}, "[1 1]")
	s.Want("status", []int32{d.Status.Replicas, d.Status.UpdatedReplicas, d.Status.ReadyReplicas, d.Status.AvailableReplicas, d.Status.UnavailableReplicas}, "[3 3 3 3 0]")
	s.WantEvent("web", "ScalingReplicaSet: Scaled up replica set "+set.Name+" from 0 to 3")

	stage.Remove(s, kube.Deployments, "web", metav1.DeletePropagationOrphan)
	s.Apply(app.As("Deployment"))
	s.Want("the adopted set", stage.All(s, kube.ReplicaSets)[0].UID, string(set.UID))

	stage.Remove(s, kube.Deployments, "web")
	s.Apply(stage.App{Name: set.Name, Image: "squatter"}.As("ReplicaSet") + app.As("Deployment"))
	s.Want("collisions", *stage.Get(s, kube.Deployments, "web").Status.CollisionCount, "1")
	s.Want("sets", sizes(s), "[a=3 squatter=1]")
}

func TestStalledRolloutStopsAtItsLimits(t *testing.T) {
	for spec, want := range map[string]string{
		"replicas: 1":  "[a=1 b=1]",
		"replicas: 3":  "[a=3 b=1]",
		"replicas: 4":  "[a=3 b=2]",
		"replicas: 10": "[a=8 b=5]",
		"replicas: 3, strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1%}}": "[a=2 b=1]",
	} {
		t.Run(spec, func(t *testing.T) {
			s := stage.New(t)
			s.Apply(stage.App{Name: "web", Spec: spec}.As("Deployment"))
			s.Apply(stage.App{Name: "web", Spec: spec, Image: "b", Simulate: "ready=false"}.As("Deployment"))
			s.Want("sets", sizes(s), want)
		})
	}
}

func TestFailedRolloutIsScaledTimesOutAndIsUndone(t *testing.T) {
	s := stage.New(t)
	good := stage.App{Name: "web", Spec: "replicas: 10, strategy: {rollingUpdate: {maxSurge: 3, maxUnavailable: 2}}", Simulate: "ready-after=20m"}
	bad := stage.App{Name: "web", Spec: good.Spec, Image: "b", Simulate: "ready=false"}
	want := func(sets, available, progressing string) {
		t.Helper()
		s.Want("sets", sizes(s), sets)
		s.Want("Available", condition(s, appsv1.DeploymentAvailable), available)
		s.Want("Progressing", condition(s, appsv1.DeploymentProgressing), progressing)
	}
	s.Apply(good.As("Deployment"))
	s.Skip(21 * time.Minute)
	want("[a=10]", "True MinimumReplicasAvailable", "True NewReplicaSetAvailable")
	s.Apply(bad.As("Deployment"))
	want("[a=8 b=5]", "True MinimumReplicasAvailable", "True ReplicaSetUpdated")
	bad.Spec = strings.Replace(bad.Spec, "10", "15", 1)
	s.Apply(bad.As("Deployment"))
	s.Skip(599 * time.Second)
	want("[a=11 b=7]", "False MinimumReplicasUnavailable", "True ReplicaSetUpdated")
	s.Skip(time.Second)
	want("[a=11 b=7]", "False MinimumReplicasUnavailable", "False ProgressDeadlineExceeded")
	s.Want("old pods still serving", stage.Count(s.Pods("web"), stage.Ready), "8")

	good.Spec = bad.Spec
	s.Apply(good.As("Deployment"))
	s.Skip(time.Hour)
	want("[a=15 b=0]", "True MinimumReplicasAvailable", "True NewReplicaSetAvailable")
	for _, set := range stage.All(s, kube.ReplicaSets) {
		if *set.Spec.Replicas > 0 {
			s.Want("revision and history", []string{set.Annotations[revisionKey], set.Annotations[revisionKey+"-history"]}, "[3 1]")
		}
	}
	stage.Remove(s, kube.Pods, s.Pods("web")[0].Name)
	s.Skip(11 * time.Minute)
	s.Want("no deadline after completion", condition(s, appsv1.DeploymentProgressing), "True NewReplicaSetAvailable")
}

func TestTemplateChangeInMidRolloutShedsTheHalfBuiltSet(t *testing.T) {
	s := stage.New(t)
	for _, app := range []stage.App{{}, {Image: "b", Simulate: "ready=false"}, {Image: "c"}} {
		app.Name, app.Spec = "web", "replicas: 10"
		s.Apply(app.As("Deployment"))
	}
	s.Want("sets", sizes(s), "[a=0 b=0 c=10]")
}

func TestTerminatingPodsDoNotHoldUpARollingUpdate(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "web", Spec: "replicas: 4", Simulate: "stop-after=20s"}.As("Deployment"))
	s.Apply(stage.App{Name: "web", Spec: "replicas: 4", Image: "b"}.As("Deployment"))
	s.Want("ready and terminating", []int{stage.Count(s.Pods("web"), stage.Ready), stage.Count(s.Pods("web"), stage.Terminating)}, "[4 4]")
}

func TestRecreateWaitsForEveryOldPod(t *testing.T) {
	s := stage.New(t)
	const spec = "replicas: 2, strategy: {type: Recreate}"
	s.Apply(stage.App{Name: "web", Spec: spec, Simulate: "stop-after=20s"}.As("Deployment"))
	s.Apply(stage.App{Name: "web", Spec: spec, Image: "b"}.As("Deployment"))
	s.Skip(19 * time.Second)
	s.Want("sets", sizes(s), "[a=0]")
	s.Skip(time.Second)
	s.Want("images", stage.Each(s.Pods("web"), stage.Image), "[b b]")
}

func TestScalingComesBeforeATemplateChangeInTheSameWrite(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "web", Spec: "replicas: 1"}.As("Deployment"))
	s.Apply(stage.App{Name: "web", Spec: "replicas: 3", Image: "b", Simulate: "ready=false"}.As("Deployment"))
	s.Want("sets", sizes(s), "[a=3 b=1]")
}

func TestPausedDeploymentScalesButDoesNotRoll(t *testing.T) {
	s := stage.New(t)
	s.Apply(stage.App{Name: "web", Spec: "paused: true"}.As("Deployment"))
	s.Want("sets of one born paused", sizes(s), "[]")
	s.Apply(stage.App{Name: "web"}.As("Deployment"))
	s.Apply(stage.App{Name: "web", Image: "b", Spec: "paused: true, replicas: 3"}.As("Deployment"))
	s.Skip(11 * time.Minute)
	s.Want("sets", sizes(s), "[a=3]")
	s.Want("Progressing", condition(s, appsv1.DeploymentProgressing), "Unknown DeploymentPaused")
	s.Apply(stage.App{Name: "web", Image: "b", Spec: "replicas: 3"}.As("Deployment"))
	s.Want("sets", sizes(s), "[a=0 b=3]")
}

func TestDeploymentKeepsALimitedHistory(t *testing.T) {
	s := stage.New(t)
	for _, image := range []string{"a", "b", "c", "a", "d"} {
		s.Apply(stage.App{Name: "web", Image: image, Spec: "revisionHistoryLimit: 2"}.As("Deployment"))
	}
	s.Want("sets", sizes(s), "[a=0 c=0 d=1]")
}

func TestKubectlRollsWorkloadsBack(t *testing.T) {
	for _, kind := range []string{"Deployment", "DaemonSet", "StatefulSet"} {
		t.Run(kind, func(t *testing.T) {
			s := stage.New(t)
			s.Apply(stage.App{Name: "web"}.As(kind))
			s.Apply(stage.App{Name: "web", Image: "b"}.As(kind))
			s.Kubectl("rollout", "undo", kind+"/web")
			s.Settle()
			s.Kubectl("rollout", "status", kind+"/web", "--timeout=1m")
			s.Want("image", stage.Image(s.Pods("web")[0]), "a")
			s.Want("revisions", regexp.MustCompile(`(?m)^\d+`).FindAllString(s.Kubectl("rollout", "history", kind+"/web"), -1), "[2 3]")
			s.Want("a rollback to where it is", strings.Contains(s.Kubectl("rollout", "undo", kind+"/web", "--to-revision=3"), "skipped"), "true")
		})
	}
}

func TestDeploymentHonoursTheOldRollbackAnnotation(t *testing.T) {
	s := stage.New(t)
	rollBack := func(revision string) {
		stage.Change(s, kube.Deployments, "web", func(d *appsv1.Deployment) { stage.Annotate(&d.ObjectMeta, appsv1.DeprecatedRollbackTo, revision) })
		s.Want("the annotation", stage.Get(s, kube.Deployments, "web").Annotations[appsv1.DeprecatedRollbackTo], "")
	}
	s.Apply(stage.App{Name: "web", Image: "a"}.As("Deployment"))
	rollBack("0")
	s.WantEvent("web", "DeploymentRollbackRevisionNotFound: Unable to find last revision.")
	s.Apply(stage.App{Name: "web", Image: "b"}.As("Deployment"))
	rollBack("2")
	s.WantEvent("web", "DeploymentRollbackTemplateUnchanged")
	rollBack("0")
	s.WantEvent("web", `DeploymentRollback: Rolled back deployment "web" to revision 1`)
	s.Want("images", stage.Each(s.Pods("web"), stage.Image), "[a]")
}
